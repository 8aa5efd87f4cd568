"""Fitting, applying, saving and loading the model of `denoise clean`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import torch
from torch import nn

from denoise import checkpoint
from denoise.errors import DenoiseError
from denoise.registry import Spec, build_if_spec, register
from denoise.runtime.devices import CPU, use_seed
from denoise.series.cleaning import legacy_0_1  # noqa: F401 (registers the kind that release 0.1 saved)
from denoise.series.cleaning.auto import learn_classical
from denoise.series.cleaning.channel import ChannelCleaner, MethodSummary, TrainingSet
from denoise.series.cleaning.diagnostics import CleaningDiagnostics
from denoise.series.cleaning.methods import find_method
from denoise.series.cleaning.named_methods import NetworkChannel
from denoise.series.cleaning.noise_model import MIN_PSD_SAMPLES, ZERO_PSD
from denoise.series.cleaning.removal import RemovalConfig
from denoise.series.data.pairs import TooShortError
from denoise.series.dsp.blending import PROBE_SCALE, estimate_passed_noise, estimate_sure
from denoise.series.dsp.noise_floor import estimate_noise_floor
from denoise.series.io.sampling import is_same_rate
from denoise.series.models.networks import SeriesWindows
from denoise.training.denoiser import Denoiser
from denoise.training.model import Model

MAX_TRAINING_SAMPLES = 300_000
"""Per channel. More samples do not improve the fit."""
MAX_SEGMENTS = 64


@register("cleaner")
class Cleaner(Model):
    """One `ChannelCleaner` per named channel. If there is only one, it applies to channels of any name.

    Args:
        channels: The model of each channel, or its spec.
        rate: The sample rate of the training data in Hz, if known.
        full_scale: The full scale of the training data, if it was an audio file.
    """

    def __init__(
        self,
        channels: Mapping[str, ChannelCleaner | Spec],
        rate: float | None = None,
        full_scale: float | None = None,
    ) -> None:
        super().__init__()
        self.names, self.rate, self.full_scale = list(channels), rate, full_scale
        self.parts = nn.ModuleList(map(build_if_spec, channels.values()))

    @property
    def context(self) -> int:
        """The number of samples that a chunk needs on each side to match the result for the whole segment."""
        return max(self._get_channel_cleaner(name).context for name in self.names)

    def clean(self, channel: str, values: np.ndarray, start: int = 0) -> np.ndarray:
        """Return the cleaned float64 copy of finite, uniformly sampled `values` of shape (samples,).

        Args:
            start: The index of the first sample, if `values` is a chunk of a longer segment.
        """
        return self.clean_and_assess(channel, values, start)[0]

    def clean_and_assess(
        self, channel: str, values: np.ndarray, start: int = 0, full_scale: float | None = None
    ) -> tuple[np.ndarray, CleaningDiagnostics | None]:
        """Return the result of `clean`, and diagnostics if the method computes them.

        Args:
            full_scale: The full scale of `values`, if they come from an audio file. They are then converted
                to the bit depth of the training data, and back.
        """
        values = np.asarray(values, dtype=np.float64)
        channel_cleaner = self._get_channel_cleaner(channel)
        if values.size < 2 or values.min() == values.max():
            return values.copy(), None
        unit = full_scale / self.full_scale if full_scale and self.full_scale else 1.0
        cleaned, diagnostics = channel_cleaner.clean_and_assess(values / unit, start)
        return unit * cleaned, diagnostics and diagnostics.rescale(unit)

    def estimate_diagnostics(
        self, channel: str, values: np.ndarray, full_scale: float | None = None
    ) -> CleaningDiagnostics:
        """Return SURE-based diagnostics for (samples,) `values`, for a method that computes none."""
        noise = estimate_noise_floor([values]) if values.size >= MIN_PSD_SAMPLES else ZERO_PSD
        probe, variance = (
            noise.generate_noise(np.random.default_rng(0), values.size),
            noise.compute_variance(values.size),
        )
        cleaned, probed = (
            self.clean_and_assess(channel, series, 0, full_scale)[0]
            for series in (values, values + PROBE_SCALE * probe)
        )
        # SURE is a small difference of large terms, so the passed noise bounds it from below.
        error = max(
            estimate_sure(values, cleaned, probe, probed) - variance,
            estimate_passed_noise(cleaned, probe, probed) / 2,
            0,
        )
        return CleaningDiagnostics(values.size, noise, variance, error)

    def get_summary(self, channel: str) -> MethodSummary:
        return self._get_channel_cleaner(channel).summary

    def require_rate(self, rate: float | None) -> None:
        """Raise `DenoiseError` if `rate` in Hz and the training rate are both known, and differ."""
        if rate and self.rate and not is_same_rate(rate, self.rate):
            raise DenoiseError(
                f"The model was trained at {self.rate:.6g} Hz, and this series has {rate:.6g} Hz. "
                "Leave out `--model` to learn from this series."
            )

    def save(self, path: str | Path) -> None:
        """Write a checkpoint that `load_cleaner` opens."""
        checkpoint.save(self, Path(path))

    def _get_channel_cleaner(self, channel: str) -> ChannelCleaner:
        if channel not in self.names and len(self.names) > 1:
            raise DenoiseError(
                f"The model knows the channels {', '.join(self.names)}, and not {channel!r}. "
                "Choose among them with `--columns`, or leave out `--model`."
            )
        channel_cleaner = self.parts[self.names.index(channel) if channel in self.names else 0]
        assert isinstance(channel_cleaner, ChannelCleaner)
        return channel_cleaner


def learn_cleaner(
    channels: Mapping[str, Sequence[np.ndarray]],
    *,
    method: str = "auto",
    rate: float | None = None,
    period: float | None = None,
    full_scale: float | None = None,
    noise_reference: Mapping[str, Sequence[np.ndarray]] | None = None,
    remove: RemovalConfig | None = None,
    seed: int = 0,
    effort: float = 1.0,
    device: torch.device = CPU,
    progress: bool = False,
) -> Cleaner:
    """Fit a model to each channel, without a clean reference.

    Args:
        channels: The contiguous (samples,) segments of each channel.
        method: One of `METHODS`.
        rate: The sample rate in Hz, if known.
        period: The signal's period in samples, if known.
        full_scale: The full scale of the samples, if they come from an audio file.
        noise_reference: For each channel, contiguous segments that hold only noise.
        remove: Further components that count as noise.
        effort: A factor on the number of training steps.
        progress: Whether training shows a progress bar.
    """
    find_method(method)
    if period is not None and not period > 2:
        raise DenoiseError(f"The period is {period:g} samples. It must be longer than 2.")
    rate, period = (None if value is None else float(value) for value in (rate, period))
    channel_cleaners = {}
    for name, segments in channels.items():
        data = TrainingSet(
            select_longest_segments(segments, MAX_TRAINING_SAMPLES) or [np.zeros(1)],
            method,
            rate,
            period,
            select_longest_segments((noise_reference or {}).get(name, []), MAX_TRAINING_SAMPLES),
            remove or RemovalConfig(),
            seed,
            effort,
            device,
            progress,
        )
        with use_seed(seed, device):
            channel_cleaners[name] = _learn_channel(data)
    return Cleaner(channel_cleaners, rate, full_scale).eval().to(device)


def load_cleaner(path: str | Path) -> Cleaner:
    """Return the cleaner saved at `path`, or one that wraps the `model.ckpt` of a series experiment."""
    with use_seed(0):  # weight initialization must not advance the caller's random state
        model = checkpoint.load(path)
    if isinstance(model, Cleaner):
        return model
    if isinstance(model, Denoiser) and isinstance(model.preprocessing, SeriesWindows):
        summary = MethodSummary(
            model.spec["kind"], f"A stored model. Its training data: {model.provenance['data']}"
        )
        windows = model.preprocessing
        channel = NetworkChannel(asdict(summary), model, windows)
        return Cleaner({"series": channel}, windows.rate, windows.full_scale).eval()
    raise DenoiseError(
        f"{path} holds a {model.spec['kind']!r}, which is not a model for series. Name one that "
        "`clean` saved, or the model.ckpt of an accelerometer experiment."
    )


def _learn_channel(data: TrainingSet) -> ChannelCleaner:
    if np.ptp(data.segments[0]) == 0:
        return learn_classical(data)
    try:
        return resolve_name(f"{__package__}.{find_method(data.method).learner}")(data)
    except TooShortError:
        channel = learn_classical(data)
        reason = f"The series is too short for {data.method}. {channel.summary.reason}"
        channel.summary = replace(channel.summary, reason=reason)
        channel.spec["summary"] = asdict(channel.summary)
        return channel


def select_longest_segments(segments: Sequence[np.ndarray], max_samples: int) -> list[np.ndarray]:
    """Return float64 copies of the longest `segments`, with at most `max_samples` in total."""
    selected = []
    for values in sorted(segments, key=len, reverse=True)[:MAX_SEGMENTS]:
        if len(values) and max_samples > 0:
            selected.append(np.array(values[:max_samples], dtype=np.float64))
            max_samples -= len(values)
    return selected
