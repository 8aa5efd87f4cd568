import numpy as np
import pytest
from scipy import stats

from denoise.mergers.dsp.time_shift import compute_delay_phasors
from denoise.mergers.recovery import binaries
from denoise.mergers.recovery.glitches import GlitchFit
from denoise.mergers.recovery.residual import compute_noise_p_value
from denoise.mergers.recovery.segment import BAND_HZ, SAMPLE_RATE_HZ, get_band_frequencies
from denoise.mergers.recovery.wavelets import Wavelet

SECONDS = 4
FREQUENCIES = get_band_frequencies(SECONDS)
FLAT = np.ones(len(FREQUENCIES))


def draw_noise(seed):
    return np.random.default_rng(seed).standard_normal((len(FREQUENCIES), 2)) @ [1, 1j]


def scale_to_snr(spectrum, snr):
    return spectrum * snr / np.linalg.norm(spectrum)


def test_glitch_false_alarm_rate_in_gaussian_noise_is_low():
    assert sum(bool(GlitchFit(draw_noise(seed), FLAT, SECONDS).run().wavelets) for seed in range(60)) <= 2


@pytest.mark.parametrize(
    "wavelet", [Wavelet(2.9, 45, 0.6), Wavelet(1.2345, 333, 1.1), Wavelet(3.1, 31, 0.03)]
)
def test_off_grid_wavelet_is_recovered_as_one_wavelet(wavelet):
    (fitted,) = (
        GlitchFit(scale_to_snr(wavelet.compute_spectrum(FREQUENCIES), 100j) + draw_noise(0), FLAT, SECONDS)
        .run()
        .wavelets
    )
    assert fitted.time == pytest.approx(wavelet.time, abs=wavelet.duration / 10)
    assert fitted[1:] == pytest.approx(wavelet[1:], rel=0.06)


def test_template_prevents_wavelets_from_absorbing_the_signal():
    chirp = binaries.generate_face_on(np.array([[np.log(25), 0.8, 0, 0]]), FREQUENCIES)[0]
    chirp = scale_to_snr(chirp / (1 + (50 / FREQUENCIES) ** 4) * compute_delay_phasors(FREQUENCIES, 3.0), 20)
    blip = scale_to_snr(Wavelet(2.97, 120, 0.7).compute_spectrum(FREQUENCIES), 30)
    data = chirp + blip + draw_noise(1)
    glitch_only = GlitchFit(data, FLAT, SECONDS).run()
    joint = GlitchFit(data, FLAT, SECONDS, glitch_only.wavelets, template=chirp).run()
    assert np.linalg.norm(glitch_only.projector @ chirp) > 15
    assert len(joint.wavelets) == 1
    assert np.linalg.norm(joint.estimate_amplitudes(data - chirp) @ joint.shapes - blip) < 4


def test_residual_test_is_calibrated_and_detects_a_weak_burst():
    residuals = np.random.default_rng(0).standard_normal((300, SAMPLE_RATE_HZ))
    assert (
        stats.kstest([compute_noise_p_value(residual, BAND_HZ) for residual in residuals], "uniform").pvalue
        > 0.01
    )
    time = np.arange(SAMPLE_RATE_HZ) / SAMPLE_RATE_HZ
    burst = scale_to_snr(np.exp(-(((time - 0.56) / 0.03) ** 2)) * np.sin(2 * np.pi * 45 * time), 7)
    assert compute_noise_p_value(residuals[0] + burst, BAND_HZ) < 0.01
