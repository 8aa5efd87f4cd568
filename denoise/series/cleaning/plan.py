"""Grouping the input files by model and assigning their output paths, before any cleaning starts."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from denoise.errors import DenoiseError
from denoise.runtime.outputs import OutputSet
from denoise.series.io.formats.registry import FORMATS, GRACE, detect_format
from denoise.series.io.sources import Source

KNOWN_SUFFIXES = {suffix for each in FORMATS for suffix in each.suffixes}


@dataclass(frozen=True)
class Job:
    """One input file and its output path."""

    source: Source
    output: Path
    is_named_by_user: bool = False
    """Whether the user gave `output` itself, and not its directory."""

    def get_report_path(self, part: int = 0) -> Path:
        """Return the path of the report on the file's recording with the index `part`."""
        # In IU.ANMO.BHZ, the text after the last dot is a channel code, which distinguishes the file.
        suffix = self.output.suffix
        is_suffix = suffix.lower() in KNOWN_SUFFIXES or (suffix[1:].isalpha() and suffix.islower())
        stem = self.output.stem if is_suffix else self.output.name
        return self.output.with_name(f"{stem}.part{part + 1}.html" if part else f"{stem}.html")

    def get_outputs(self, recording_count: int = 1) -> OutputSet:
        """Return the output file and the reports, one per recording, as a set that is replaced together."""
        return OutputSet(
            "cleaning",
            self.get_report_path(),
            [self.output.name, *(self.get_report_path(part).name for part in range(1, recording_count))],
            optional_patterns=["*.part[0-9]*.html"],
            named_by_user=[self.output.name] if self.is_named_by_user else [],
            backs_up_legacy_result=False,  # the file beside a report may be the user's original
        )


def plan_jobs(sources: Sequence[Source], output: Path) -> list[list[Job]]:
    """Return groups of jobs that share a model: a GRACE instrument's days in order, or any other file alone.

    Args:
        output: A directory, or the output file of a single source.
    """
    if output.is_dir() or not output.suffix:
        jobs = [Job(source, output / _get_output_name(source)) for source in sources]
    elif len(sources) > 1:
        raise DenoiseError(
            f"{output} is one file, and the input holds {len(sources)} recordings, starting with "
            f"{sources[0].name} and {sources[1].name}. Give -o a directory, or choose one with --satellite."
        )
    else:
        own_suffix = _get_output_name(sources[0]).suffix.lower()
        allowed = list(dict.fromkeys([*detect_format(sources[0]).suffixes, *filter(None, [own_suffix])]))
        if output.suffix.lower() not in allowed:
            raise DenoiseError(
                f"Cannot write {sources[0].name} as {output}: the output has the input's format. End the "
                f"name in {', '.join(allowed)}, or give an existing directory."
            )
        jobs = [Job(sources[0], output, is_named_by_user=True)]

    groups: dict[object, list[Job]] = {}
    for job in sorted(jobs, key=lambda job: job.source.start):
        groups.setdefault(job.source.instrument or job, []).append(job)
    return list(groups.values())


def check_output_ownership(jobs: Sequence[Job]) -> None:
    """Raise `DenoiseError` if a job would replace a file that is neither named nor written by denoise."""
    for job in jobs:
        job.get_outputs().check()


def _get_output_name(source: Source) -> Path:
    name = Path(source.unpacked_name)
    try:
        return name.with_suffix(".csv") if detect_format(source) is GRACE else name
    except DenoiseError:
        return name  # the job reports the unreadable file, and the other jobs still run
