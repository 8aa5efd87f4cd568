import numpy as np
import pytest

from denoise.series.dsp.lines import find_lines, fit_line

TIME = np.arange(6000)
NOISE = np.random.default_rng(0).standard_normal(6000)


@pytest.mark.parametrize("frequency", [0.0123, 0.25, 0.4991, 0.5])
def test_a_line_is_found_and_fitted_up_to_the_nyquist_frequency(frequency):
    line = 20 * np.cos(2 * np.pi * frequency * TIME + 0.4)
    assert find_lines(line + NOISE) == pytest.approx([frequency], abs=3e-4)
    assert np.std(fit_line(line + NOISE, frequency) - line) < 0.5


def test_noise_of_any_slope_has_no_lines():
    assert find_lines(NOISE) == find_lines(NOISE.cumsum()) == []
    assert not fit_line(NOISE, 0.05).any()
