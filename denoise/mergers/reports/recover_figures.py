"""Figures of a recovered event."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from scipy import fft

from denoise.mergers.dsp.matched_filter import compute_snr_series
from denoise.mergers.dsp.tapers import compute_taper
from denoise.mergers.recovery.event import Event
from denoise.mergers.recovery.reconstruction import DetectorReconstruction
from denoise.mergers.recovery.segment import SAMPLE_RATE_HZ
from denoise.training.reports.page import create_figure, use_report_style

SPECTROGRAM_BAND_HZ = (20.0, 512.0)
LOWPASS_TRANSITION_HZ = (300.0, 400.0)
"""Transition band of the low-pass on the plotted data and residual. Noise above it would obscure
the signal."""
SPECTROGRAM_ROWS, SPECTROGRAM_COLUMNS = 64, 480
MIN_COLOR_LIMIT = 6.0
"""Minimum SNR at the top of a spectrogram's color scale, so that noise does not saturate it."""
WAVELET_SNR_FACTOR = 1.4
"""The best sine-Gaussian of quality factor Q recovers about this factor / √Q of a signal's SNR."""
MIN_GLITCH_SIGMAS, NOISE_MARGIN_SIGMAS = 0.1, 2.0
"""Minimum amplitude of a glitch that is drawn, and the axis margin for noise."""
DATA_COLOR, SIGNAL_COLOR, GLITCH_COLOR = "0.62", "C3", "C0"
PARAMETERS = {"chirp_mass": "Chirp mass (M☉)", "mass_ratio": "Mass ratio", "effective_spin": "Effective spin"}


@use_report_style()
def plot_reconstruction(event: Event) -> Figure:
    """Plot one column per detector: the data, signal, credible band and glitch, and below them the
    residual."""
    figure, grid = _create_detector_grid(event, ["Whitened strain (σ)", "Residual (σ)"], height=4.6)
    for (top, bottom), reconstruction in zip(grid.T, event.reconstructions.values(), strict=True):
        _draw_reconstruction(top, event, reconstruction)
        time, window = _select_window(event, reconstruction)
        bottom.plot(
            time, _apply_lowpass(reconstruction.whitened_residual)[window], color=DATA_COLOR, linewidth=0.7
        )
        bottom.set_ylim(-_compute_y_limit(event), _compute_y_limit(event))
    return figure


@use_report_style()
def plot_spectrograms(event: Event) -> Figure:
    """Plot one column per detector: spectrograms of the data, of any signal, and of the residual."""
    kinds = ["Recorded", "Signal", "Residual"] if event.detected else ["Recorded", "Residual"]
    figure, grid = _create_detector_grid(
        event, [f"{kind} (Hz)" for kind in kinds], height=0.5 + 1.8 * len(kinds)
    )
    mappable = [_draw_spectrograms(row, event, kind) for row, kind in zip(grid, kinds, strict=True)]
    figure.colorbar(mappable[0], ax=grid, label="SNR of a wavelet", aspect=40, pad=0.01)
    return figure


@use_report_style()
def plot_overview(event: Event) -> Figure:
    """Plot one column per detector: the data with the signal, and below them the data's spectrogram."""
    figure, grid = _create_detector_grid(event, ["Whitened strain (σ)", "Recorded (Hz)"], height=4.4)
    for axes, reconstruction in zip(grid[0], event.reconstructions.values(), strict=True):
        _draw_reconstruction(axes, event, reconstruction)
    _draw_spectrograms(grid[1], event, "Recorded")
    return figure


@use_report_style()
def plot_parameters(event: Event) -> Figure:
    """Plot the marginal posteriors of `PARAMETERS`, with their medians and 90% intervals."""
    figure = create_figure(height=2)
    for axes, (name, label) in zip(figure.subplots(1, len(PARAMETERS)), PARAMETERS.items(), strict=True):
        axes.hist(event.samples[name], 20, color=SIGNAL_COLOR, alpha=0.5, histtype="stepfilled")
        for value, line in zip(event.compute_interval(name) or (), (":", "-", ":"), strict=True):
            axes.axvline(value, color="0.2", linestyle=line, linewidth=1)
        axes.set(xlabel=label, yticks=[])
    return figure


def _create_detector_grid(event: Event, labels: Sequence[str], height: float) -> tuple[Figure, np.ndarray]:
    """Create a figure with axes of shape (labels, detectors) that span the event's window."""
    figure = create_figure(height=height)
    grid = figure.subplots(len(labels), len(event.detectors), sharex=True, sharey="row", squeeze=False)
    for axes, label in zip(grid[:, 0], labels, strict=True):
        axes.set_ylabel(label)
    for column, name in zip(grid.T, event.detectors, strict=True):
        column[0].set(title=name, xlim=np.subtract(event.window, _get_time_origin(event)))
        column[-1].set_xlabel(f"Seconds from GPS {_get_time_origin(event):.3f}")
    return figure, grid


def _draw_reconstruction(axes: Axes, event: Event, reconstruction: DetectorReconstruction) -> None:
    time, window = _select_window(event, reconstruction)
    axes.plot(
        time,
        _apply_lowpass(reconstruction.whitened_data.values)[window],
        color=DATA_COLOR,
        linewidth=0.7,
        label="Data",
    )
    if np.abs(reconstruction.whitened_glitch.values[window]).max() > MIN_GLITCH_SIGMAS:
        glitch = _apply_lowpass(reconstruction.whitened_glitch.values)[window]
        axes.plot(time, glitch, color=GLITCH_COLOR, linewidth=0.9, label="Glitch")
    if event.detected:
        band = reconstruction.whitened_lower.values[window], reconstruction.whitened_upper.values[window]
        axes.fill_between(time, *band, color=SIGNAL_COLOR, alpha=0.35, linewidth=0, label="90% band")
        axes.plot(
            time,
            reconstruction.whitened_signal.values[window],
            color=SIGNAL_COLOR,
            linewidth=0.8,
            label="Signal",
        )
    axes.legend(loc="upper left", fontsize="small", ncols=4, frameon=False, handlelength=1, columnspacing=1)
    if event.detected:
        axes.set_ylim(-_compute_y_limit(event), _compute_y_limit(event))


def _compute_y_limit(event: Event) -> float:
    """Return the amplitude limit in σ, which fits the signal plus noise. A loud glitch is clipped."""
    return (
        1.2 * max(np.abs(each.whitened_signal.values).max() for each in event.reconstructions.values())
        + NOISE_MARGIN_SIGMAS
    )


def _draw_spectrograms(row: Sequence[Axes], event: Event, kind: str) -> AxesImage:
    """Draw one spectrogram per detector. The signal sets the color scale, so a loud glitch saturates it."""
    start, end = event.window
    quality = float(np.clip(8 * np.sqrt((end - start) / 0.4), 6, 24))
    octaves = np.log2(SPECTROGRAM_BAND_HZ)
    ticks = np.arange(np.ceil(octaves[0]), octaves[1])
    loudest = max(np.linalg.norm(each.whitened_signal) for each in event.reconstructions.values())
    color_limit = max(MIN_COLOR_LIMIT, float(WAVELET_SNR_FACTOR * loudest / quality**0.5))
    for axes, reconstruction in zip(row, event.reconstructions.values(), strict=True):
        time, window = _select_window(event, reconstruction)
        values = {
            "Recorded": reconstruction.whitened_data.values,
            "Signal": reconstruction.whitened_signal.values,
            "Residual": reconstruction.whitened_residual,
        }[kind]
        image = _compute_spectrogram(values, window, quality)
        mappable = axes.imshow(
            image,
            origin="lower",
            aspect="auto",
            extent=(time[0], time[-1], *octaves),
            vmin=0,
            vmax=color_limit,
            interpolation="bilinear",
        )
        axes.set_yticks(ticks, [f"{2**tick:.0f}" for tick in ticks])
    return mappable


def _select_window(event: Event, reconstruction: DetectorReconstruction) -> tuple[np.ndarray, slice]:
    """Return the times of the event's window relative to the plot's origin, and its slice of the samples."""
    times = reconstruction.whitened_data.times
    window = slice(*np.searchsorted(times, event.window))
    return times[window] - _get_time_origin(event), window


def _get_time_origin(event: Event) -> float:
    return round(event.gps_time or event.at, 3)


def _apply_lowpass(values: np.ndarray) -> np.ndarray:
    gain = compute_taper(fft.rfftfreq(len(values), 1 / SAMPLE_RATE_HZ), LOWPASS_TRANSITION_HZ[::-1])
    return fft.irfft(fft.rfft(values) * gain, len(values))


def _compute_spectrogram(values: np.ndarray, window: slice, quality: float) -> np.ndarray:
    """Compute the SNR (rows, columns) of sine-Gaussians of one `quality` factor, at log-spaced
    frequencies."""
    first = max(0, window.start - SAMPLE_RATE_HZ // 2)
    size = fft.next_fast_len(window.stop - first + SAMPLE_RATE_HZ // 2)
    spectrum = fft.fft(values[first : first + size], size, norm="ortho").astype(np.complex64)
    centers = np.geomspace(*SPECTROGRAM_BAND_HZ, SPECTROGRAM_ROWS, dtype=np.float32)[:, None]
    distance = (fft.fftfreq(size, 1 / SAMPLE_RATE_HZ).astype(np.float32) / centers - 1) * quality / 2
    windows = np.exp(-np.minimum(distance**2, 40))
    windows *= np.sqrt(2) / np.linalg.norm(windows, axis=1, keepdims=True)
    step = max(1, (window.stop - window.start) // SPECTROGRAM_COLUMNS)
    return np.abs(compute_snr_series(spectrum, windows)[:, window.start - first : window.stop - first : step])
