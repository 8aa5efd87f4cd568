"""FFT resampling."""

import numpy as np
from scipy import fft


def resample_spectrum(samples: np.ndarray, rate: int, new_rate: int, response: np.ndarray) -> np.ndarray:
    """Filter a series and return its real FFT at another sample rate.

    Args:
        samples: Series of shape (samples,). It is zero-padded to the duration that `response` implies, and
            treated as periodic.
        rate: Sample rate of `samples` in Hz.
        new_rate: Sample rate of the result in Hz.
        response: Frequency response on the output's bins, shape (duration × new_rate / 2 + 1,) for a whole
            number of seconds. It holds any anti-aliasing filter, high-pass or delay.

    Returns:
        Complex spectrum in the shape of `response`, whose `irfft` is the resampled series. Bins at and above
        the input's Nyquist frequency are zero.
    """
    padded_length = 2 * (len(response) - 1) * rate // new_rate
    common = slice(min(len(response), padded_length // 2))
    spectrum = np.zeros(len(response), complex)
    spectrum[common] = fft.rfft(samples, padded_length)[common] * (new_rate / rate) * response[common]
    return spectrum
