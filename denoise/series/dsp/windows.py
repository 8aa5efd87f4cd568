"""Application of a model of fixed-length windows to a series of any length."""

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

HOPS_PER_WINDOW = 4
BATCH_SIZE = 128


def apply_in_windows(
    transform: Callable[[np.ndarray], np.ndarray], values: np.ndarray, window: int, start: int = 0
) -> np.ndarray:
    """Apply `transform` to overlapping windows of `values`, and crossfade the results.

    One extra window lies at each end, so the model sees padding only if the series is shorter than a window.

    Args:
        transform: Maps (count, window) to the same shape.
        values: The series, (samples,).
        window: The window length in samples.
        start: The index of the first sample within its segment, which aligns the windows of chunks.
    """
    padded = np.pad(values, (0, max(0, window - values.size)), "symmetric")
    hop, last = max(1, window // HOPS_PER_WINDOW), padded.size - window
    offsets = np.unique([0, *range(-start % hop, last, hop), last])
    fade = np.sin(np.pi * (np.arange(window) + 0.5) / window) ** 2
    total, weight = np.zeros(padded.size), np.zeros(padded.size)
    for batch in np.split(offsets, range(BATCH_SIZE, offsets.size, BATCH_SIZE)):
        for offset, result in zip(batch, transform(sliding_window_view(padded, window)[batch]), strict=True):
            total[offset : offset + window] += fade * result
            weight[offset : offset + window] += fade
    return (total / weight)[: values.size]


def apply_to_odd_and_even(
    transform: Callable[[np.ndarray, int], np.ndarray], values: np.ndarray, start: int = 0
) -> np.ndarray:
    """Apply `transform(half, start)` to the even and the odd samples of `values`, and merge the results.

    Each output sample is the mean of its own half's estimate and the other half's, linearly interpolated.
    """
    if values.size < 2:
        return transform(values, start // 2)
    merged = np.empty(values.size)
    for parity in (0, 1):
        merged[parity::2] = transform(values[parity::2], (start + parity) // 2)
    return np.convolve(np.pad(merged, 1, "reflect"), [0.25, 0.5, 0.25], "valid")
