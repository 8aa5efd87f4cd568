"""The figure of a series experiment."""

import numpy as np
from matplotlib.figure import Figure
from scipy import signal

from denoise.training.reports.page import create_figure, use_report_style

INPUT_STYLE, ESTIMATE_STYLE = {"color": "0.75", "linewidth": 0.6}, {"color": "C0", "linewidth": 1.4}
TRUTH_STYLE, LOWPASS_STYLE = (
    {"color": "black", "linewidth": 0.8, "linestyle": "--"},
    {"color": "C1", "linewidth": 1},
)


@use_report_style()
def plot_comparison(
    noisy: np.ndarray,
    estimate: np.ndarray,
    truth: np.ndarray | None,
    lowpassed: np.ndarray | None,
    rate: float | None,
    shown_samples: int,
) -> Figure:
    """Plot the first `shown_samples` of each (samples,) curve, and the ASD of the whole curve.

    `truth` and `lowpassed` are omitted if None. `rate` is in Hz.
    """
    figure = create_figure(height=6)
    series, spectra = figure.subplots(2, 1)
    curves = (
        ("Input", noisy, INPUT_STYLE),
        ("Network", estimate, ESTIMATE_STYLE),
        ("Truth", truth, TRUTH_STYLE),
        ("35 mHz low-pass", lowpassed, LOWPASS_STYLE),
    )
    for label, values, style in curves:
        if values is not None:
            series.plot(
                np.arange(values[:shown_samples].size) / (rate or 1),
                values[:shown_samples],
                label=label,
                **style,
            )
            frequency, power = signal.welch(values, rate or 1, nperseg=min(values.size, 4096))
            spectra.loglog(frequency[1:], np.sqrt(power[1:]), **style)
            if values is noisy:
                spectra.set_ylim(np.sqrt(np.median(power)) / 1000, 3 * np.sqrt(power.max()))
    series.set(xlabel="Time (s)" if rate else "Sample", ylabel="Value")
    spectra.set(xlabel="Frequency (Hz)" if rate else "Cycles per sample", ylabel="Amplitude density")
    figure.legend(loc="outside upper center", ncols=len(curves))
    return figure
