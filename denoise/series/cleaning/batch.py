"""Cleaning files, locally or on a cluster, in tasks whose results do not depend on where they run."""

import gc
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from denoise.errors import DenoiseError
from denoise.registry import load_plugins
from denoise.runtime.cluster import map_on_cluster
from denoise.series.cleaning.applying import OverlapState, RowSlice, get_leading_rows
from denoise.series.cleaning.learning import ModelConfig, get_cleaner
from denoise.series.cleaning.plan import Job
from denoise.series.cleaning.results import ChannelResult, RecordingResult, clean_recording
from denoise.series.cleaning.summary import format_summary
from denoise.series.io.base import Recording
from denoise.series.io.options import ReadOptions
from denoise.series.io.recording import NoiseSample, OpenFile, open_source
from denoise.series.reports.cleaning import write_report

if TYPE_CHECKING:
    from denoise.series.cleaning.cleaner import Cleaner

TRAINING_DAY_COUNT = 3
"""Few enough that each day contributes a segment longer than an orbit."""
DAYS_PER_TASK = 4
"""On a cluster. A task also cleans the preceding day, for the crossfade at midnight."""


@dataclass
class Cleaned:
    """The result of `clean`: the files that it wrote, and its diagnostics."""

    outputs: list[Path] = field(default_factory=list)
    reports: list[Path] = field(default_factory=list)
    summary: str = ""
    channels: list[ChannelResult] = field(default_factory=list)
    """The diagnostics of each channel of each recording."""
    data: Any = None
    """The cleaned copy of data that was given in memory."""


@dataclass(frozen=True)
class CleaningConfig:
    """The configuration that all tasks of one `clean` call share."""

    options: ReadOptions
    model_config: ModelConfig
    noise: NoiseSample | None
    save_model: Path | None
    plugins: Sequence[Path]

    def create_cleaner(self, read: Callable[[int], Recording], indices: Sequence[int]) -> Cleaner:
        """Train on the recordings `read(index)` or load the model, and save it to `save_model` if set."""
        model_config = self.model_config
        if self.noise:
            model_config = replace(model_config, noise=self.noise.select_matching(read(indices[0])))
        cleaner = get_cleaner(model_config, map(read, indices), len(indices))
        if self.save_model:
            cleaner.save(self.save_model)
        return cleaner

    def create_cleaners(self, recordings: Sequence[Recording]) -> list[Cleaner]:
        """Return a cleaner for each recording of one input."""
        if self.save_model and len(recordings) > 1:
            raise DenoiseError(
                f"--save-model names one file, and the input needs {len(recordings)} models: "
                f"{'; '.join(each.name for each in recordings[:3])}. Choose with --columns."
            )
        return [self.create_cleaner(recordings.__getitem__, [part]) for part in range(len(recordings))]


@dataclass(frozen=True)
class Failure:
    """An input file that was not cleaned."""

    path: Path
    error: DenoiseError

    def __post_init__(self) -> None:
        # The traceback's frames would keep the file's data in memory until the last job ends.
        traceback.clear_frames(self.error.__traceback__)


@dataclass(frozen=True)
class Task:
    """A single file, or the days `start` to `stop` of one instrument."""

    config: CleaningConfig
    jobs: list[Job]
    start: int = 0
    stop: int | None = None
    cleaner: Cleaner | DenoiseError | None = None
    """The result of `train_shared_cleaner`, if another task has computed it."""

    def run(self) -> Iterator[Cleaned | Failure]:
        """Yield the result of each job, in order."""
        if len(self.jobs) == 1:
            try:
                yield self._clean_file(self.jobs[0])
            except DenoiseError as error:
                yield Failure(self.jobs[0].source.path, error)
            return
        cleaner = self.cleaner or self.train_shared_cleaner()
        if isinstance(cleaner, DenoiseError):
            yield from (Failure(job.source.path, cleaner) for job in self.jobs[self.start : self.stop])
            return
        overlap = self._recompute_overlap(self.start, cleaner)
        for index in range(len(self.jobs))[self.start : self.stop]:
            result, overlap = self._clean_day(index, cleaner, overlap)
            yield result
            gc.collect()  # figures hold their data in reference cycles, which would accumulate over a month

    def train_shared_cleaner(self) -> Cleaner | DenoiseError:
        """Return the model for all days, or the error that prevents it. One day at a time is in memory."""
        days = list(range(len(self.jobs)))
        try:
            return self._train_on(days)
        except DenoiseError as error:
            readable_days = [index for index in days if self._try_read_day(index) is not None]
            if readable_days in ([], days):
                return error
        try:
            return self._train_on(readable_days)
        except DenoiseError as error:
            return error

    def _train_on(self, days: Sequence[int]) -> Cleaner:
        positions = np.unique(np.linspace(0, len(days) - 1, TRAINING_DAY_COUNT).astype(int))
        return self.config.create_cleaner(self._read_day, [days[position] for position in positions])

    def _clean_file(self, job: Job) -> Cleaned:
        file = open_source(job.source, self.config.options)
        if len(file.recordings) > 1:
            job.get_outputs(len(file.recordings)).check([job.source.path])
        cleaners = self.config.create_cleaners(file.recordings)
        return _write_outputs(job, file, list(map(clean_recording, cleaners, file.recordings, strict=True)))

    def _clean_day(
        self, index: int, cleaner: Cleaner, previous: OverlapState | None
    ) -> tuple[Cleaned | Failure, OverlapState | None]:
        job, overlap = self.jobs[index], None
        try:
            following = self._read_first_rows(index + 1, cleaner)
            file = open_source(job.source, self.config.options)
            recording_result = clean_recording(cleaner, file.recordings[0], previous, following)
            overlap = recording_result.overlap_state
            return _write_outputs(job, file, [recording_result]), overlap
        except DenoiseError as error:
            return Failure(job.source.path, error), overlap

    def _recompute_overlap(self, index: int, cleaner: Cleaner) -> OverlapState | None:
        """Return the overlap state that cleaning day `index - 1` leaves, or None if there is no such day."""
        if index == 0:
            return None
        previous, following = self._read_last_rows(index - 2, cleaner), self._read_first_rows(index, cleaner)
        try:
            return clean_recording(cleaner, self._read_day(index - 1), previous, following).overlap_state
        except DenoiseError:
            return None

    def _read_first_rows(self, index: int, cleaner: Cleaner) -> RowSlice | None:
        day = self._try_read_day(index)
        return None if day is None else get_leading_rows(day, cleaner)

    def _read_last_rows(self, index: int, cleaner: Cleaner) -> OverlapState | None:
        """Return a day's overlap state without the cleaned rows, which affect only the next day's start."""
        if (day := self._try_read_day(index)) is None:
            return None
        row_count = len(get_leading_rows(day, cleaner).times)
        tail = RowSlice(day.timeline.times[-row_count:].copy(), day.values[-row_count:].copy())
        return OverlapState(tail, tail.select_rows(np.zeros(row_count, bool)))

    def _read_day(self, index: int) -> Recording:
        return open_source(self.jobs[index].source, self.config.options).recordings[0]

    def _try_read_day(self, index: int) -> Recording | None:
        """Return None for an index out of range, or for an unreadable day, which its own job reports."""
        try:
            return self._read_day(index) if 0 <= index < len(self.jobs) else None
        except DenoiseError:
            return None


def _write_outputs(job: Job, file: OpenFile, recording_results: Sequence[RecordingResult]) -> Cleaned:
    result, lines = Cleaned([job.output]), []
    with job.get_outputs(len(recording_results)).replace() as staging:
        file.write(
            staging / job.output.name, [recording_result.values for recording_result in recording_results]
        )
        for part, (recording, recording_result) in enumerate(
            zip(file.recordings, recording_results, strict=True)
        ):
            result.reports.append(job.get_report_path(part))
            write_report(staging / job.get_report_path(part).name, recording, recording_result)
            result.channels += recording_result.channels
            lines += format_summary(recording, recording_result)
    lines.append(f"  Wrote {job.output} and {', '.join(map(str, result.reports))}.")
    return replace(result, summary="\n".join(lines))


def clean_groups(
    groups: Sequence[list[Job]],
    config: CleaningConfig,
    scheduler: str | None,
    failures: Iterable[Failure] = (),
) -> Iterator[Cleaned]:
    """Run all jobs, and yield the result of each one that succeeds, in order.

    Args:
        groups: The jobs of a group share a model.
        scheduler: The address of a Dask scheduler, or None to run in this process.
        failures: Input files that were found unreadable before they became jobs.

    Raises:
        DenoiseError: After the last job, if any failed. It lists the files cleaned and the failures.
    """
    failures, summaries = list(failures), []
    for result in _run_tasks([Task(config, jobs) for jobs in groups], scheduler):
        if isinstance(result, Failure):
            failures.append(result)
        else:
            summaries.append(result.summary)
            yield result
    if len(failures) == 1 and not summaries:
        raise failures[0].error
    if failures:
        heading = f"{len(failures)} of {len(failures) + len(summaries)} files were not cleaned."
        lines = [heading, *(f"  {failure.path}: {failure.error}" for failure in failures)]
        raise DenoiseError("\n".join([*lines, "The others were:", *summaries] if summaries else lines))


def _run_tasks(tasks: Sequence[Task], scheduler: str | None) -> Iterator[Cleaned | Failure]:
    if scheduler is None:
        for task in tasks:
            yield from task.run()
        return
    to_train = [task for task in tasks if len(task.jobs) > 1 and not task.config.model_config.model]
    cleaners = map_on_cluster(Task.train_shared_cleaner, to_train, scheduler)
    trained = {task.jobs[0]: cleaner for cleaner, task in zip(cleaners, to_train, strict=True)}
    subtasks = (
        replace(task, start=start, stop=start + DAYS_PER_TASK, cleaner=trained.get(task.jobs[0]))
        for task in tasks
        for start in range(0, len(task.jobs), DAYS_PER_TASK)
    )
    for results in map_on_cluster(_run_on_worker, subtasks, scheduler):
        yield from results


def _run_on_worker(task: Task) -> list[Cleaned | Failure]:
    load_plugins(task.config.plugins)
    return list(task.run())
