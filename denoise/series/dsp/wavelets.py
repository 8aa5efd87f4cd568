"""The undecimated wavelet transform, as filters on the spectrum of a periodic series."""

from collections.abc import Iterator

import numpy as np
import pywt
from scipy import fft


def generate_detail_responses(wavelet: str, length: int, levels: int) -> Iterator[np.ndarray]:
    """Yield the response of each of `levels` detail filters at the rfft bins of `length` samples.

    The order is fine to coarse. The frame is tight, so the conjugate responses are the synthesis filters.
    """
    bank = pywt.Wavelet(wavelet)
    low, high = (fft.fft(taps, length) / np.sqrt(2) for taps in (bank.dec_lo, bank.dec_hi))
    coarse, bins = np.ones(length // 2 + 1, complex), np.arange(length // 2 + 1)
    for _ in range(levels):
        yield coarse * high[bins]
        coarse, bins = coarse * low[bins], 2 * bins % length
