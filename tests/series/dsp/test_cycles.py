import numpy as np
import pytest
from scipy import signal

from denoise.series.dsp.cycles import fit_periodic_components
from denoise.series.metrics import compute_snr_db
from denoise.series.sim.processes import draw_smooth_curve
from experiments.series_kinds import SIGNALS

SIZE = 20_000
TIME = np.arange(SIZE)
NOISE = 0.3 * np.random.default_rng(0).standard_normal(SIZE)


def test_tones_are_fitted_as_well_as_by_least_squares_at_their_true_frequencies():
    frequencies = np.array([0.0123, 0.0131, 0.31])
    phases = 2 * np.pi * np.outer(TIME, frequencies)
    truth = np.sin(phases) @ [1, 0.7, 0.2]
    waveform, components = fit_periodic_components(truth + NOISE + 30 * TIME / SIZE)
    basis = np.hstack([np.sin(phases), np.cos(phases)])
    best = basis @ np.linalg.lstsq(basis, truth + NOISE)[0]
    np.testing.assert_allclose(
        sorted(component.frequency for component in components), frequencies, atol=2e-6
    )
    assert compute_snr_db(truth, waveform) > compute_snr_db(truth, best) - 4


def test_fit_tracks_amplitude_and_phase_drift():
    rng = np.random.default_rng(1)
    phase = TIME / 211.7 + 0.05 * draw_smooth_curve(rng, SIZE, 5000)
    truth = signal.square(2 * np.pi * phase) * (1 + 0.1 * draw_smooth_curve(rng, SIZE, 5000))
    waveform, components = fit_periodic_components(truth + NOISE)
    assert 1 / components[0].frequency == pytest.approx(211.7, abs=0.5)
    assert compute_snr_db(truth, waveform) > 19


def test_a_weak_fundamental_sets_the_period():
    phase = 2 * np.pi * TIME / 300.4
    _, (component,) = fit_periodic_components(
        0.2 * np.sin(phase) + np.sin(3 * phase) + 0.4 * np.sin(4 * phase) + NOISE
    )
    assert (1 / component.frequency, component.harmonics) == (pytest.approx(300.4, abs=0.05), 3)


def test_known_period_is_fitted_with_few_cycles():
    truth = signal.sawtooth(2 * np.pi * TIME / 6000)
    assert compute_snr_db(truth, fit_periodic_components(truth + NOISE, 6000)[0] + truth.mean()) > 15


@pytest.mark.parametrize("kind", ["levels", "pulses", "sweeps"])
def test_aperiodic_signal_has_no_components(kind):
    assert fit_periodic_components(SIGNALS[kind](np.random.default_rng(2), SIZE) + NOISE)[1] == []
