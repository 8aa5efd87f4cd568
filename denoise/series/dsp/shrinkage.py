"""Shrinkage of wavelet, STFT or DCT coefficients, for noise of known PSD."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage, signal, special

from denoise.series.dsp.dct import compute_dct, get_dct_frequencies, invert_dct
from denoise.series.dsp.periodic_extension import extend_by_reflection
from denoise.series.dsp.spectra import NoiseSpectrum
from denoise.series.dsp.wavelets import generate_detail_responses

MAX_WAVELET_LEVELS = 10
PADDING_SAMPLES = 4096
"""The symmetric padding, which is about the support of the coarsest wavelet."""
Gain = Callable[[np.ndarray], np.ndarray]
"""Maps the ratio of coefficient power to noise power to the fraction that is kept."""


def keep_above(threshold: float) -> Gain:
    """Return a smooth hard threshold at `threshold` standard deviations. Smoothness stabilizes SURE."""

    def compute_gain(ratio: np.ndarray) -> np.ndarray:
        power = np.minimum(ratio / threshold**2, 100)
        for _ in range(3):
            power *= power
        return power / (1 + power)

    return compute_gain


def keep_below(threshold: float) -> Gain:
    """Return the complement of `keep_above`."""
    return lambda ratio: 1 - keep_above(threshold)(ratio)


def compute_wiener_gain(ratio: np.ndarray) -> np.ndarray:
    """Return the Wiener gain, given the `ratio` of a pilot estimate's power to the noise power."""
    return ratio / (1 + ratio)


@dataclass(frozen=True)
class Shrinkage:
    """Shrinkage estimators for stationary noise. Each maps (samples,) values to a signal estimate.

    Attributes:
        noise: The noise PSD.
        start: The index of the first sample within its segment, which aligns the STFT frames of chunks.
    """

    noise: NoiseSpectrum
    start: int = 0

    def shrink_wavelets(
        self, values: np.ndarray, wavelet: str, gain: Gain, pilot: np.ndarray | None = None
    ) -> np.ndarray:
        """Shrink the detail coefficients of the undecimated wavelet transform, and keep the approximation.

        Args:
            wavelet: A PyWavelets name.
            gain: Called once per level, fine to coarse, on the periodically extended series.
            pilot: The (samples,) estimate whose coefficients determine the gains. By default, `values`.
        """
        margin = min(PADDING_SAMPLES, values.size)
        length = fft.next_fast_len(values.size + 2 * margin, real=True)
        spectrum = fft.rfft(extend_by_reflection(values, length))
        pilot_spectrum = spectrum if pilot is None else fft.rfft(extend_by_reflection(pilot, length))
        density, removed = self.noise(fft.rfftfreq(length)), np.zeros_like(spectrum)
        level_count = min(MAX_WAVELET_LEVELS, int(np.log2(values.size)) - 1)
        for response in generate_detail_responses(wavelet, length, level_count):
            detail = fft.irfft(spectrum * response, length)
            power = (detail if pilot is None else fft.irfft(pilot_spectrum * response, length)) ** 2
            variance = np.mean(density * np.abs(response) ** 2)
            removed += fft.rfft(detail * (1 - gain(power / variance))) * response.conj()
        return values - fft.irfft(removed, length)[: values.size]

    def shrink_stft(
        self, values: np.ndarray, frame_length: int, gain: Gain, pilot: np.ndarray | None = None
    ) -> np.ndarray:
        """Shrink the coefficients of the STFT with a Hann window and 75% overlap.

        Args:
            frame_length: In samples, a multiple of 4.
            gain: Called once, on an array of shape (frames, bins).
            pilot: The (samples,) estimate whose coefficients determine the gains. By default, `values`.
        """
        hop, window = frame_length // 4, signal.windows.hann(frame_length, sym=False)
        stft = fft.rfft(self.split_frames(values, frame_length) * window)
        pilot_stft = stft if pilot is None else fft.rfft(self.split_frames(pilot, frame_length) * window)
        variance = (window @ window) * self.noise(fft.rfftfreq(frame_length))
        removed = fft.irfft(stft * (1 - gain(np.abs(pilot_stft) ** 2 / variance))) * window
        total = np.zeros((len(removed) + 3, hop))
        for quarter in range(4):
            total[quarter : quarter + len(removed)] += removed.reshape(-1, 4, hop)[:, quarter]
        first = frame_length + self.start % hop
        return values - total.ravel()[first : first + values.size] / 1.5  # squared Hann windows sum to 1.5

    def split_frames(self, values: np.ndarray, frame_length: int) -> np.ndarray:
        """Return the (frames, frame_length) STFT frames of `values`, with symmetric padding."""
        hop = frame_length // 4
        before = frame_length + self.start % hop
        padding = before, frame_length + -(before + values.size) % hop
        return sliding_window_view(np.pad(values, padding, "symmetric"), frame_length)[::hop]

    def shrink_dct(self, values: np.ndarray) -> np.ndarray:
        """Apply a stationary Wiener filter, whose frequency resolution adapts to the local SNR."""
        mean = values.mean()
        coefficients = compute_dct(values - mean)
        gain = compute_excess_gain(
            coefficients**2 / self.noise(get_dct_frequencies(coefficients)), 1, (7, 31, 127, 511)
        )
        return mean + invert_dct(coefficients * gain, values.size)


def compute_excess_gain(ratio: np.ndarray, degrees_of_freedom: int, widths: Sequence[int]) -> np.ndarray:
    """Return the Wiener gain where the local mean of `ratio` is significantly above 1, and 0 elsewhere.

    Args:
        ratio: The ratio of power to noise power, (bins,).
        degrees_of_freedom: Per bin: 1 for real coefficients, 2 for complex ones.
        widths: The lengths in bins of the moving averages to test, ascending.
    """
    gain, false_alarm_rate = np.zeros(ratio.size), 0.02 / (ratio.size + 20)
    for width in widths:
        # Bins detected at a smaller width are excluded, so that a line does not raise its neighbors.
        is_unassigned, box = gain == 0, np.ones(width)
        count = np.maximum(ndimage.convolve1d(is_unassigned * 1.0, box, mode="constant"), 1)
        mean = ndimage.convolve1d(ratio * is_unassigned, box, mode="constant") / count
        shapes = np.arange(1, width + 1) * degrees_of_freedom / 2
        limit = special.gammainccinv(shapes, false_alarm_rate * np.sqrt(width)) / shapes
        is_detected = is_unassigned & (mean > 1.15 * limit[count.astype(int) - 1])
        gain[is_detected] = 1 - 1 / mean[is_detected]
    return gain
