"""The search for mergers in real strain."""

import hashlib
import math
from pathlib import Path
from typing import Any

import igwn_segments as segments

from denoise.errors import DenoiseError
from denoise.mergers import shipped
from denoise.mergers.io.catalogue import find_strain
from denoise.mergers.search.job import SearchConfig
from denoise.mergers.search.outputs import (
    check_output_directory,
    exclude_previous_outputs,
    open_job_directory,
    write_scan,
)
from denoise.mergers.search.pooling import combine_job_results
from denoise.mergers.search.result import ScanResult
from denoise.mergers.search.schedule import ScanConfig, run_jobs
from denoise.runtime.devices import use_full_precision


def scan(
    *strains: Any,
    output: str | Path | None = None,
    start: float | None = None,
    end: float | None = None,
    background: float | None = None,
    slides: int | None = None,
    masses: str | tuple[float, float] | None = None,
    inject: int = 0,
    model: str | Path | None = None,
    device: str = "auto",
    scheduler: str | None = None,
) -> ScanResult:
    """Find mergers in the strain of H1, L1 and optionally V1.

    Args:
        strains: Files, directories and patterns, in any order; PyCBC or GWpy time series; or dictionaries of
            them. Series that do not name their detector are taken as H1, L1 and V1, in that order.
        output: Output directory. An interrupted scan resumes from the job results that it stored there.
        start, end: GPS range of the merger times to search. Data outside it is still used for the PSD.
        background: Days of time slides for the false-alarm rates. By default 200 slides, or a day if more.
        slides: The number of time slides, instead of `background`.
        masses: Bounds on the detector-frame component masses, as `"7:50"` or `(7, 50)` solar masses.
        inject: Number of simulated mergers to add to copies of the data, to measure the sensitive distance.
        model: A checkpoint that was trained for real strain; by default the shipped one.
        device: Where the model runs: `auto`, `cpu`, `cuda` or `cuda:N`.
        scheduler: Address of a Dask scheduler, whose workers can read the same files.

    Returns:
        The triggers with their false-alarm rates, the background, and any sensitivity estimate.

    Raises:
        DenoiseError: If an option is invalid, or H1 and L1 have no valid time in common.
    """
    for name, value in ("slides", slides), ("background", background), ("inject", inject):
        if value is not None and not 0 <= value < math.inf:
            raise DenoiseError(f"--{name} must be a finite number and cannot be negative, but is {value}.")
    first, last = -math.inf if start is None else float(start), math.inf if end is None else float(end)
    if not first < last:
        raise DenoiseError(f"--start ({start}) must be a GPS time before --end ({end}).")
    search_config = _build_search_config(Path(model or shipped.SCAN_CHECKPOINT), masses, device)
    config = ScanConfig(search_config, segments.segment(first, last), slides, background, inject, scheduler)
    # Validate the model and the device before reading any data.
    config.load_searcher()
    strain_index = find_strain(*strains)
    output_directory = None if output is None else Path(output)
    if output_directory is not None:
        strain_index = exclude_previous_outputs(strain_index, output_directory)
        check_output_directory(output_directory, strain_index.files, bool(inject))
    with open_job_directory(output_directory) as job_directory, use_full_precision():
        result = combine_job_results(run_jobs(strain_index, config, job_directory), config)
        if output_directory is not None:
            # Check again, since a scan can take days.
            check_output_directory(output_directory, strain_index.files, bool(inject))
            write_scan(output_directory, result)
    return result


def _build_search_config(model: Path, masses: str | tuple[float, float] | None, device: str) -> SearchConfig:
    # `checkpoint.load` reports a missing file.
    sha256 = hashlib.sha256(model.read_bytes()).hexdigest() if model.is_file() else ""
    return SearchConfig(
        model.absolute(), sha256, None if masses is None else _parse_mass_range(masses), device
    )


def _parse_mass_range(masses: str | tuple[float, float]) -> tuple[float, float]:
    message = f"--masses takes LOW:HIGH in solar masses, such as 7:50, and not {masses!r}."
    try:
        low, high = map(float, masses.split(":") if isinstance(masses, str) else masses)
    except (TypeError, ValueError) as error:
        raise DenoiseError(message) from error
    if not 0 < low < high < math.inf:
        raise DenoiseError(message)
    return low, high
