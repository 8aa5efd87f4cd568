"""Directories in the layout of Kaggle's G2Net contest: `train/a/b/c/abc….npy` and `training_labels.csv`."""

import io
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd

from denoise.errors import DenoiseError
from denoise.mergers.constants import DETECTORS, G2NET_SAMPLES, get_detector_indices

LABELS_NAME = "training_labels.csv"
SHAPE = (len(DETECTORS), G2NET_SAMPLES)
FILES_PER_BATCH = 16


@dataclass(frozen=True)
class Samples:
    """Sample files, sorted by id. Arrays rather than lists, so that loader processes share the memory."""

    path: Path
    ids: np.ndarray
    subdirectories: np.ndarray
    """Each file's directory, relative to `path`."""

    detectors: ClassVar = DETECTORS
    filled_fraction: ClassVar = 1.0
    """The fraction of the window's power that lies on data and not on padding."""

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, selection: np.ndarray | slice) -> Samples:
        return Samples(self.path, self.ids[selection], self.subdirectories[selection])

    def list_paths(self) -> list[str]:
        locations = zip(self.subdirectories.tolist(), self.ids.tolist(), strict=True)
        return [f"{self.path}/{subdirectory}{name}.npy" for subdirectory, name in locations]

    def read(self, detectors: Sequence[str] = DETECTORS) -> np.ndarray:
        """Return the validated strain as float32 (samples, detectors, 4096)."""
        rows, paths = get_detector_indices(detectors), self.list_paths()
        strain = np.empty((len(self), len(rows), G2NET_SAMPLES), np.float32)
        for start in range(0, len(paths), FILES_PER_BATCH):
            stored = _read_files(paths[start : start + FILES_PER_BATCH])
            for column, row in enumerate(rows):
                strain[start : start + FILES_PER_BATCH, column] = stored[:, row]
        return validate_strain(strain, paths, detectors)


def validate_strain(strain: np.ndarray, names: Sequence[str], detectors: Sequence[str]) -> np.ndarray:
    """Return `strain` (samples, detectors, time). A constant or non-finite row raises `DenoiseError`."""
    spread = strain.max(-1) - strain.min(-1)
    invalid = np.argwhere(~np.isfinite(spread) | (spread == 0))
    if len(invalid):
        sample, row = invalid[0].tolist()
        problem = "is constant" if spread[sample, row] == 0 else "holds NaN or infinity"
        raise DenoiseError(f"{names[sample]}: {detectors[row]} {problem}. Replace or remove the sample.")
    return strain


def find_samples(directory: Path) -> Samples:
    """Return every `.npy` file below `directory`, except hidden ones such as macOS's `._` files."""
    if not directory.is_dir():
        raise DenoiseError(f"{directory} is not a directory. Name the one that Kaggle's archive unpacks to.")
    found: dict[str, str] = {}
    for parent, children, names in os.walk(directory, followlinks=True):
        children[:] = [child for child in children if not child.startswith(".")]
        subdirectory = parent[len(str(directory)) :].lstrip("/") + "/"
        for name in names:
            is_sample = name.endswith(".npy") and not name.startswith(".")
            if is_sample and (other := found.setdefault(name[:-4], subdirectory)) != subdirectory:
                raise DenoiseError(f"{name} is in both {directory}/{other} and {parent}. Remove one.")
    if not found:
        raise DenoiseError(f"{directory} holds no .npy files. Unpack the samples there, as a/b/c/abc….npy.")
    ids = sorted(found)
    return Samples(directory, np.array(ids), np.array([found[name].lstrip("/") for name in ids]))


def find_labelled_samples(root: Path, skip_missing: bool = False) -> tuple[Samples, np.ndarray]:
    """Return the samples that `root/training_labels.csv` lists, and their labels, 0 or 1."""
    if not (root / LABELS_NAME).is_file():
        raise DenoiseError(f"There is no {root / LABELS_NAME}. Name the directory that holds it and train/.")
    labels, samples = read_labels(root / LABELS_NAME), find_samples(root / "train")
    missing = labels.index.difference(samples.ids.tolist())
    if len(missing) and not skip_missing:
        name = missing[0]
        raise DenoiseError(
            f"{root / LABELS_NAME} lists {len(missing)} of its {len(labels)} samples with no file, first "
            f"{root.joinpath('train', *name[:3], name)}.npy. Restore the files or, if you have only part of "
            "the data, pass `data.skip_missing=true`."
        )
    indices = labels.index.get_indexer(samples.ids)
    return samples[indices >= 0], labels.to_numpy()[indices[indices >= 0]]


def read_labels(path: Path) -> pd.Series:
    """Return the targets by id. Ids stay text: `00000e74ad` and `0001234567` are not numbers."""
    try:
        table = pd.read_csv(
            path, sep=r"\s*[,;\t]\s*", engine="python", dtype=str, keep_default_na=False, encoding="utf-8-sig"
        )
    except ValueError as error:
        raise DenoiseError(f"{path} is not a UTF-8 table of id,target: {error}") from error
    table = table.rename(columns=lambda name: name.strip('"').lower())
    if not {"id", "target"} <= set(table.columns) or not isinstance(table.index, pd.RangeIndex):
        raise DenoiseError(f"{path} must have the columns id,target, named in its first line.")
    table = table[["id", "target"]].fillna("").apply(lambda column: column.str.strip('"'))
    table = table[(table != "").any(axis=1)].drop_duplicates()
    targets = pd.to_numeric(table["target"], errors="coerce")
    unlabelled, repeated = table[~targets.isin([0, 1])], table["id"][table["id"].duplicated()]
    if len(unlabelled):
        name, target = unlabelled.iloc[0]
        raise DenoiseError(f"{path}: the target of {name!r} is {target!r}. It must be 0 or 1.")
    if len(repeated):
        raise DenoiseError(f"{path} gives {repeated.iloc[0]!r} two different targets. Keep one.")
    return pd.Series(targets.to_numpy(np.int64), index=pd.Index(table["id"]))


@cache
def _build_kaggle_header() -> bytes:
    buffer = io.BytesIO()
    np.lib.format.write_array_header_1_0(buffer, {"descr": "<f8", "fortran_order": False, "shape": SHAPE})
    return buffer.getvalue()


def _read_files(paths: Sequence[str]) -> np.ndarray:
    """Return float64 (samples, 3, 4096). Files with Kaggle's header skip parsing, which is the main cost."""
    header = _build_kaggle_header()
    contents = np.empty((len(paths), len(header) + 8 * math.prod(SHAPE)), np.uint8)
    strain = contents[:, len(header) :].view("<f8").reshape(-1, *SHAPE)
    for path, content, sample in zip(paths, contents, strain, strict=True):
        try:
            with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (a Path costs as much as the read)
                if file.readinto(content.data) < len(content) or content[: len(header)].tobytes() != header:
                    file.seek(0)
                    sample[:] = _validate_array(np.lib.format.read_array(file), path)
        except OSError as error:
            raise DenoiseError(f"Cannot read {path}: {error.strerror}.") from error
        except (ValueError, EOFError) as error:
            raise DenoiseError(f"{path} is truncated or is not a .npy array. Download it again.") from error
    return strain


def _validate_array(stored: np.ndarray, path: str) -> np.ndarray:
    if stored.shape != SHAPE or stored.dtype.kind != "f":
        raise DenoiseError(
            f"{path} holds {stored.dtype} of shape {stored.shape}. A sample must be floats of shape "
            "(3, 4096): H1, L1 and V1, for 2 s at 2048 Hz."
        )
    return stored
