"""The report of `denoise clean`: each channel before and after, its spectra, and what was removed."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator
from scipy import signal

from denoise.series.cleaning.results import RecordingResult
from denoise.series.cleaning.summary import describe_channel, describe_recording
from denoise.series.dsp.spectra import TINY, NoiseSpectrum
from denoise.series.io.base import Recording
from denoise.series.io.sampling import Timeline, split_at_gaps
from denoise.training.reports.page import Section, create_figure, use_report_style, write_page

BEFORE_COLOUR, AFTER_COLOUR, REMOVED_COLOUR = "#8e97a6", "#2457a6", "#d2762b"
MAX_FIGURES = 12
ZOOM_SAMPLES = 400
PLOTTED_BINS = 1000
SPECTROGRAM_COLUMNS, SPECTROGRAM_FRAME_SAMPLES = 300, 256
CAPTION = (
    "The errors are estimates that treat everything kept as signal. The zoom shows where the cleaned series "
    "varies most. Spectra and spectrograms use the longest segment without a gap. The residual should look "
    "like noise: if it correlates with the series or exceeds the noise model, signal was removed too."
)


def write_report(path: Path, recording: Recording, recording_result: RecordingResult) -> None:
    """Write the HTML report of one recording to `path`, with figures for up to `MAX_FIGURES` channels."""
    table = [
        {
            "Channel": result.name,
            "Method": result.method,
            "Error before, rms": f"{result.error_before:.3g}",
            "Error after, rms": f"{result.error_after:.3g}",
            "Removed, rms": f"{result.removed_rms:.3g}",
            "Fraction of the variance": f"{100 * result.removed_share:.3g}%",
            "Largest change": f"{result.largest_change:.3g}",
            f"At ({recording.timeline.unit})": f"{result.largest_change_at:.6g}",
        }
        for result in recording_result.channels
    ]
    sections = [Section("Results", CAPTION, table=table)] if table else []
    for number, (result, noise) in enumerate(
        zip(recording_result.channels, recording_result.noises, strict=True)
    ):
        column = recording.channels.index(result.name)
        curves = recording.values[:, column], recording_result.values[:, column]
        figure = plot_channel(recording.timeline, *curves, noise) if number < MAX_FIGURES else None
        sections.append(Section(result.name, describe_channel(recording, result), figure))
    write_page(path, f"Cleaning of {recording.name}", describe_recording(recording), sections)


@use_report_style()
def plot_channel(timeline: Timeline, before: np.ndarray, after: np.ndarray, noise: NoiseSpectrum) -> Figure:
    """Plot one channel's series, spectrograms and spectra. `before` and `after` have shape (rows,)."""
    figure = create_figure(12, 8.5)
    figure.set_layout_engine("none")  # fixed margins halve the time of drawing
    margins = {"left": 0.08, "right": 0.98, "top": 0.96, "bottom": 0.06, "hspace": 0.42, "wspace": 0.26}
    series, spectrograms, (zoom, spectra, removed) = figure.subplots(3, 3, gridspec_kw=margins)
    segments = split_at_gaps(timeline, before)
    elapsed, segment_rows = timeline.elapsed, [segment.rows for segment in segments]
    curves = (
        ("Before", before, BEFORE_COLOUR),
        ("After", after, AFTER_COLOUR),
        ("Removed", before - after, REMOVED_COLOUR),
    )
    longest = max(segments, key=lambda segment: len(segment.rows))
    uniform = [
        np.interp(np.arange(len(longest.samples)), longest.grid_indices, values[longest.rows])
        for _, values, _ in curves
    ]

    for axes, (title, values, colour) in zip(series, curves, strict=True):
        _plot_rows(axes, elapsed, values, segment_rows, colour)
        axes.set_title(title)
    series[1].set_ylim(series[0].get_ylim())
    windows = np.array_split(longest.rows, max(1, len(longest.rows) // ZOOM_SAMPLES))
    rows = max(windows, key=lambda rows: after[rows].std())
    series[1].axvspan(elapsed[rows[0]], elapsed[rows[-1]], color="gold", alpha=0.4)
    zoom.plot(elapsed[rows], after[rows], color=AFTER_COLOUR, linewidth=1.2, label="after")
    zoom.plot(elapsed[rows], before[rows], ".", color="0.3", markersize=2, label="before")
    zoom.legend(loc="upper right", fontsize="small")
    zoom.set_title("Zoom")
    removed.locator_params("x", nbins=4)
    for axes in (*series, *spectrograms, zoom):
        axes.set_xlabel(f"Time from the start ({timeline.unit})")
        axes.locator_params(nbins=4)

    frequency_label = f"Frequency ({'Hz' if timeline.rate else 'cycles per sample'})"
    spectrograms[0].set_ylabel(frequency_label)
    spectra.set(title="Amplitude spectra", xlabel=frequency_label)
    spectra.set_ylabel("Units / √Hz" if timeline.rate else "Units / √(cycles per sample)")
    removed.set(title="Histogram of the residual", xlabel="Change", ylabel="Samples")
    if len(uniform[0]) >= 16 and np.ptp(uniform[0]) > 0:
        span = elapsed[longest.rows].min(), elapsed[longest.rows].max()
        _plot_spectrograms(spectrograms, uniform, noise, span, timeline.rate or 1.0)
        _plot_spectra(spectra, uniform, noise, timeline.rate or 1.0)
        removed.stairs(*np.histogram(uniform[2] - uniform[2].mean(), 60), color=REMOVED_COLOUR, fill=True)
    return figure


def _plot_rows(
    axes: Axes, times: np.ndarray, values: np.ndarray, segment_rows: list[np.ndarray], colour: str
) -> None:
    """Plot a line that breaks between segments, decimated to each bin's extremes so that pulses remain."""
    size = max(1, len(values) // PLOTTED_BINS)
    points: list[np.ndarray] = []
    for rows in segment_rows:
        starts = np.arange(0, len(rows), size)
        extremes = [pick.reduceat(values[rows], starts) for pick in (np.minimum, np.maximum)]
        line = np.array([np.repeat(times[rows[starts]], 2), np.ravel(extremes, "F")])
        points += [line, np.full((2, 1), np.nan)]
    axes.plot(*np.hstack(points), color=colour, linewidth=0.6)


def _plot_spectrograms(
    row: np.ndarray, curves: list[np.ndarray], noise: NoiseSpectrum, span: tuple[float, float], rate: float
) -> None:
    """Plot each of `curves` in dB relative to the noise model, which makes coloured noise flat."""
    frame = int(min(SPECTROGRAM_FRAME_SAMPLES, max(8, 2 * np.sqrt(len(curves[0])))))
    for axes, values in zip(row, curves, strict=True):
        frequency, _, power = signal.spectrogram(values, 1.0, "hann", frame, frame // 2)
        starts = np.arange(0, power.shape[1], 1 + power.shape[1] // SPECTROGRAM_COLUMNS)
        power = np.add.reduceat(power, starts, axis=1) / np.diff(starts, append=power.shape[1])
        decibels = 10 * np.log10(power[1:] / (2 * noise(frequency[1:, None])) + TINY)
        extent = (*span, rate * frequency[1] / 2, rate / 2)
        axes.imshow(
            decibels,
            "magma",
            aspect="auto",
            origin="lower",
            extent=extent,
            vmin=-10,
            vmax=30,
            interpolation="nearest",
        )
        axes.set_title("From −10 (black) to 30 dB over the noise model", fontsize="small")
        axes.grid(False)


def _plot_spectra(axes: Axes, curves: list[np.ndarray], noise: NoiseSpectrum, rate: float) -> None:
    frequency, power = signal.welch(np.array(curves), rate, nperseg=min(2**15, max(8, len(curves[0]) // 8)))
    frequency, (before, after, removed) = frequency[1:], np.sqrt(power[:, 1:])
    axes.loglog(frequency, before, color=BEFORE_COLOUR, linewidth=2.5, label="before")
    axes.loglog(frequency, removed, color=REMOVED_COLOUR, linewidth=0.6, label="removed")
    axes.loglog(frequency, after, color=AFTER_COLOUR, linewidth=0.7, label="after")
    axes.loglog(
        frequency, np.sqrt(2 * noise(frequency / rate) / rate), "k--", linewidth=1, label="noise model"
    )
    # Limit the range, because a filter's stop band can be many decades lower.
    axes.set_ylim(bottom=max(axes.get_ylim()[0], np.median(before) / 300))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_minor_locator(NullLocator())
    axes.legend(loc="lower left", fontsize="x-small")
