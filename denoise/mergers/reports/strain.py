"""Figures of strain, its PSD and its CWT images."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from denoise.mergers.constants import WINDOW_SECONDS
from denoise.mergers.dsp.whitening import WHITENING_BAND_HZ
from denoise.training.reports.page import create_figure, use_report_style

FREQUENCY_TICKS = (20, 50, 100, 200, 500)


def draw_cwt(
    axes: Axes, image: np.ndarray, times: tuple[float, float], top: float | None = None
) -> AxesImage:
    """Draw magnitudes (rows, columns) over `times` in seconds, with a color scale from 0 to `top`.

    The rows are geometrically spaced over `WHITENING_BAND_HZ`.
    """
    low, high = np.log(WHITENING_BAND_HZ)
    half_row = (high - low) / (len(image) - 1) / 2
    extent = (*times, low - half_row, high + half_row)
    mappable = axes.imshow(image, origin="lower", aspect="auto", extent=extent, vmin=0, vmax=top)
    axes.set_yticks(np.log(FREQUENCY_TICKS), map(str, FREQUENCY_TICKS))
    return mappable


@use_report_style()
def plot_whitening(stages: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> Figure:
    """Plot one column per title in `stages`: a 2 s series above its CWT."""
    figure = create_figure(height=5)
    grid = figure.subplots(2, len(stages), sharex=True)
    for (above, below), (title, (series, image)) in zip(grid.T, stages.items(), strict=True):
        above.plot(np.linspace(0, WINDOW_SECONDS, len(series), endpoint=False), series, linewidth=0.6)
        above.set_title(title)
        draw_cwt(below, image, (0, WINDOW_SECONDS))
        below.set(xlabel="Time (s)", ylabel="Frequency (Hz)")
    return figure


@use_report_style()
def plot_psd(asd: np.ndarray, detectors: Sequence[str]) -> Figure:
    """Plot the PSD of each detector, from `asd` (detectors, bins) in 1/√Hz at 0.5 Hz."""
    figure = create_figure()
    axes = figure.subplots()
    frequencies = np.arange(asd.shape[-1]) / WINDOW_SECONDS
    in_band = frequencies >= 10
    for name, row in zip(detectors, asd.astype(np.float64), strict=True):
        axes.loglog(frequencies[in_band], row[in_band] ** 2, label=name, linewidth=0.8)
    axes.axvspan(*WHITENING_BAND_HZ, color="0.93", zorder=0, label="Band used")
    axes.set(xlabel="Frequency (Hz)", ylabel="PSD (1/Hz)")
    axes.legend()
    return figure


@use_report_style()
def plot_image_grid(columns: Mapping[str, np.ndarray], seconds: float) -> Figure:
    """Plot images (samples, rows, columns) of the last `seconds`: one column per title, one row per
    sample."""
    stacked = np.stack(list(columns.values()), 1)
    figure = create_figure(height=0.6 + 1.6 * len(stacked))
    grid = figure.subplots(*stacked.shape[:2], sharex=True, sharey=True, squeeze=False)
    for row, images in zip(grid, stacked, strict=True):
        for axes, image in zip(row, images, strict=True):
            mappable = draw_cwt(axes, image, (WINDOW_SECONDS - seconds, WINDOW_SECONDS), images.max())
        figure.colorbar(mappable, ax=row, pad=0.01)
    for axes, title in zip(grid[0], columns, strict=True):
        axes.set_title(title)
    figure.supxlabel("Time (s)", fontsize="medium")
    figure.supylabel("Frequency (Hz)", fontsize="medium")
    return figure
