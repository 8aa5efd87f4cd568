"""The `noise` and `remove` options."""

import numpy as np
import pytest
from scipy import signal

import denoise
from denoise import DenoiseError
from denoise.series.metrics import compute_snr_db
from denoise.series.sim.processes import draw_filtered_noise, draw_smooth_curve

SIZE, RATE = 8000, 1000
TIME = np.arange(SIZE)
ELAPSED = np.maximum(TIME - 4000, 0)
EVENT = 20 * np.exp(-ELAPSED / 300) * np.sin(ELAPSED / 4)


def draw_mains(rng, size):
    cycles = np.cumsum(50 + 0.05 * draw_smooth_curve(rng, size, 3000)) / RATE + rng.random()
    return 30 * np.sin(2 * np.pi * cycles) + 8 * np.sin(6 * np.pi * cycles)


NUISANCES = {
    "line": draw_mains,
    "hump": lambda rng, size: (
        20 * draw_filtered_noise(rng, size, *signal.butter(2, [0.004, 0.008], "bandpass"))
    ),
    "wander": lambda rng, size: 0.3 * rng.standard_normal(size).cumsum(),
    "spikes": lambda rng, size: np.convolve(
        rng.choice([-40, 0, 40], size, p=[0.002, 0.996, 0.002]), [1, 1], "same"
    ),
}


def draw_noise(kind, seed, size=SIZE):
    rng = np.random.default_rng(seed)
    noise = rng.standard_normal(size) + NUISANCES[kind](rng, size)
    return noise - noise.mean()


@pytest.mark.parametrize("kind", NUISANCES)
def test_noise_sample_defines_all_noise_except_the_offset(kind):
    result = denoise.clean(EVENT + draw_noise(kind, 0) + 5, noise=draw_noise(kind, 1, 3000) - 70)
    assert np.sqrt(np.mean((result - 5 - EVENT) ** 2)) < 1


@pytest.mark.parametrize("growth", [1 / 3, 3])
def test_noise_sample_is_rescaled_to_the_series(growth):
    sample, noise = np.random.default_rng(0).standard_normal((2, SIZE))
    result = denoise.clean(EVENT + growth * noise, noise=sample, details=True)
    assert result.channels[0].error_before == pytest.approx(growth, rel=0.1)
    assert np.std(result.data - EVENT) < 0.25 * growth


def test_broadband_vibration_does_not_rescale_the_noise():
    rng = np.random.default_rng(0)
    truth = 4 * draw_filtered_noise(rng, SIZE, [1], [1, -0.7]) * (TIME > 500)
    noisy = truth + rng.standard_normal(SIZE)
    assert compute_snr_db(truth, denoise.clean(noisy, noise_from=(0, 500))) > compute_snr_db(truth, noisy)


@pytest.mark.parametrize(
    ("kind", "remove"),
    [
        ("line", 50),
        ("line", "tones"),
        ("hump", "background"),
        ("wander", "drift"),
        ("spikes", ["spikes", "60 Hz"]),
    ],
)
def test_component_is_kept_by_default_and_removed_on_request(kind, remove):
    noise = draw_noise(kind, 0)
    kept, removed = (
        denoise.clean(EVENT + noise, rate=RATE, remove=components) - EVENT for components in (None, remove)
    )
    assert kept.std() > 0.85 * noise.std()
    assert removed.std() < 1


def test_line_removal_includes_harmonics_and_keeps_other_tones():
    tone = np.sin(2 * np.pi * 83 * TIME / RATE)
    result = denoise.clean(tone + draw_noise("line", 0), rate=RATE, remove="50", details=True)
    assert compute_snr_db(tone, result.data) > 10
    assert result.channels[0].removed_lines == pytest.approx([50, 150])
    assert result.channels[0].kept_lines == pytest.approx([83], abs=0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"remove": "hum"}, "does not know 'hum'"),
        ({"remove": -50}, "does not know"),
        ({"remove": np.int64(50)}, "needs the sample rate"),
        ({"remove": 50}, "needs the sample rate"),
        ({"remove": "drift", "method": "kalman"}, "Omit --remove"),
        ({"noise": EVENT[4000:4040]}, "has 40 consecutive samples"),
        ({"noise": EVENT, "noise_from": (0, 100)}, "either --noise or --noise-from"),
        ({"device": "cuda:99"}, "cuda:99"),
    ],
)
def test_invalid_option_error_gives_cause(options, message):
    with pytest.raises(DenoiseError, match=message):
        denoise.clean(EVENT + draw_noise("hump", 0), **options)


def test_a_sample_must_have_every_channel():
    with pytest.raises(DenoiseError, match="the same columns"):
        denoise.clean(np.random.default_rng(0).normal(size=(500, 2)), noise=draw_noise("hump", 0))
