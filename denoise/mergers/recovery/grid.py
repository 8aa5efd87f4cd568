"""A coarse frequency grid on which waveforms near a reference are smooth, once its phase is divided out.

This is heterodyning, or relative binning (Cornish 2010, arXiv:1007.4820), with cubic splines.
"""

import numpy as np
from scipy import integrate, interpolate

from denoise.mergers.dsp.tapers import compute_taper
from denoise.mergers.physics import waveforms
from denoise.mergers.physics.conversions import SOLAR_MASS_SECONDS, compute_chirp_time
from denoise.mergers.recovery import binaries

NODES_PER_CYCLE = 3.5
"""Nodes per cycle of the fastest residual phase. That of the dominant harmonic is several times slower."""
TIME_TOLERANCE_SECONDS, CHIRP_TIME_TOLERANCE = 0.03, 0.15
"""A waveform's time at a frequency may differ from the reference's by this plus this fraction of the chirp
time."""
RINGDOWN_DURATION, RINGDOWN_FREQUENCY = 100.0, 0.05
"""Duration and maximum frequency of the ringdown, in geometric units of the chirp mass."""
MIN_PREMERGER_SECONDS = 0.25
"""Minimum waveform length, even for a merger at the start of the data."""
TAPER_FRACTION = 0.25
"""Fraction of a harmonic's allowed duration over which it is tapered."""


class HeterodyneGrid:
    """Spline nodes that represent waveforms near a reference binary.

    Args:
        frequencies: The fine grid in Hz, shape (bins,).
        reference: Sampling coordinates of the reference binary.
        premerger_seconds: Time before the merger at which all harmonics are truncated.
        harmonic_lead_seconds: Maximum time by which a higher harmonic may precede the dominant one. A larger
            value needs more nodes.
    """

    def __init__(
        self,
        frequencies: np.ndarray,
        reference: np.ndarray,
        premerger_seconds: float,
        harmonic_lead_seconds: float,
    ) -> None:
        chirp_mass = np.exp(reference[0])
        mass_seconds = chirp_mass * SOLAR_MASS_SECONDS
        duration_ratio = (waveforms.HARMONICS[:, None] / 2) ** (8 / 3)

        def compute_time_resolution(frequency: np.ndarray) -> np.ndarray:
            time = compute_chirp_time(chirp_mass, frequency)
            ringdown_seconds = (
                RINGDOWN_DURATION * mass_seconds * (frequency * mass_seconds < RINGDOWN_FREQUENCY)
            )
            return (
                TIME_TOLERANCE_SECONDS
                + ringdown_seconds
                + np.minimum(3 * time, CHIRP_TIME_TOLERANCE * time + harmonic_lead_seconds)
            )

        cycles = integrate.cumulative_trapezoid(compute_time_resolution(frequencies), frequencies, initial=0)
        steps = np.linspace(0, cycles[-1], max(32, round(cycles[-1] * NODES_PER_CYCLE)))
        self.nodes = np.interp(steps, cycles, frequencies)
        time = compute_chirp_time(chirp_mass, self.nodes)
        used_fraction = np.maximum(
            duration_ratio * time / max(premerger_seconds, MIN_PREMERGER_SECONDS),
            np.abs(duration_ratio - 1) * time / compute_time_resolution(self.nodes) / 1.5,
        )
        self._windows = compute_taper((1 - used_fraction) / TAPER_FRACTION)
        self.carrier, node_carrier = (
            np.exp(1j * np.angle(binaries.generate_face_on(reference[None], grid_frequencies)[0]))
            for grid_frequencies in (frequencies, self.nodes)
        )
        self._factors = (self._windows * node_carrier.conj()).astype(np.complex64)
        spline = interpolate.make_interp_spline(self.nodes, np.eye(len(self.nodes)))
        self._coefficients = spline.c
        self._basis = interpolate.BSpline.design_matrix(frequencies, spline.t, spline.k)

    def generate_harmonics(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return heterodyned waveforms (n, harmonics, 2, nodes) and face-on magnitudes (n, nodes) for
        `points`.

        Aligned-spin points use IMRPhenomXAS, which has only the dominant harmonic.
        """
        face_on = binaries.generate_face_on(points, self.nodes)
        if points.shape[1] == binaries.PRECESSING_DIMENSIONS:
            spectra = binaries.generate_harmonics(points, self.nodes, self._windows > 0)
        else:
            spectra = waveforms.apply_inclination(face_on, binaries.compute_cos_inclination(points))
        spectra *= self._factors[: spectra.shape[1], None]
        return spectra, np.abs(face_on * self._factors[0])

    def interpolate(self, values: np.ndarray) -> np.ndarray:
        """Convert heterodyned `values` (n, nodes) to spectra (n, bins)."""
        return (self._basis @ (self._coefficients @ values.T)).T * self.carrier

    def project_weights(self, weights: np.ndarray) -> np.ndarray:
        """Convert `weights` (n, bins) to weights (n, nodes) that give the same sum over any smooth
        function."""
        return (weights @ self._basis) @ self._coefficients
