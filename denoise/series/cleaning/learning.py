"""Construction of a cleaner from the options and a bounded sample of the recordings."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from denoise.errors import DenoiseError
from denoise.series.cleaning.methods import find_method
from denoise.series.cleaning.removal import RemovalConfig
from denoise.series.io.base import Recording
from denoise.series.io.sampling import is_same_rate, split_at_gaps

if TYPE_CHECKING:
    from denoise.series.cleaning.cleaner import Cleaner

MIN_NOISE_SAMPLES = 64


@dataclass(frozen=True, kw_only=True)
class ModelConfig:
    """The options of `denoise.clean` that determine the model."""

    method: str
    period: float | None
    noise: Recording | None
    noise_from: tuple[float, float] | None
    remove: RemovalConfig
    model: Path | None
    seed: int
    device: str
    progress: bool

    def __post_init__(self) -> None:
        if not find_method(self.method).supports_remove and self.remove:
            raise DenoiseError(
                f"The method {self.method} removes only what its filter does. Omit --remove or --method."
            )
        if self.seed < 0:
            raise DenoiseError(f"--seed is {self.seed}. Give a non-negative integer.")
        require_positive("--period", self.period)
        if self.model and (
            self.method != "auto" or self.period or self.noise or self.noise_from or self.remove
        ):
            raise DenoiseError(
                "A saved model is applied as it was learned. Omit either --model, or --method, "
                "--period, --noise, --noise-from and --remove."
            )
        if self.noise and self.noise_from:
            raise DenoiseError("Give one sample of the noise: either --noise or --noise-from.")


def require_positive(option: str, value: float | None) -> None:
    """Raise `DenoiseError` unless the `value` of `option` is None, or finite and positive."""
    if value is not None and not 0 < value < math.inf:
        raise DenoiseError(f"{option} is {value:g}. Give a number above zero.")


def get_cleaner(config: ModelConfig, recordings: Iterable[Recording], count: int) -> Cleaner:
    """Load the saved model, or fit one to equally long samples of the `count` recordings, earliest first."""
    # Deferred, so that an invalid path or option fails before torch is imported.
    from denoise.runtime.devices import choose_device
    from denoise.series.cleaning.cleaner import (
        MAX_TRAINING_SAMPLES,
        learn_cleaner,
        load_cleaner,
        select_longest_segments,
    )

    device = choose_device(config.device)
    if config.model:
        return load_cleaner(config.model).to(device)
    sample: dict[str, list[np.ndarray]] = {}
    rate, full_scale, noise_reference = None, None, None
    for recording in recordings:
        rate, full_scale = rate or recording.rate, full_scale or recording.full_scale
        _require_rate_for_lines(config.remove, rate)
        if config.noise_from and noise_reference is None:
            noise_reference = _extract_noise_span(recording, *config.noise_from)
        if config.noise and noise_reference is None:
            noise_reference = _extract_noise_sample(config.noise, recording)
        for index, channel in enumerate(recording.channels):
            if segments := select_longest_segments(
                recording.get_segments(index), MAX_TRAINING_SAMPLES // count
            ):
                sample.setdefault(channel, []).extend(segments)
        del recording  # frees one day before the next is read
    return learn_cleaner(
        sample,
        method=config.method,
        rate=rate,
        period=config.period and config.period * (rate or 1),
        full_scale=full_scale,
        noise_reference=noise_reference,
        remove=config.remove,
        seed=config.seed,
        device=device,
        progress=config.progress,
    )


def _extract_noise_span(recording: Recording, start: float, end: float) -> dict[str, list[np.ndarray]]:
    elapsed = recording.timeline.elapsed
    unit = recording.timeline.unit
    if not 0 <= start < min(end, elapsed.max()):
        raise DenoiseError(
            f"--noise-from {start:g}:{end:g} is not a span of {recording.name}, which runs from 0 to "
            f"{elapsed.max():.6g} {unit}. Count from the start of the recording."
        )
    inside = (elapsed >= start) & (elapsed < end)
    noise_reference = {}
    for channel, values in zip(recording.channels, recording.values.T, strict=True):
        segments = split_at_gaps(recording.timeline, np.where(inside, values, np.nan))
        location, remedy = f"From {start:g} to {end:g} {unit}, {channel}", "--noise-from a span"
        if np.isfinite(values).any():
            noise_reference[channel] = _select_long_segments(
                [segment.samples for segment in segments], location, remedy
            )
    return noise_reference


def _extract_noise_sample(sample: Recording, recording: Recording) -> dict[str, list[np.ndarray]]:
    """Return the noise segments of each channel, matched by name or else by position."""
    if sample.rate and recording.rate and not is_same_rate(sample.rate, recording.rate):
        raise DenoiseError(
            f"{sample.name} has {sample.rate:.6g} Hz, and {recording.name} has {recording.rate:.6g} Hz. "
            "Record the noise at the same rate."
        )
    if set(recording.channels) <= set(sample.channels):
        columns = [sample.channels.index(name) for name in recording.channels]
    elif len(sample.channels) == len(recording.channels):
        columns = list(range(len(sample.channels)))
    else:
        raise DenoiseError(
            f"{sample.name} has the channels {', '.join(sample.channels) or 'none'}, and {recording.name} "
            f"has {', '.join(recording.channels)}. Give --noise the same columns, or select with --columns."
        )
    if sample.full_scale and recording.full_scale:  # audio files of different bit depths
        sample = replace(sample, values=sample.values * (recording.full_scale / sample.full_scale))
    return {
        name: _select_long_segments(
            sample.get_segments(column), f"{sample.name}, {sample.channels[column]}", "--noise a recording"
        )
        for name, column, values in zip(recording.channels, columns, recording.values.T, strict=True)
        if np.isfinite(values).any()
    }


def _select_long_segments(segments: list[np.ndarray], location: str, remedy: str) -> list[np.ndarray]:
    if (max_length := max(map(len, segments), default=0)) < MIN_NOISE_SAMPLES:
        raise DenoiseError(
            f"{location} has {max_length} consecutive samples. Give {remedy} with at least "
            f"{MIN_NOISE_SAMPLES}."
        )
    return [values for values in segments if len(values) >= max(MIN_NOISE_SAMPLES, max_length / 8)]


def _require_rate_for_lines(remove: RemovalConfig, rate: float | None) -> None:
    if not rate and max(remove.lines, default=0) > 0.5:
        raise DenoiseError(f"--remove {max(remove.lines):g} needs the sample rate. Give it with --rate HZ.")
