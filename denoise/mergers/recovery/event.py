"""The result of `recover`."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from denoise.mergers.recovery import binaries
from denoise.mergers.recovery.analysis import DETECTION_LOG_ODDS, InferenceResult
from denoise.mergers.recovery.reconstruction import DetectorReconstruction
from denoise.mergers.recovery.residual import SIGNIFICANCE_LEVEL, compute_noise_p_value
from denoise.mergers.recovery.segment import TIME_WINDOW_SECONDS
from denoise.mergers.recovery.sky import TIME_STEP_SECONDS

SAMPLE_COUNT = 1000
"""Number of equally weighted posterior samples. They include repeats, as the effective sample size is
smaller."""
WINDOW_POWER_FRACTION = 0.9
"""Minimum fraction of the signal's whitened power inside `Event.window`."""
MIN_PREMERGER_SECONDS, POSTMERGER_FRACTION, EMPTY_WINDOW_SECONDS = 0.2, 0.25, 0.5
"""Extent of `Event.window`: the minimum before the merger; the part after it, as a fraction of the part
before it (up to 1 s); and the half width if no merger is detected."""
MIN_EFFECTIVE_DRAWS = 20
PRIOR_EDGE_FACTOR = 1.1
"""A chirp mass whose interval is within this factor of a prior bound may lie beyond it."""


class Interval(NamedTuple):
    """The 5%, 50% and 95% quantiles of a posterior."""

    lower: float
    median: float
    upper: float

    def __format__(self, spec: str) -> str:
        return f"{self.median:{spec}} ({self.lower:{spec}} to {self.upper:{spec}})".replace("-", "−")


@dataclass(frozen=True)
class Event:
    """The result for the GPS time `at`. `event["H1"]` is that detector's `DetectorReconstruction`.

    If no merger is detected, the properties that would describe it are None.
    """

    at: float
    log_odds: float
    """Log odds of a merger against noise and glitches; −inf if no candidate passed the preselection."""
    reconstructions: dict[str, DetectorReconstruction]
    samples: dict[str, np.ndarray]
    """Equally weighted posterior samples, by parameter. Empty if no merger is detected."""
    effective_draws: float = 0.0
    notes: list[str] = field(default_factory=list)

    def __getitem__(self, detector: str) -> DetectorReconstruction:
        return self.reconstructions[detector]

    @property
    def detectors(self) -> tuple[str, ...]:
        return tuple(self.reconstructions)

    @property
    def detected(self) -> bool:
        return bool(self.samples)

    def compute_interval(self, parameter: str) -> Interval | None:
        """Return the quantiles of `parameter`, a key of `samples`."""
        if not self.detected:
            return None
        return Interval(*np.quantile(self.samples[parameter], [0.05, 0.5, 0.95]).tolist())

    def _compute_median(self, parameter: str) -> float | None:
        return float(np.median(self.samples[parameter])) if self.detected else None

    @property
    def gps_time(self) -> float | None:
        """Median merger time at the first of `detectors`."""
        return self._compute_median(f"time_{self.detectors[0]}")

    @property
    def snr(self) -> float | None:
        """Median network optimal SNR."""
        return self._compute_median("snr")

    @property
    def chirp_mass(self) -> Interval | None:
        """Solar masses in the detector frame."""
        return self.compute_interval("chirp_mass")

    @property
    def mass_ratio(self) -> Interval | None:
        return self.compute_interval("mass_ratio")

    @property
    def effective_spin(self) -> Interval | None:
        return self.compute_interval("effective_spin")

    @property
    def window(self) -> tuple[float, float]:
        """GPS interval that the report plots."""
        if self.gps_time is None:
            return self.at - EMPTY_WINDOW_SECONDS, self.at + EMPTY_WINDOW_SECONDS
        loudest = max(
            (reconstruction.whitened_signal for reconstruction in self.reconstructions.values()),
            key=np.linalg.norm,
        )
        power = np.cumsum(loudest.values**2)
        signal_start = loudest.times[np.searchsorted(power, (1 - WINDOW_POWER_FRACTION) * power[-1])]
        premerger_seconds = max(MIN_PREMERGER_SECONDS, 1.3 * (self.gps_time - signal_start))
        postmerger_seconds = POSTMERGER_FRACTION * min(premerger_seconds, 1)
        return self.gps_time - premerger_seconds, self.gps_time + postmerger_seconds

    def compute_glitch_snr(self, detector: str) -> float:
        """Return the SNR of the glitches that are subtracted from `detector`'s cleaned strain."""
        return float(np.linalg.norm(self[detector].whitened_glitch))

    def compute_residual_p_value(self, detector: str) -> float:
        """Return the p-value of the hypothesis that `detector`'s residual around `window` is
        Gaussian noise."""
        reconstruction, (start, end) = self[detector], self.window
        times = reconstruction.whitened_data.times
        in_window = (times >= start - TIME_WINDOW_SECONDS) & (times < end + TIME_WINDOW_SECONDS)
        return compute_noise_p_value(reconstruction.whitened_residual[in_window], reconstruction.band)

    @property
    def detection_summary(self) -> str:
        """One sentence that states whether a merger is detected, with its time, SNR and chirp mass."""
        detector_names = " and ".join(self.detectors)
        if not self.detected:
            return (
                f"No merger is detected in {detector_names} within {TIME_WINDOW_SECONDS} s "
                f"of GPS {self.at:.3f}."
            )
        digits = 2 if self.samples["chirp_mass"].std() < 0.2 else 1
        return (
            f"A merger is detected in {detector_names} at GPS {self.gps_time:.3f}, "
            f"with SNR {self.snr:.1f} and a "
            f"chirp mass of {self.chirp_mass:.{digits}f} solar masses in the detector frame."
        )

    @property
    def warnings(self) -> list[str]:
        """Messages about glitches, residuals, convergence and data quality."""
        warnings = []
        for name in self.detectors:
            if snr := self.compute_glitch_snr(name):
                warnings.append(f"A glitch of SNR {snr:.0f} is subtracted from {name}'s cleaned strain.")
            if (p_value := self.compute_residual_p_value(name)) < SIGNIFICANCE_LEVEL:
                warnings.append(f"{name}'s residual is louder than Gaussian noise (p = {p_value:.1g}).")
        if not self.detected and self.log_odds > 0:
            warnings.append(
                f"A marginal candidate is not detected (log odds {self.log_odds:.1f}, "
                f"threshold {DETECTION_LOG_ODDS:g}). It remains in the cleaned strain."
            )
        if self.chirp_mass is not None:
            low, high = binaries.CHIRP_MASS_RANGE
            if (
                self.chirp_mass.lower < low * PRIOR_EDGE_FACTOR
                or self.chirp_mass.upper > high / PRIOR_EDGE_FACTOR
            ):
                warnings.append(f"The chirp mass may lie beyond the prior, which spans {low:g} to {high:g}.")
            if self.effective_draws < MIN_EFFECTIVE_DRAWS:
                warnings.append("Sampling did not converge, so the band and the intervals are approximate.")
            if len(self.detectors) == 1:
                warnings.append("With one detector, only the waveform distinguishes a merger from a glitch.")
        return warnings + self.notes

    @property
    def summary(self) -> str:
        """The detection summary and the warnings, as the command prints them."""
        return "\n".join([self.detection_summary, *self.warnings])

    def as_dict(self) -> dict[str, Any]:
        """Return the content of `event.json`."""
        return {
            "detected": self.detected,
            "at": self.at,
            "gps_time": self.gps_time,
            "snr": self.snr,
            **{name: self.compute_interval(name) for name in ("chirp_mass", "mass_ratio", "effective_spin")},
            "log_odds": self.log_odds if np.isfinite(self.log_odds) else None,
            "log_odds_needed": DETECTION_LOG_ODDS,
            "effective_draws": round(self.effective_draws),
            "detectors": {
                name: {
                    "snr": self._compute_median(f"snr_{name}"),
                    "gps_time": self.compute_interval(f"time_{name}"),
                    "delay_ms": self.compute_interval(f"delay_ms_{name}"),
                    "glitch_snr": self.compute_glitch_snr(name),
                    "residual_p_value": self.compute_residual_p_value(name),
                    "band": self[name].band,
                }
                for name in self.detectors
            },
            "priors": binaries.PRIORS,
            "waveform": "IMRPhenomXPHM",
            "notes": self.warnings,
        }


def draw_parameter_samples(inference: InferenceResult, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Draw `SAMPLE_COUNT` equally weighted posterior samples, by column of `posterior.csv`; none without
    a merger."""
    if inference.posterior is None:
        return {}
    draws = rng.permutation(inference.posterior.resample(SAMPLE_COUNT, rng))
    points, extrinsic = inference.posterior.points[draws], inference.posterior.extrinsic
    snr = extrinsic.snr[draws]
    # Dither the times within one step of their grid.
    times = extrinsic.times[draws] + rng.uniform(-TIME_STEP_SECONDS / 2, TIME_STEP_SECONDS / 2, snr.shape)
    mass1, mass2 = binaries.compute_masses(points).T
    samples = {
        "chirp_mass": np.exp(points[:, 0]),
        "mass_ratio": points[:, 1],
        "effective_spin": points[:, 2],
        "mass1": mass1,
        "mass2": mass2,
        "snr": np.linalg.norm(snr, axis=1),
    }
    for row, name in enumerate(inference.segment.detectors):
        samples[f"snr_{name}"] = snr[:, row]
        samples[f"time_{name}"] = inference.segment.start + times[:, row]
        samples[f"delay_ms_{name}"] = 1000 * (times[:, row] - times[:, 0])
    return samples
