"""Execution of a scan's jobs, locally or on a cluster. Results are stored, so that a scan can resume."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from heapq import nlargest
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path

import igwn_segments as segments
import numpy as np

from denoise.errors import DenoiseError
from denoise.mergers.dsp.band import SENSITIVE_BAND_HZ
from denoise.mergers.io.catalogue import StrainIndex
from denoise.mergers.io.strain import CBC_CAT1, DATA
from denoise.mergers.search.background import SECONDS_PER_DAY
from denoise.mergers.search.conditioning import CORRUPTED_EDGE_SECONDS, MIN_SEGMENT_SECONDS
from denoise.mergers.search.job import JobConfig, SearchConfig, SegmentInput, load_searcher, run_job
from denoise.mergers.search.job_result import JOB_FORMAT_VERSION, JobResult
from denoise.mergers.search.plan import Job, compute_slide_count, find_coincident_times, plan_jobs
from denoise.mergers.search.searcher import Searcher
from denoise.mergers.search.segment import compute_read_segment
from denoise.runtime.cache import hash_json
from denoise.runtime.cluster import map_on_cluster
from denoise.runtime.cores import map_on_cores
from denoise.runtime.devices import choose_device
from denoise.runtime.progress import show_progress

DEFAULT_BACKGROUND, WINDOW_MODEL_BACKGROUND = (SECONDS_PER_DAY, 200), (4000, 4)
"""Minimum seconds and slides of the default background. The first suffices to make an event confident. The
second is for models that are evaluated again for each slide."""
MAX_BACKGROUND_SHORTFALL = 0.02
"""If invalid data removes a larger fraction of the requested background, the slide count is chosen again."""
MAX_THREADS = 3
"""Each thread holds one chunk in memory. With more, the process could exceed 2 GB."""
MAX_STORED_WINDOWS = 100
"""A trigger's window is not stored once this many have scored higher, which bounds the disk usage."""
NO_VALID_TIME_MESSAGE = (
    "H1 and L1 have no valid time in common: it is NaN, zero-filled or vetoed, is in segments under "
    f"{MIN_SEGMENT_SECONDS} s, or has no usable band between {SENSITIVE_BAND_HZ[0]:.0f} and "
    f"{SENSITIVE_BAND_HZ[1]:.0f} Hz."
)


@dataclass(frozen=True)
class ScanConfig:
    """The validated options of `scan`."""

    search_config: SearchConfig
    time_range: segments.segment
    """GPS interval to search, which may be infinite."""
    slides: int | None
    background_days: float | None
    injections: int
    scheduler: str | None

    def load_searcher(self) -> Searcher:
        """Load this process's searcher. With a cluster it uses the CPU, as the device may exist only on
        workers."""
        return load_searcher(
            self.search_config if self.scheduler is None else replace(self.search_config, device="cpu")
        )


@dataclass(frozen=True)
class StoredJobResults:
    """The results of all jobs. They stay on disk, and iteration loads one at a time."""

    paths: list[Path]
    strain_index: StrainIndex
    """The input, without the files that were found to be damaged."""

    def __iter__(self) -> Iterator[JobResult]:
        return map(JobResult.load, self.paths)


def run_jobs(strain_index: StrainIndex, config: ScanConfig, job_directory: Path) -> StoredJobResults:
    """Search the strain in `strain_index`. Jobs whose results are in `job_directory` are not run again.

    Raises:
        DenoiseError: If H1 and L1 have no valid time in common.
    """
    slide_count = config.slides
    while True:
        strain_index.require_detectors("H1", "L1")
        recorded = {
            name: strain_index.spans(name, passing=DATA | CBC_CAT1) for name in strain_index.detectors
        }
        jobs = _plan_or_raise(strain_index, recorded, config.time_range)
        if slide_count is None:
            slide_count = _choose_slide_count(config, [job.seconds for job in jobs])
        job_configs = _build_job_configs(jobs, strain_index, recorded, config, slide_count)
        result_paths, damaged, chunk_durations, background = [], set(), [], 0.0
        for path in _run_missing_jobs(job_configs, len(jobs), config, job_directory):
            job_result = JobResult.load(path)
            damaged.update(job_result.skipped)
            chunk_durations += [chunk.seconds for chunk in job_result.chunks]
            background += sum(chunk.seconds * len(chunk.thresholds) for chunk in job_result.chunks)
            if job_result.chunks:
                result_paths.append(path)
            else:
                path.unlink()
        if damaged:
            strain_index = strain_index.exclude_files(sorted(damaged))
            continue
        if not chunk_durations:
            raise DenoiseError(NO_VALID_TIME_MESSAGE)
        is_sufficient = background >= (1 - MAX_BACKGROUND_SHORTFALL) * SECONDS_PER_DAY * (
            config.background_days or 0
        )
        if (
            is_sufficient
            or config.slides is not None
            or _choose_slide_count(config, chunk_durations) <= slide_count
        ):
            return StoredJobResults(result_paths, strain_index)
        slide_count = _choose_slide_count(config, chunk_durations)


def _plan_or_raise(
    strain_index: StrainIndex, recorded: dict[str, segments.segmentlist], time_range: segments.segment
) -> list[Job]:
    usable = {
        name: segments.segmentlist(
            span.contract(CORRUPTED_EDGE_SECONDS) for span in spans if abs(span) >= MIN_SEGMENT_SECONDS
        )
        for name, spans in recorded.items()
    }
    if jobs := plan_jobs(find_coincident_times(usable, time_range)):
        return jobs
    h1, l1 = strain_index.spans("H1"), strain_index.spans("L1")
    coverage = f"H1 (GPS {h1[0][0]:.0f} to {h1[-1][1]:.0f}) and L1 ({l1[0][0]:.0f} to {l1[-1][1]:.0f})"
    skipped = "".join(f" {file}" for file in strain_index.skipped[:3])
    if not h1.intersects(l1):
        raise DenoiseError(f"{coverage} have no time in common.{skipped}")
    if not (h1 & l1).intersects_segment(time_range):
        raise DenoiseError(f"{coverage} have no time in common between --start and --end.{skipped}")
    if min(max(map(abs, spans)) for spans in (h1, l1)) < MIN_SEGMENT_SECONDS:
        raise DenoiseError(
            f"The data is too short: scan needs {MIN_SEGMENT_SECONDS} s to estimate the PSD.{skipped}"
        )
    raise DenoiseError(NO_VALID_TIME_MESSAGE + skipped)


def _choose_slide_count(config: ScanConfig, chunk_durations: Sequence[float]) -> int:
    if config.background_days is None:
        min_seconds, min_slides = (
            DEFAULT_BACKGROUND if config.load_searcher().has_cheap_slides else WINDOW_MODEL_BACKGROUND
        )
        seconds = max(min_seconds, min_slides * sum(chunk_durations))
    else:
        seconds = config.background_days * SECONDS_PER_DAY
    return compute_slide_count(seconds, chunk_durations, config.load_searcher().get_max_slide_count)


def _build_job_configs(
    jobs: Sequence[Job],
    strain_index: StrainIndex,
    recorded: dict[str, segments.segmentlist],
    config: ScanConfig,
    slide_count: int,
) -> Iterator[JobConfig]:
    elapsed = np.cumsum([0, *(job.seconds for job in jobs)])
    injected = np.rint(config.injections * elapsed / elapsed[-1]).astype(int).tolist()
    for job, (before, after) in zip(jobs, pairwise(injected), strict=True):
        read_segments = {
            span: {name: compute_read_segment(span, recorded[name]) for name in job.detectors}
            for span in job.spans
        }
        inputs = {
            span: SegmentInput(
                strain_index.crop(
                    min(start for start, _ in intervals.values()), max(end for _, end in intervals.values())
                ),
                intervals,
            )
            for span, intervals in read_segments.items()
        }
        yield JobConfig(config.search_config, inputs, slide_count, after - before)


def _run_missing_jobs(
    job_configs: Iterable[JobConfig], count: int, config: ScanConfig, job_directory: Path
) -> list[Path]:
    """Run the jobs that have no stored result, and return the result paths of all `count` jobs."""
    paths: list[Path] = []
    pending_paths: list[Path] = []

    def iterate_missing() -> Iterator[JobConfig]:
        for job_config in show_progress(job_configs, "Scanning", count):
            paths.append(job_directory / f"{_compute_job_key(job_config)}.job")
            if not paths[-1].exists():
                pending_paths.append(paths[-1])
                yield job_config

    if config.scheduler is None:
        results = map_on_cores(
            run_job, iterate_missing(), choose_device(config.search_config.device), MAX_THREADS
        )
    else:
        results = map_on_cluster(run_job, iterate_missing(), config.scheduler)
    top_scores: list[float] = []
    for index, job_result in enumerate(results):
        top_scores = nlargest(
            MAX_STORED_WINDOWS, top_scores + [window.score for window in job_result.trigger_windows]
        )
        job_result.trigger_windows = [
            window for window in job_result.trigger_windows if window.score >= top_scores[-1]
        ]
        job_result.save(pending_paths[index])
    return paths


def _compute_job_key(job_config: JobConfig) -> str:
    """Hash everything that a job's result depends on."""
    data = [
        (span, segment_input.read_segments, segment_input.strain_index.compute_fingerprint())
        for span, segment_input in job_config.inputs.items()
    ]
    search_key = job_config.search_config.sha256, job_config.search_config.masses, version("denoise")
    return hash_json([JOB_FORMAT_VERSION, data, search_key, job_config.slides, job_config.injections])
