import numpy as np
import pytest

from denoise.mergers.dsp.adaptation import estimate_psd_ratio, is_consistent_with_unity

IN_BAND = slice(40, 1001)


def draw_periodograms(count, level=1.0):
    return level * np.random.default_rng(count).exponential(size=(count, 1025))


@pytest.mark.parametrize("count", [1, 4, 40, 400])
def test_tilt_and_line_are_estimated_from_any_sample_count(count):
    level = np.geomspace(0.5, 3, 1025)
    level[120] *= 300
    ratio = estimate_psd_ratio(draw_periodograms(count, level), 2)
    assert np.log(ratio / level)[IN_BAND].std() < 0.16
    assert ratio[120] > 10 * ratio[130]
    assert not is_consistent_with_unity(ratio, count)


@pytest.mark.parametrize("count", [1, 4, 40, 400])
def test_expected_noise_is_consistent(count):
    assert is_consistent_with_unity(estimate_psd_ratio(draw_periodograms(count), 2), count)


def test_loud_sample_is_rejected():
    power = draw_periodograms(8)
    power[3, 100:400] *= 1000
    assert estimate_psd_ratio(power, 2)[100:400].mean() == pytest.approx(1, abs=0.1)
