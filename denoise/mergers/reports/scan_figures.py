"""Figures of a scan's report."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd
import torch
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator
from scipy import stats

from denoise.mergers.constants import WINDOW_SECONDS
from denoise.mergers.models.preprocessing import ChirpImager
from denoise.mergers.reports.strain import draw_cwt
from denoise.mergers.search.background import SECONDS_PER_DAY
from denoise.mergers.search.conditioning import FREQUENCIES, WHITENING_CORNERS_HZ
from denoise.mergers.search.gating import Gate
from denoise.mergers.search.injections import DAYS_PER_MONTH
from denoise.mergers.search.result import ScanResult
from denoise.training.reports.page import create_figure, use_report_style

DETECTOR_COLORS = {"H1": "C3", "L1": "C0", "V1": "C4"}
TIME_RANGE_SECONDS = (-0.4, 0.1)
"""Plotted range, relative to the merger."""
MAX_LINEAR_SCORE = 20
"""Scores beyond this are drawn on a logarithmic scale."""
MIN_COLOR_LIMIT = 4.0
"""Minimum upper limit of a CWT's color scale, so that noise does not saturate it."""


def _create_figure(height: float, top: float = 0.15, right: float = 0.2) -> Figure:
    """Create a figure with fixed margins in inches. Constrained layout would take longer than a
    short search."""
    figure = create_figure(height=height)
    figure.set_layout_engine(None)
    width = figure.get_figwidth()
    figure.subplots_adjust(0.85 / width, 0.55 / height, 1 - right / width, 1 - top / height, 0.06, 0.1)
    return figure


def _set_plain_log_ticks(axis: Axis) -> None:
    """Label a logarithmic axis without mathtext, which is slow."""
    low, high = sorted(axis.get_view_interval())
    axis.set_major_locator(LogLocator(subs=(1,) if high > 300 * low else (1, 3)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(NullLocator())


def _compress_loud_scores(axis: Axis, set_scale: Callable[..., object], scores: np.ndarray) -> None:
    if scores.max(initial=0) > 3 * MAX_LINEAR_SCORE:
        set_scale("symlog", linthresh=MAX_LINEAR_SCORE, linscale=3)
        ticks = [0, 5, 10, 15, 20, *10 ** np.arange(2, np.log10(scores.max()))]
        axis.set_ticks(ticks, [f"{tick:g}" for tick in ticks])


@use_report_style()
def plot_background(result: ScanResult) -> Figure:
    """Plot the cumulative number of triggers against score, with the expectation from the time slides."""
    figure = _create_figure(3.8)
    axes = figure.subplots()
    scores = result.triggers["score"]
    curve = result.background[: (~result.background["upper_bound"]).sum() + 1]
    expected = curve["false_alarms_per_day"] * result.analysed_seconds / SECONDS_PER_DAY
    axes.step(curve["score"], expected, where="post", color="0.3", label="Expected from the time slides")
    low, high = stats.poisson.interval(0.95, expected)
    axes.fill_between(curve["score"], low, high, step="post", color="0.88", label="95% Poisson interval")
    axes.plot(scores, np.arange(1, len(scores) + 1), "o", color="C1", markersize=4, label="Triggers")
    axes.set(xlabel="Score", ylabel="Triggers at or above the score", yscale="log")
    axes.set_ylim(min(0.5, expected.min() / 2), 3 * max(1, len(scores)))
    _set_plain_log_ticks(axes.yaxis)
    _compress_loud_scores(axes.xaxis, axes.set_xscale, result.scores)
    if len(scores):
        axes.set_xlim(left=scores.min() - 1)
    axes.grid(alpha=0.3)
    axes.legend(loc="upper right")
    return figure


@use_report_style()
def plot_timeline(result: ScanResult, label_count: int) -> Figure:
    """Plot the triggers and the gates over the analyzed time, with the top `label_count` triggers labeled."""
    figure = _create_figure(3.4, top=0.4)
    axes = figure.subplots()
    spans = [(start - result.origin, end - start) for start, end in result.analysed]
    transform = axes.get_xaxis_transform()
    axes.broken_barh(spans, (0, 1), transform=transform, color="0.94", label="Analysed", zorder=0)
    axes.plot(result.times, result.scores, ".", color="C1", markersize=6, label="Trigger")
    for rank, point in enumerate(zip(result.times[:label_count], result.scores, strict=False), 1):
        axes.annotate(str(rank), point, (4, 2), textcoords="offset points")
    for row, name in enumerate(result.detectors):
        if times := [gate.time for gate in result.gates if gate.detector == name]:
            level = np.full(len(times), 0.03 + 0.04 * row)
            axes.plot(
                times, level, "|", color=DETECTOR_COLORS[name], transform=transform, label=f"Gate in {name}"
            )
    _compress_loud_scores(axes.yaxis, axes.set_yscale, result.scores)
    axes.margins(x=0.01, y=0.17)
    axes.set(xlabel=f"Seconds after GPS {result.origin}", ylabel="Score")
    figure.legend(loc="upper center", ncols=5, frameon=False)
    return figure


@use_report_style()
def plot_spectra(spectra: Mapping[str, np.ndarray]) -> Figure:
    """Plot the median and the 90% range of each detector's ASDs, of shape (times, 1025)."""
    figure = _create_figure(3.5)
    axes = figure.subplots()
    in_band = (WHITENING_CORNERS_HZ[1] <= FREQUENCIES) & (WHITENING_CORNERS_HZ[3] >= FREQUENCIES)
    for name, asds in spectra.items():
        low, median, high = np.quantile(asds[:, in_band], [0.05, 0.5, 0.95], 0, method="nearest")
        # The ASD diverges at the edges of a filter's passband.
        ceiling = 300 * median.min()
        axes.loglog(
            FREQUENCIES[in_band],
            np.where(median < ceiling, median, np.nan),
            DETECTOR_COLORS[name],
            lw=1,
            label=name,
        )
        axes.fill_between(
            FREQUENCIES[in_band], low, high, high < ceiling, color=DETECTOR_COLORS[name], alpha=0.2, lw=0
        )
    ticks = [20, 30, 50, 100, 200, 300, 450]
    axes.set_xticks(ticks, map(str, ticks))
    axes.set_xticks([], minor=True)
    axes.set(xlabel="Frequency (Hz)", ylabel="ASD (1/√Hz)", xlim=(ticks[0], ticks[-1]))
    _set_plain_log_ticks(axes.yaxis)
    axes.grid(alpha=0.3)
    axes.legend()
    return figure


@use_report_style()
def plot_trigger(
    detectors: Sequence[str],
    merger_time: float,
    data: np.ndarray,
    signal: np.ndarray | None,
    gates: Sequence[Gate],
) -> Figure:
    """Plot one column per detector: the whitened `data` with any `signal`, and below it the CWT of each.

    Args:
        merger_time: Seconds from the start of `data` and `signal`, which have shape (detectors, 2048).
        gates: Gates to shade, with times relative to the merger.
    """
    series = np.stack([data] if signal is None else [data, signal])
    imager = ChirpImager(detectors, rows=64, columns=512, seconds=WINDOW_SECONDS, omega=6)
    images = imager.compute_image(torch.fft.rfft(torch.from_numpy(series), norm="ortho")).numpy()
    figure = _create_figure(2 + 2 * len(series), top=0.35, right=1.0)
    grid = figure.subplots(1 + len(series), len(detectors), sharex=True, sharey="row")
    time = np.linspace(0, WINDOW_SECONDS, data.shape[-1], endpoint=False) - merger_time
    in_range = (time >= TIME_RANGE_SECONDS[0]) & (time <= TIME_RANGE_SECONDS[1])
    color_limit = max(MIN_COLOR_LIMIT, 1.1 * images[-1].max())
    for column, (name, (above, *below)) in enumerate(zip(detectors, grid.T, strict=True)):
        above.plot(time[in_range], data[column, in_range], color="0.65", linewidth=0.7, label="Whitened data")
        if signal is not None:
            above.plot(time[in_range], signal[column, in_range], color="C3", linewidth=1.1, label="Recovered")
        for gate in gates:
            if gate.detector == name:
                above.axvspan(
                    gate.time - gate.seconds / 2, gate.time + gate.seconds / 2, color="C1", alpha=0.3
                )
        above.set(title=name, xlim=TIME_RANGE_SECONDS, xticks=[-0.3, -0.2, -0.1, 0])
        for axes, image in zip(below, images[:, column], strict=True):
            mappable = draw_cwt(axes, image, (-merger_time, WINDOW_SECONDS - merger_time), color_limit)
        below[-1].set_xlabel("Seconds from the trigger")
    for axes, label in zip(grid[:, 0], ("Whitened strain (σ)", "Data (Hz)", "Recovered (Hz)"), strict=False):
        axes.set_ylabel(label)
    grid[0, 0].legend(loc="upper left", fontsize="small", ncols=2)
    bar = grid[-1, -1].get_position()
    colorbar_bounds = (bar.x1 + 0.012, bar.y0, 0.018, grid[1, -1].get_position().y1 - bar.y0)
    figure.colorbar(mappable, figure.add_axes(colorbar_bounds), label="CWT magnitude (σ)")
    return figure


@use_report_style()
def plot_sensitivity(injections: pd.DataFrame, sensitivity: pd.DataFrame) -> Figure:
    """Plot the sensitive distance against the rate, and the injections found and missed at the
    lowest rate."""
    figure = _create_figure(4, top=0.35)
    left, right = figure.subplots(1, 2, gridspec_kw={"wspace": 0.22})
    per_month = sensitivity["false_alarms_per_day"] * DAYS_PER_MONTH
    left.errorbar(per_month, sensitivity["distance_mpc"], sensitivity["error_mpc"], fmt="o-", markersize=4)
    left.set(xlabel="False alarms a month", ylabel="Sensitive distance (Mpc)", xscale="log")
    _set_plain_log_ticks(left.xaxis)
    left.invert_xaxis()
    left.grid(alpha=0.3)
    is_found = injections["score"] >= sensitivity["score"].iloc[-1]
    for label, mask, marker, color in ("Missed", ~is_found, "x", "C3"), ("Found", is_found, ".", "C0"):
        subset = injections[mask]
        right.plot(
            subset["chirp_mass"], subset["distance_mpc"], marker, color=color, markersize=4, label=label
        )
    right.set(xlabel="Chirp mass (solar masses)", ylabel="Distance (Mpc)", yscale="log")
    _set_plain_log_ticks(right.yaxis)
    right.set_title(f"At {per_month.iloc[-1]:,g} false alarms a month", fontsize="medium")
    right.legend(loc="lower right")
    return figure
