"""A scan's output directory: its result files, and the job files from which a killed scan resumes."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from denoise.mergers.constants import WHITENED_RATE_HZ
from denoise.mergers.io.catalogue import StrainIndex
from denoise.mergers.reports.scan import write_report
from denoise.mergers.search.conditioning import WINDOW_SAMPLES
from denoise.mergers.search.injections import MATCH_WINDOW_SECONDS
from denoise.mergers.search.result import ScanResult
from denoise.runtime.hdf5 import write_hdf5
from denoise.runtime.locks import lock_temporary_directory
from denoise.runtime.outputs import OutputSet

REPORT_NAME = "report.html"
RESULT_NAMES = ("waveforms.h5", "triggers.csv", "background.csv", "events.hdf")
INJECTION_NAMES = ("injections.csv", "sensitivity.csv")
JOB_DIRECTORY_NAME = ".unfinished-scan"
DECIMALS = dict.fromkeys(["gps_time", "score"], 4) | dict.fromkeys(
    ["snr", "snr_H1", "snr_L1", "chirp_mass", "delay_ms", "mass1", "mass2", "distance_mpc", "error_mpc"], 2
)


def _get_outputs(directory: Path, has_injections: bool = False) -> OutputSet:
    names = RESULT_NAMES + (INJECTION_NAMES if has_injections else ())
    return OutputSet("scan", directory / REPORT_NAME, names, optional_patterns=INJECTION_NAMES)


def check_output_directory(directory: Path, inputs: Iterable[Path], has_injections: bool) -> None:
    """Raise `DenoiseError` if writing to `directory` would replace anything but an earlier scan."""
    _get_outputs(directory, has_injections).check(inputs)


def exclude_previous_outputs(index: StrainIndex, directory: Path) -> StrainIndex:
    """Return `index` without listing an earlier scan's files in `directory` as skipped inputs."""
    return index.forget_skipped(_get_outputs(directory).find_previous_files())


@contextmanager
def open_job_directory(directory: Path | None) -> Iterator[Path]:
    """Yield a directory for the job files, which are deleted if the block raises no exception.

    Args:
        directory: The scan's output directory, where a second scan waits for the first. With None, the
            job files are temporary, and the scan cannot be resumed.
    """
    if directory is None:
        with tempfile.TemporaryDirectory() as temporary:
            yield Path(temporary)
        return
    job_directory = directory / JOB_DIRECTORY_NAME
    with lock_temporary_directory(job_directory):
        yield job_directory
        for path in job_directory.glob("*.job"):
            path.unlink()


def write_scan(directory: Path, result: ScanResult) -> None:
    """Replace the scan in `directory` with `result`: either all of its files, or none."""
    tables = {
        "triggers.csv": result.triggers,
        "background.csv": result.background.drop(columns="upper_bound"),
        **dict(zip(INJECTION_NAMES, (result.injections, result.sensitivity), strict=True)),
    }
    with _get_outputs(directory).replace() as staging:
        for name, table in tables.items():
            if table is not None:
                table.round(DECIMALS).to_csv(staging / name, index=False)
        _write_waveforms(staging / "waveforms.h5", result)
        _write_events(staging / "events.hdf", result.triggers)
        write_report(staging / REPORT_NAME, result)


def _write_events(path: Path, triggers: pd.DataFrame) -> None:
    """Write the triggers with a positive score in the layout of the search challenge MLGWSC-1."""
    events = triggers[triggers["score"] > 0].sort_values("gps_time")
    with write_hdf5(path) as file:
        file.attrs["written_by"] = "denoise scan"
        file["time"], file["stat"] = events["gps_time"], events["score"]
        file["var"] = np.full(len(events), MATCH_WINDOW_SECONDS)


def _write_waveforms(path: Path, result: ScanResult) -> None:
    count = len(result.recoveries)
    with write_hdf5(path) as file:
        file.attrs.update(sample_rate=WHITENED_RATE_HZ, detectors=result.detectors)
        for column in "gps_time", "upper_bound":
            file[column] = result.triggers[column][:count]
        file["start_time"] = [recovery.start for recovery in result.recoveries]
        for name in "data", "signal":
            dataset = file.create_dataset(name, (count, len(result.detectors), WINDOW_SAMPLES), "f4")
            for row, recovery in enumerate(result.recoveries):
                dataset[row, : len(recovery.data)] = getattr(recovery, name)
