"""Extension of a series to a longer period, for transforms that assume periodic input."""

import numpy as np
from scipy import fft, special

from denoise.series.dsp.spectra import compute_periodogram, smooth_spectrum


def extend_by_reflection(values: np.ndarray, length: int) -> np.ndarray:
    """Return `values` extended to `length` samples by a crossfade between the reflections of both ends."""
    extension_length = length - values.size
    padded = np.pad(values, extension_length, "symmetric")
    fade = special.expit(np.linspace(-15, 15, extension_length))
    return np.concatenate(
        [values, padded[-extension_length:] * (1 - fade) + padded[:extension_length] * fade]
    )


def extend_smoothly(values: np.ndarray, length: int, density: np.ndarray) -> np.ndarray:
    """Extend `values` by reflection, with the corrections at both ends that minimize the whitened energy.

    Reflection makes the derivative discontinuous. In steeply red noise, as from a seismometer, that would
    exceed the noise at high frequencies and be kept as a transient.

    Args:
        values: The series, (samples,).
        length: The period in samples.
        density: The noise PSD at the rfft bins of `length` samples.

    Returns:
        One period, (length,), which starts with `values`.
    """
    extended, extension_length = extend_by_reflection(values, length), length - values.size
    weights = np.maximum(smooth_spectrum(compute_periodogram(values, length), 0.2, 2), density) ** -0.5
    weights[0] = 0
    scaled_time = (
        np.arange(1, extension_length + 1)
        / np.geomspace(1, extension_length / 5, int(np.log2(extension_length)))[:, None]
    )
    basis = (
        np.concatenate([np.exp(-scaled_time), scaled_time * np.exp(-scaled_time)])
        * np.cos(np.linspace(0, np.pi / 2, extension_length)) ** 2
    )
    basis = np.concatenate([basis, basis[:, ::-1]])
    design = (fft.rfft(basis, length) * weights).view(float)
    target = (fft.rfft(np.roll(extended, extension_length)) * weights).view(float)
    scale = np.linalg.norm(design, axis=1)
    gram = design @ design.T / np.outer(scale, scale) + 1e-9 * np.eye(len(basis))
    extended[values.size :] -= np.linalg.solve(gram, design @ target / scale) / scale @ basis
    return extended
