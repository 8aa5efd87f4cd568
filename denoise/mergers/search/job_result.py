"""The result of one job, and the file that stores it until the scan completes."""

import json
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from denoise.mergers.dsp.band import Band
from denoise.mergers.io.strain import SkippedFile
from denoise.mergers.search.background import SlideTriggers
from denoise.mergers.search.gating import Gate
from denoise.runtime.files import atomic_path

JOB_FORMAT_VERSION = 2
"""Version of the job file's layout. It is part of the file's name, so jobs of another version are rerun."""
TRIGGER_FIELDS = ("time", "score", "snr", "snr_H1", "snr_L1", "chirp_mass", "delay_ms")


class TriggerWindow(NamedTuple):
    """The gated, whitened `series` (detectors, 2048) from GPS `start`, around the trigger at GPS `time`."""

    time: float
    score: float
    start: float
    series: np.ndarray
    asd: np.ndarray


class NoiseSpectrum(NamedTuple):
    """One detector's passband and ASD, as in `WhiteningFilter`."""

    detector: str
    band: Band
    asd: np.ndarray


@dataclass
class JobResult:
    """The triggers, time slides, injections and diagnostics of one job."""

    analysed: list[tuple[float, float, int]] = field(default_factory=list)
    """Start and end in GPS seconds, and the number of detectors, of each analyzed interval."""
    triggers: list[dict[str, Any]] = field(default_factory=list)
    """Zero-lag triggers, with the keys `TRIGGER_FIELDS` and `flags`."""
    injections: list[dict[str, float]] = field(default_factory=list)
    gates: list[Gate] = field(default_factory=list)
    skipped: list[SkippedFile] = field(default_factory=list)
    """Files that were found to be damaged. If there are any, nothing was searched, and the scan is
    replanned."""
    chunks: list[SlideTriggers] = field(default_factory=list)
    trigger_windows: list[TriggerWindow] = field(default_factory=list)
    noise_spectra: list[NoiseSpectrum] = field(default_factory=list)

    def save(self, path: Path) -> None:
        """Write one NumPy array, followed by JSON that indexes it. A pickle could execute code when
        loaded."""
        arrays, size = [np.empty(0)], 0

        def encode_array(value: np.ndarray | np.generic) -> object:
            nonlocal size
            if isinstance(value, np.generic):
                return value.item()
            arrays.append(value.ravel())
            size += value.size
            return {"array_from": size - value.size, "array_to": size, "shape": value.shape}

        text = json.dumps(vars(self) | {"skipped": list(map(astuple, self.skipped))}, default=encode_array)
        with atomic_path(path) as temporary_path, temporary_path.open("wb") as file:
            np.save(file, np.concatenate(arrays))
            file.write(text.encode())

    @classmethod
    def load(cls, path: Path) -> JobResult:
        """Read a file that `save` wrote."""

        def decode_array(value: dict[str, Any]) -> object:
            if "array_from" in value:
                return values[value["array_from"] : value["array_to"]].reshape(value["shape"]).copy()
            return value

        with path.open("rb") as file:
            values = np.load(file)
            stored = json.load(file, object_hook=decode_array)
        return cls(
            analysed=[tuple(span) for span in stored["analysed"]],
            triggers=stored["triggers"],
            injections=stored["injections"],
            gates=[Gate(*gate) for gate in stored["gates"]],
            skipped=[SkippedFile(*fields) for fields in stored["skipped"]],
            chunks=[SlideTriggers(*chunk) for chunk in stored["chunks"]],
            trigger_windows=[TriggerWindow(*window) for window in stored["trigger_windows"]],
            noise_spectra=[
                NoiseSpectrum(detector, Band(*band), asd) for detector, band, asd in stored["noise_spectra"]
            ],
        )
