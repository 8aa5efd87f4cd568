import numpy as np
import pytest

from denoise.series.dsp.blending import PROBE_SCALE, blend_estimates, estimate_sure, optimize_blend_weights
from denoise.series.dsp.classical import filter_butterworth
from denoise.series.metrics import compute_snr_db
from denoise.series.sim.processes import draw_filtered_noise

RNG = np.random.default_rng(0)
TIME = np.arange(40_000)
TRUTH = np.sin(TIME / 60) + np.sin(TIME * 2.5)
NOISE, *PROBES = (draw_filtered_noise(RNG, TIME.size, [1], [1, -0.5]) for _ in range(3))
NOISY = TRUTH + NOISE


@pytest.mark.parametrize("cutoff", [0.01, 0.2])
def test_sure_is_the_error_plus_the_variance_in_colored_noise(cutoff):
    estimate, probed = (filter_butterworth(NOISY + size * PROBES[0], cutoff, 4) for size in (0, PROBE_SCALE))
    error = np.mean((estimate - TRUTH) ** 2)
    assert estimate_sure(NOISY, estimate, PROBES[0], probed) - 1 == pytest.approx(error, abs=0.04)


def test_blend_selects_the_best_estimator_in_each_band():
    def apply_filters(values):
        return np.array(
            [filter_butterworth(values, 0.005, 4), values - filter_butterworth(values, 0.35, 4), values]
        )

    probed = np.array([apply_filters(NOISY + PROBE_SCALE * probe) for probe in PROBES])
    weights = optimize_blend_weights(NOISY, apply_filters(NOISY), np.array(PROBES), probed)
    np.testing.assert_allclose(weights.sum(axis=0), 1)
    best = max(compute_snr_db(TRUTH, estimate) for estimate in apply_filters(NOISY))
    assert compute_snr_db(TRUTH, blend_estimates(apply_filters(NOISY), weights)) > best + 4
