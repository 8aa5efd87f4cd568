"""One job of a scan, from strain files to a `JobResult`. It runs in a thread or on a cluster worker."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import igwn_segments as segments
import numpy as np
import torch

from denoise import checkpoint
from denoise.mergers.constants import DETECTORS, WHITENED_RATE_HZ
from denoise.mergers.io.catalogue import StrainIndex
from denoise.mergers.search.background import collect_slide_triggers
from denoise.mergers.search.conditioning import WINDOW_SAMPLES
from denoise.mergers.search.injections import run_injections
from denoise.mergers.search.job_result import TRIGGER_FIELDS, JobResult, NoiseSpectrum, TriggerWindow
from denoise.mergers.search.migration import migrate_scan_window
from denoise.mergers.search.searcher import Searcher, build_searcher
from denoise.mergers.search.segment import ConditionedSegment, read_segment
from denoise.runtime.devices import choose_device, use_full_precision

WAVEFORM_COUNT = 10
"""Number of top-ranked triggers of a scan that get a waveform."""
TRIGGER_WINDOW_COUNT = WAVEFORM_COUNT + 4
"""Triggers per chunk whose data is kept. Clustering across adjacent jobs may remove a few."""
MAX_NEGATIVE_TRIGGERS = 32
"""Triggers per chunk that are kept without a positive score: several times as many as can be listed."""
MERGER_OFFSET_SECONDS = 1.55
"""Time from the start of a `TriggerWindow` to its trigger."""
SINGLE_DETECTOR_MAX_SNR, SINGLE_DETECTOR_SNR_RATIO = 5.5, 2.0
"""A trigger is flagged as single-detector if the lower SNR is below this, and lower by this ratio."""
NEAR_GATE_SECONDS = 1.0
"""Maximum time from the edge of a gate to a trigger that is flagged as near it."""


@dataclass(frozen=True)
class SearchConfig:
    """The model, mass prior and device that all jobs of a scan share."""

    model: Path
    sha256: str
    masses: tuple[float, float] | None
    device: str


class SegmentInput(NamedTuple):
    """The input for one interval of merger times."""

    strain_index: StrainIndex
    read_segments: dict[str, segments.segment]
    """GPS interval to read from each detector."""


@dataclass(frozen=True)
class JobConfig:
    """The arguments of one job: its input by GPS interval, and its numbers of slides and injections."""

    search_config: SearchConfig
    inputs: dict[segments.segment, SegmentInput]
    slides: int
    injections: int


@lru_cache(maxsize=1)
def load_searcher(config: SearchConfig) -> Searcher:
    """Load the searcher of `config`, once per process."""
    model = checkpoint.load(config.model)
    migrate_scan_window(model)
    return build_searcher(model.to(choose_device(config.device)), config.masses)


@contextmanager
def _use_one_thread() -> Iterator[None]:
    """Limit torch to one thread, so that the order of sums does not depend on the number of cores."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(thread_count)


@use_full_precision()
@_use_one_thread()
def run_job(config: JobConfig) -> JobResult:
    """Read, condition, gate and search the data of one job."""
    searcher = load_searcher(config.search_config)
    conditioned_segments = [
        read_segment(span, *segment_input) for span, segment_input in config.inputs.items()
    ]
    result = JobResult(
        skipped=sorted({item for conditioned in conditioned_segments for item in conditioned.skipped})
    )
    conditioned_segments = [
        conditioned for conditioned in conditioned_segments if any(conditioned.times.values())
    ]
    if result.skipped or not conditioned_segments:
        return result
    if config.injections:
        result.injections = run_injections(
            searcher, conditioned_segments, config.injections, config.search_config.masses
        )
    for conditioned in conditioned_segments:
        searched = segments.segmentlist(
            span for spans in conditioned.times.values() for span in spans
        ).coalesce()
        result.gates += [
            gate for gate in searcher.gate_glitches(conditioned.streams) if gate.time in searched
        ]
        for stream in conditioned.streams:
            if stream.valid_segments:
                spectrum = stream.get_filter(sum(searched.extent()) / 2)
                result.noise_spectra.append(NoiseSpectrum(stream.detector, spectrum.band, spectrum.asd))
    for detectors in DETECTORS, DETECTORS[:2]:
        if available := [conditioned for conditioned in conditioned_segments if conditioned.times[detectors]]:
            _search_chunk(searcher, available, detectors, config.slides, result)
    return result


def _search_chunk(
    searcher: Searcher,
    conditioned_segments: Sequence[ConditionedSegment],
    detectors: tuple[str, ...],
    slide_count: int,
    result: JobResult,
) -> None:
    blocks = [block for conditioned in conditioned_segments for block in conditioned.build_blocks(detectors)]
    seconds = sum(block.seconds for block in blocks)
    chunk_result = searcher.search(blocks, min(slide_count, searcher.get_max_slide_count(seconds)))
    result.chunks.append(collect_slide_triggers(chunk_result.triggers, chunk_result.thresholds, seconds))
    result.analysed += [
        (start, end, len(detectors)) for item in conditioned_segments for start, end in item.times[detectors]
    ]

    table = chunk_result.triggers[chunk_result.triggers["slide"] == 0].sort_values(
        "score", ascending=False, kind="stable"
    )
    table = table[: (table["score"] > 0).sum() + MAX_NEGATIVE_TRIGGERS]
    for rank, trigger in enumerate(table[list(TRIGGER_FIELDS)].to_dict("records")):
        conditioned = min(
            conditioned_segments,
            key=lambda item: _compute_time_distance(trigger["time"], item.times[detectors]),
        )
        flags = conditioned.get_flags(trigger["time"]) + _compute_trigger_flags(trigger, result)
        result.triggers.append(trigger | {"flags": ";".join(flags)})
        if rank < TRIGGER_WINDOW_COUNT:
            result.trigger_windows.append(
                _extract_trigger_window(conditioned, len(detectors), trigger["time"], trigger["score"])
            )


def _compute_time_distance(time: float, spans: segments.segmentlist) -> float:
    return min(max(start - time, time - end) for start, end in spans)


def _compute_trigger_flags(trigger: dict[str, float], result: JobResult) -> list[str]:
    (lower_snr, _), (higher_snr, name) = sorted((trigger[f"snr_{name}"], name) for name in DETECTORS[:2])
    flags = (
        [f"single_detector_{name}"]
        if lower_snr < min(SINGLE_DETECTOR_MAX_SNR, higher_snr / SINGLE_DETECTOR_SNR_RATIO)
        else []
    )
    gated = {
        gate.detector
        for gate in result.gates
        if abs(gate.time - trigger["time"]) < NEAR_GATE_SECONDS + gate.seconds / 2
    }
    return flags + [f"near_gate_{name}" for name in sorted(gated)]


def _extract_trigger_window(
    conditioned: ConditionedSegment, detector_count: int, time: float, score: float
) -> TriggerWindow:
    first = round((time - MERGER_OFFSET_SECONDS) * WHITENED_RATE_HZ)
    streams = conditioned.streams[:detector_count]
    series = np.stack([stream.extract(first, WINDOW_SAMPLES) for stream in streams])
    asd = np.stack([stream.get_filter(time).asd for stream in streams])
    return TriggerWindow(time, score, first / WHITENED_RATE_HZ, series, asd)
