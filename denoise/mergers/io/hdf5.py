"""Reading the channels of an HDF5 file in the layouts of GWOSC, GWpy, PyCBC and MLGWSC-1."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from denoise.mergers.io.channels import BLOCK_SIZE, Channel, DecodedSamples, decompress_to_file

MAGIC = b"\x89HDF"
TIME_ATTRIBUTES = (("Xstart", "Xspacing"), ("x0", "dx"), ("start_time", "delta_t"))
"""The start and the spacing, as GWOSC, GWpy and PyCBC name them."""
GWOSC_STRAIN = "strain/Strain"
GWOSC_MASKS = {"quality/simple/DQmask": "DQShortnames", "quality/injections/Injmask": "InjShortnames"}
"""Each mask, and the dataset beside it that names its bits."""


@dataclass(frozen=True)
class _DatasetSamples:
    path: Path
    name: str

    def __getitem__(self, span: slice) -> np.ndarray:
        with _open_file(self.path) as file:
            return file[self.name][span]


def read_hdf5_channels(path: Path) -> list[Channel]:
    """Return the time series and masks in an HDF5 file, without reading their samples."""

    def describe(dataset: h5py.Dataset) -> list[Channel]:
        name = dataset.name.lstrip("/")
        samples = (
            _DatasetSamples(path, name)
            if plain == path
            else DecodedSamples(path, name, partial(_read_blocks, name))
        )
        return _describe_dataset(dataset, samples)

    with decompress_to_file(path) as plain, _open_file(plain) as file:
        if GWOSC_STRAIN not in file:
            return [channel for dataset in _find_series(file) for channel in describe(dataset)]
        (strain,) = describe(file[GWOSC_STRAIN])
        detector = _parse_text(file["meta/Detector"][()]) if "meta/Detector" in file else None
        masks = [mask for name in GWOSC_MASKS if name in file for mask in describe(file[name])]
    if strain.start is not None:
        masks = [replace(mask, start=mask.start or strain.start // 1, spacing=1.0) for mask in masks]
    return [replace(channel, detector=detector) for channel in (strain, *masks)]


def _open_file(path: Path) -> h5py.File:
    # The shared file systems of clusters often do not support locks.
    return h5py.File(path, locking=False)


def _find_series(group: h5py.Group) -> Iterator[h5py.Dataset]:
    for item in group.values():
        if isinstance(item, h5py.Group):
            yield from _find_series(item)
        elif isinstance(item, h5py.Dataset) and item.ndim == 1:
            yield item


def _describe_dataset(dataset: h5py.Dataset, samples: Any) -> list[Channel]:
    attributes = dataset.attrs
    name = dataset.name.lstrip("/")
    # GWpy keeps the channel's name even where the dataset is given another.
    label = _parse_text(attributes.get("channel", attributes.get("name", "")))
    # GWpy stores the bit names of a StateVector in an attribute.
    bit_names = (
        dataset.parent.get(GWOSC_MASKS[name], ()) if name in GWOSC_MASKS else attributes.get("bits", ())
    )
    bits = {_parse_text(each).strip(): position for position, each in enumerate(np.ravel(bit_names))}
    channel = Channel(name, None, None, samples, len(dataset), dataset.dtype, bits=bits)
    if label[2:3] == ":":
        channel = replace(channel, detector=label[:2])
    if _parse_text(attributes.get("xunit", "s")) != "s":
        return []
    for start, spacing in TIME_ATTRIBUTES:
        if start in attributes and spacing in attributes:
            return [
                replace(
                    channel,
                    start=_parse_number(attributes[start]),
                    spacing=_parse_number(attributes[spacing]),
                )
            ]
    return [channel]


def _read_blocks(name: str, path: Path) -> Iterator[np.ndarray]:
    with decompress_to_file(path) as plain, _open_file(plain) as file:
        dataset = file[name]
        for start in range(0, len(dataset), BLOCK_SIZE):
            yield dataset[start : start + BLOCK_SIZE]


def _parse_number(value: Any) -> float:
    return float(np.ravel(value)[0])


def _parse_text(value: Any) -> str:
    first = np.ravel(value)[0]
    return first.decode(errors="backslashreplace") if isinstance(first, bytes) else str(first)
