"""The HDF5 file of ggwd (Gebhard and Kilbertus): whitened samples with an injection, and of noise alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import h5py
import numpy as np
from scipy import signal

from denoise.errors import DenoiseError
from denoise.mergers.constants import (
    DETECTORS,
    G2NET_RATE_HZ,
    G2NET_SAMPLES,
    WHITENED_RATE_HZ,
    WINDOW_SECONDS,
)
from denoise.mergers.dsp.tapers import TUKEY_ALPHA
from denoise.mergers.io.g2net import validate_strain

GROUPS = ("noise_samples", "injection_samples")
"""Indexed by the label."""
MIN_SECONDS_BEFORE_EVENT = 0.2


@dataclass(frozen=True)
class GgwdSamples:
    """Rows of a ggwd file, read like G2Net's samples: 2 s at 2048 Hz, zero-padded if a row is shorter."""

    path: Path
    """The HDF5 file."""
    detectors: tuple[str, ...]
    rate: int
    first_index: int
    """The column at which the 2 s begin. Negative if a row begins later."""
    filled_fraction: float
    """The fraction of the window's power that lies on data and not on padding."""
    labels: np.ndarray
    rows: np.ndarray
    """Each sample's row index within the group of its label."""
    snr: np.ndarray
    """The network SNR of the injection: 0 for noise, and NaN if the file does not record it."""

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, selection: np.ndarray | slice) -> GgwdSamples:
        return replace(
            self, labels=self.labels[selection], rows=self.rows[selection], snr=self.snr[selection]
        )

    @property
    def ids(self) -> np.ndarray:
        kinds = [group.removesuffix("_samples") for group in GROUPS]
        return np.array([f"{kinds[label]}_{row}" for label, row in zip(self.labels, self.rows, strict=True)])

    def list_paths(self) -> list[str]:
        return [f"{self.path} ({name})" for name in self.ids]

    def read(self, detectors: Sequence[str]) -> np.ndarray:
        """Return the validated, whitened strain as float32 (samples, detectors, 4096)."""
        strain = np.zeros((len(self), len(detectors), round(WINDOW_SECONDS * self.rate)), np.float32)
        begin, stop = max(self.first_index, 0), self.first_index + strain.shape[-1]
        try:
            with h5py.File(self.path, locking=False) as file:
                for label in np.unique(self.labels):
                    indices = np.flatnonzero(self.labels == label)
                    rows, order = np.unique(self.rows[indices], return_inverse=True)
                    for column, name in enumerate(detectors):
                        stored = file[GROUPS[label]][_get_dataset_name(name)][rows, begin:stop][order]
                        strain[
                            indices,
                            column,
                            begin - self.first_index : begin - self.first_index + stored.shape[1],
                        ] = stored
        except OSError as error:
            raise DenoiseError(f"{self.path} is truncated or damaged. Copy or generate it again.") from error
        validate_strain(strain, self.list_paths(), detectors)
        return strain if self.rate == G2NET_RATE_HZ else signal.resample(strain, G2NET_SAMPLES, axis=-1)


def find_ggwd_samples(path: Path, merger_time: float) -> GgwdSamples:
    """Return all samples at `path`, injections first, cropped to put the event at `merger_time` seconds."""
    try:
        with h5py.File(path, locking=False) as file:
            settings = file["static_arguments"].attrs
            rate, before = (
                round(float(settings["target_sampling_rate"])),
                float(settings["seconds_before_event"]),
            )
            # A kind of sample that was not generated has datasets without a shape.
            shapes = [file[group][_get_dataset_name("H1")].shape or (0, 0) for group in GROUPS]
            detectors = tuple(
                name for name in DETECTORS if all(_get_dataset_name(name) in file[g] for g in GROUPS)
            )
            (noises, _), (injections, _) = shapes
            stated = file.get("injection_parameters/injection_snr")
            known = stated is not None and stated.shape == (injections,)
            snr = stated[()] if known else np.full(injections, np.nan)
    except (OSError, KeyError, ValueError) as error:
        raise DenoiseError(
            f"{path} is neither a directory of samples nor a complete HDF5 file of ggwd. "
            "For a long recording of strain, use `denoise scan`."
        ) from error
    columns = max(width for _, width in shapes)
    if not injections + noises:
        raise DenoiseError(f"{path} holds no samples.")
    if rate < WHITENED_RATE_HZ or not MIN_SECONDS_BEFORE_EVENT <= before <= columns / rate:
        raise DenoiseError(
            f"{path} has samples at {rate} Hz that begin {before:g} s before their event. Generate them at "
            f"{WHITENED_RATE_HZ} Hz or more, with the event inside and at least "
            f"{MIN_SECONDS_BEFORE_EVENT} s before it."
        )
    first_index = math.floor((before - merger_time) * rate)
    weights = signal.windows.tukey(round(WINDOW_SECONDS * rate), TUKEY_ALPHA) ** 2
    return GgwdSamples(
        path,
        detectors,
        rate,
        first_index,
        filled_fraction=weights[max(-first_index, 0) : columns - first_index].sum() / weights.sum(),
        labels=np.repeat([1, 0], [injections, noises]),
        rows=np.r_[:injections, :noises],
        snr=np.r_[snr, np.zeros(noises)],
    )


def _get_dataset_name(detector: str) -> str:
    return f"{detector.lower()}_strain"
