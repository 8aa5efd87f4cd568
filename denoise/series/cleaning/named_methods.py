"""The methods besides `auto` and `classical`: single filters, and the paper's Noise2Noise networks."""

from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from denoise.errors import DenoiseError
from denoise.registry import Spec, build, build_if_spec, register
from denoise.series.cleaning.channel import ChannelCleaner, MethodSummary, TrainingSet, train_model
from denoise.series.cleaning.noise_model import NoiseModel, add_noise_psd
from denoise.series.data.pairs import OddEvenPairs, PeriodicPairs, estimate_period
from denoise.series.dsp.blending import PROBE_SCALE, estimate_sure
from denoise.series.dsp.classical import FILTERS, LEVEL_1B_CUTOFF_HZ, generate_filter_grid
from denoise.series.models.networks import SeriesWindows
from denoise.series.segments import Series
from denoise.training.denoiser import Denoiser

TUNING_SAMPLES = 65_536
EPOCHS, STEPS_PER_EPOCH, BATCH_SIZE = 10, 250, 16
SAMPLERS = {"periodic": PeriodicPairs, "oddeven": OddEvenPairs}
LEARNING_RATES = {"unet": 3e-3, "cae": 1e-3}


@register("filter_channel")
class FilterChannel(ChannelCleaner):
    """A classical filter with the keyword arguments `settings`, for values in units of `scale`."""

    context = 16_384

    def __init__(self, summary: dict[str, Any], scale: float, settings: dict[str, Any]) -> None:
        super().__init__()
        self.summary, self.scale, self.settings = MethodSummary(**summary), scale, settings

    def clean(self, values: np.ndarray, start: int) -> np.ndarray:
        if values.size < 2 * self.settings.get("period", 0):
            return values.copy()
        mean = values.mean()
        return mean + self.scale * FILTERS[self.summary.method]((values - mean) / self.scale, **self.settings)


@register("network_channel")
class NetworkChannel(ChannelCleaner):
    """A `model` of fixed-length windows, with the preprocessing `windows` that it was trained with."""

    def __init__(
        self, summary: dict[str, Any], model: Denoiser | Spec, windows: SeriesWindows | Spec
    ) -> None:
        super().__init__()
        self.summary = MethodSummary(**summary)
        self.model, self.windows = build_if_spec(model), build_if_spec(windows)
        self.context = self.windows.span + 1

    def clean(self, values: np.ndarray, start: int) -> np.ndarray:
        return self.windows.denoise(self.model, values, start)


def learn_lowpass(data: TrainingSet) -> FilterChannel:
    """Return the fixed 35 mHz low-pass for `data.rate`."""
    if not data.rate or data.rate <= 2 * LEVEL_1B_CUTOFF_HZ:
        raise DenoiseError("A 35 mHz low-pass needs a sample rate above 70 mHz. Give it with `--rate`.")
    summary = MethodSummary(data.method, "A fixed 35 mHz low-pass.")
    return FilterChannel(asdict(summary), 1.0, {"rate": data.rate})


def learn_fold(data: TrainingSet) -> FilterChannel:
    """Return folding at `data.period`, or else at the estimated period."""
    return learn_filter(data, data.period or estimate_period(data.standardize()[1].segments[0]))


def learn_filter(data: TrainingSet, period: float | None = None) -> FilterChannel:
    """Return the filter `data.method` with the parameters that minimize SURE. `period` is in samples."""
    scale, data = data.standardize()
    values = data.segments[0] if period else data.segments[0][:TUNING_SAMPLES]
    noise = add_noise_psd(NoiseModel(), data, data.segments, []).spectrum
    probe = noise.generate_noise(np.random.default_rng(data.seed), values.size)

    def estimate_risk(apply_filter: partial) -> float:
        return estimate_sure(values, apply_filter(values), probe, apply_filter(values + PROBE_SCALE * probe))

    settings = min(generate_filter_grid(data.method, probe, period), key=estimate_risk).keywords
    parameters = [f"{key} {_format_value(value)}" for key, value in settings.items() if key != "thresholds"]
    reason = f"The parameters that minimize the estimated error, in samples: {', '.join(parameters)}."
    return FilterChannel(
        asdict(MethodSummary(data.method, reason, [period] if period else [])), scale, settings
    )


def learn_network(data: TrainingSet) -> NetworkChannel:
    """Train the paper's Noise2Noise network on all of `data`."""
    sampler, network = data.method.split("_")
    pairs = SAMPLERS[sampler](
        Series(data.segments[::-1], data.rate, "", data.period),  # validation uses the end of the longest
        test_share=0,
        batch_size=BATCH_SIZE,
        epoch_size=BATCH_SIZE * int(np.ceil(data.effort * STEPS_PER_EPOCH)),
        workers=0,
        seed=data.seed,
    )
    model = build({"kind": f"{network}1d", "lr": LEARNING_RATES[network]})
    model.preprocessing = pairs.preprocessing
    train_model(model, pairs, data, epochs=EPOCHS, validate=True)
    periods = [pairs.period] if isinstance(pairs, PeriodicPairs) else []
    summary = MethodSummary(data.method, "Noise2Noise, trained on this series.", periods)
    return NetworkChannel(asdict(summary), model, pairs.preprocessing)


def _format_value(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)
