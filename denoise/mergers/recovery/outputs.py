"""The output files of a recovered event."""

import json
import shutil
import wave
from collections.abc import Iterable
from pathlib import Path

import h5py
import numpy as np
from scipy import signal

from denoise.mergers.io.catalogue import StrainIndex
from denoise.mergers.recovery.event import Event
from denoise.mergers.recovery.segment import SAMPLE_RATE_HZ
from denoise.mergers.reports.recover import write_report
from denoise.runtime.files import write_text
from denoise.runtime.hdf5 import write_hdf5
from denoise.runtime.outputs import OutputSet

SUMMARY_NAME, STRAIN_NAME = "event.json", "event.h5"
POSTERIOR_NAME, REPORT_NAME = "posterior.csv", "report.html"
PYCBC_NAME = "event.hdf"
"""A second name for event.h5, since PyCBC opens no file whose name ends in .h5."""
AUDIO_SERIES = {"data.wav": "whitened_data", "signal.wav": "whitened_signal"}
AUDIO_RATE_HZ = 8 * SAMPLE_RATE_HZ
"""Audio players reject rates as low as the data's."""
AUDIO_PEAK_COUNTS = 30000
"""Just below the full scale of 16 bits."""


def _get_outputs(directory: Path) -> OutputSet:
    names = (SUMMARY_NAME, STRAIN_NAME, PYCBC_NAME, POSTERIOR_NAME, *AUDIO_SERIES)
    return OutputSet("recovery", directory / REPORT_NAME, names, optional_patterns=[POSTERIOR_NAME])


def exclude_previous_outputs(index: StrainIndex, directory: Path) -> StrainIndex:
    """Return `index` without listing an earlier recovery's files in `directory` as skipped inputs."""
    return index.forget_skipped(_get_outputs(directory).find_previous_files())


def check_output_directory(directory: Path, inputs: Iterable[Path]) -> None:
    """Raise `DenoiseError` if writing to `directory` would replace anything but an earlier recovery."""
    _get_outputs(directory).check(inputs)


def write_event(event: Event, directory: Path) -> None:
    """Replace the recovery in `directory` with `event`: either all of its files, or none."""
    summary = event.as_dict() | {"generator": "denoise recover"}
    with _get_outputs(directory).replace() as staging:
        write_text(staging / SUMMARY_NAME, json.dumps(summary, indent=2, allow_nan=False) + "\n")
        _write_strain(event, staging)
        _write_audio(event, staging)
        if event.detected:
            table, header = np.column_stack(list(event.samples.values())), ",".join(event.samples)
            np.savetxt(staging / POSTERIOR_NAME, table, "%.6f", ",", header=header, comments="")
        write_report(event, staging / REPORT_NAME)


def _write_strain(event: Event, directory: Path) -> None:
    with write_hdf5(directory / STRAIN_NAME) as file:
        for detector, curves in event.reconstructions.items():
            group = file.create_group(detector)
            for name, series in curves.series.items():
                is_sparse = name in ("signal", "glitch")
                dataset = group.create_dataset(
                    name, data=series.values, compression="gzip" if is_sparse else None
                )
                dataset.attrs.update(start_time=series.start_time, delta_t=series.delta_t)
                _add_gwpy_channel(dataset, x0=series.start_time, dx=series.delta_t, xunit="s")
            group["asd"], epoch = curves.asd, curves.whitened_data.start_time
            group["asd"].attrs.update(delta_f=curves.delta_f, epoch=epoch, band=curves.band)
            _add_gwpy_channel(group["asd"], x0=0.0, dx=curves.delta_f, xunit="Hz", epoch=epoch)
    # Not HDF5's external links, which GWpy cannot follow, as it gives h5py an open stream.
    try:
        (directory / PYCBC_NAME).hardlink_to(directory / STRAIN_NAME)
    except OSError:  # a file system without hard links
        shutil.copyfile(directory / STRAIN_NAME, directory / PYCBC_NAME)


def _add_gwpy_channel(dataset: h5py.Dataset, **attributes: float | str) -> None:
    """Add a virtual dataset such as `H1:CLEANED` that shares the samples of `H1/cleaned`.

    One dataset cannot serve both libraries: GWpy rejects the attributes that PyCBC requires.
    """
    name = dataset.name.strip("/").replace("/", ":").upper()
    layout = h5py.VirtualLayout(dataset.shape, dataset.dtype)
    layout[:] = h5py.VirtualSource(".", dataset.name, dataset.shape, dataset.dtype)
    dataset.file.create_virtual_dataset(name, layout).attrs.update(name=name, channel=name, **attributes)


def _write_audio(event: Event, directory: Path) -> None:
    """Write one channel per detector, over their common time span. Each file is scaled to its own peak."""
    for file_name, series_name in AUDIO_SERIES.items():
        series = [curves.series[series_name] for curves in event.reconstructions.values()]
        start = max(each.start_time for each in series)
        channels = [each.values[round((start - each.start_time) * SAMPLE_RATE_HZ) :] for each in series]
        audio = np.column_stack([channel[: min(map(len, channels))] for channel in channels])
        audio = signal.resample_poly(
            audio * signal.windows.tukey(len(audio), 0.02)[:, None], AUDIO_RATE_HZ // SAMPLE_RATE_HZ, 1
        )
        counts = (audio * (AUDIO_PEAK_COUNTS / (np.abs(audio).max() or 1))).astype("<i2")
        with (directory / file_name).open("wb") as stream, wave.open(stream, "wb") as file:
            file.setparams((len(channels), 2, AUDIO_RATE_HZ, len(audio), "NONE", ""))
            file.writeframes(counts.tobytes())
