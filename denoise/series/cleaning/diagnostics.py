"""Diagnostics that a cleaner computes for one segment."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from denoise.series.dsp.minimum_statistics import StationaryLevels
from denoise.series.dsp.spectra import NoiseSpectrum

MIN_BACKGROUND_RATIO, MIN_STATIONARY_FRACTION = 4.0, 0.5
"""A background band's stationary PSD exceeds these multiples of the noise PSD and of its mean PSD."""


@dataclass(frozen=True)
class Background:
    """Stationary power above the noise model, from frequency `low` to `high` in cycles per sample."""

    low: float
    high: float
    rms: float


@dataclass(frozen=True)
class CleaningDiagnostics:
    """Diagnostics of one segment. Amplitudes are in the channel's units, frequencies in cycles per sample."""

    sample_count: int
    noise: NoiseSpectrum  # the noise model, without lines and spikes
    variance_before: float  # the estimated mean squared error of the input
    variance_after: float
    removed_lines: Sequence[float] = ()
    removed_spikes: int = 0
    kept_lines: Sequence[float] = ()
    kept_spikes: int = 0
    kept_background: Background | None = None

    def rescale(self, unit: float) -> CleaningDiagnostics:
        """Return these diagnostics converted from multiples of `unit` to the channel's units."""
        background = self.kept_background
        return replace(
            self,
            noise=NoiseSpectrum(
                self.noise.frequencies, [unit**2 * density for density in self.noise.densities]
            ),
            variance_before=unit**2 * self.variance_before,
            variance_after=unit**2 * self.variance_after,
            kept_background=background and replace(background, rms=unit * background.rms),
        )


def find_kept_background(
    levels: StationaryLevels, noise: NoiseSpectrum, spike_density: float
) -> Background | None:
    """Return the stationary power above `noise`, or None if it is under a tenth of the noise variance.

    `spike_density` is added to the noise PSD, because the lowest bands cannot resolve single spikes.
    """
    model, widths = noise(levels.frequencies), 2 * np.diff(levels.edges)
    threshold = MIN_BACKGROUND_RATIO * (model + spike_density)
    is_stationary = (levels.densities > threshold) & (
        levels.densities > MIN_STATIONARY_FRACTION * levels.means
    )
    variance = np.sum(((levels.densities - model) * widths)[is_stationary])
    if variance <= 0.1 * model @ widths:
        return None
    return Background(
        levels.edges[:-1][is_stationary][0], levels.edges[1:][is_stationary][-1], float(np.sqrt(variance))
    )
