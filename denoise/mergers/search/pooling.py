"""Combination of the results of all jobs into the result of the scan."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from heapq import nlargest
from importlib.metadata import version
from itertools import takewhile
from operator import attrgetter, itemgetter

import igwn_segments
import numpy as np
import pandas as pd

from denoise.mergers.constants import DETECTORS
from denoise.mergers.dsp.band import Band
from denoise.mergers.search.background import SECONDS_PER_DAY, Background, SlideTriggers, estimate_background
from denoise.mergers.search.chunk import cluster_triggers
from denoise.mergers.search.conditioning import STRAIN_UNIT
from denoise.mergers.search.gating import Gate
from denoise.mergers.search.injections import compute_sensitive_distances
from denoise.mergers.search.job import WAVEFORM_COUNT
from denoise.mergers.search.job_result import TRIGGER_FIELDS, JobResult, TriggerWindow
from denoise.mergers.search.result import COLUMNS, RecoveredWaveform, ScanResult
from denoise.mergers.search.schedule import MAX_STORED_WINDOWS, ScanConfig, StoredJobResults
from denoise.mergers.search.searcher import Searcher
from denoise.mergers.utc import format_utc

MAX_LISTED_RATE_PER_DAY, MIN_LISTED_TRIGGERS = 2000, 10
"""Triggers are listed up to this false-alarm rate, and at least this many regardless of their rate."""
MIN_PLOTTED_TRIGGERS = 200
MAX_SPECTRUM_JOBS = 100
"""Maximum number of jobs whose spectra are kept for the report."""


class _Totals:
    """The parts of the job results that fit in memory for a year of data."""

    def __init__(self, job_results: StoredJobResults) -> None:
        self.analysed = igwn_segments.segmentlist()
        self.detectors = 2
        self.chunks: list[tuple[float, int]] = []
        """Duration in seconds and number of slides of each chunk."""
        self.gates: list[Gate] = []
        self.injections: list[dict[str, float]] = []
        self.event_scores: list[tuple[float, float]] = []
        """The time and score of each trigger with a positive score."""
        self.bands: dict[str, list[Band]] = defaultdict(list)
        self.spectra: dict[str, list[np.ndarray]] = defaultdict(list)
        stride = math.ceil(len(job_results.paths) / MAX_SPECTRUM_JOBS)
        for index, job_result in enumerate(job_results):
            self._add_job(job_result)
            if index % stride == 0:
                for noise in job_result.noise_spectra:
                    self.spectra[noise.detector].append(noise.asd * STRAIN_UNIT)
        self.analysed.coalesce()

    def _add_job(self, job_result: JobResult) -> None:
        for start, end, detectors in job_result.analysed:
            self.analysed.append(igwn_segments.segment(start, end))
            self.detectors = max(self.detectors, detectors)
        self.chunks += [(chunk.seconds, len(chunk.thresholds)) for chunk in job_result.chunks]
        self.gates += job_result.gates
        self.injections += job_result.injections
        self.event_scores += [
            (item["time"], item["score"]) for item in job_result.triggers if item["score"] > 0
        ]
        for noise in job_result.noise_spectra:
            self.bands[noise.detector].append(noise.band)

    @property
    def background_seconds(self) -> float:
        return sum(seconds * slides for seconds, slides in self.chunks)


def combine_job_results(job_results: StoredJobResults, config: ScanConfig) -> ScanResult:
    """Estimate the background from all jobs, rank the triggers against it, and recover the top waveforms."""

    def iterate_chunks() -> Iterator[SlideTriggers]:
        return (chunk for job_result in job_results for chunk in job_result.chunks)

    totals = _Totals(job_results)
    background = estimate_background(
        iterate_chunks, np.array([score for _, score in totals.event_scores]), abs(totals.analysed)
    )
    best, windows = _select_triggers(job_results, min(0, background.get_threshold(MAX_LISTED_RATE_PER_DAY)))
    triggers = _build_trigger_table(best, background)
    injections = _build_injection_table(totals.injections, background) if totals.injections else None
    origin, searcher = math.floor(totals.analysed[0][0]), config.load_searcher()
    first, last = config.time_range
    waveform_times = takewhile(windows.__contains__, triggers["gps_time"][:WAVEFORM_COUNT])
    return ScanResult(
        triggers=triggers,
        confident=int((triggers["score"] >= background.confident_score).sum()),
        recoveries=[_recover_waveform(searcher, windows[time]) for time in waveform_times],
        detectors=list(DETECTORS[: totals.detectors]),
        origin=origin,
        analysed=[tuple(span) for span in totals.analysed],
        background=background.to_table(),
        background_seconds=totals.background_seconds,
        gates=[
            gate._replace(time=gate.time - origin)
            for gate in sorted(totals.gates, key=lambda gate: gate.time)
        ],
        times=best["time"].to_numpy() - origin,
        scores=best["score"].to_numpy(),
        spectra={detector: np.stack(spectra) for detector, spectra in totals.spectra.items()},
        injections=injections,
        sensitivity=None if injections is None else compute_sensitive_distances(injections, background),
        inputs=[item for item in job_results.strain_index.segments if item.start < last and item.end > first],
        skipped=list(job_results.strain_index.skipped),
        settings=_describe_settings(config, totals),
        notes=[
            *map(str, job_results.strain_index.skipped),
            *_describe_bands(totals),
            *_describe_shortfalls(config, totals),
        ],
    )


def _select_triggers(
    job_results: Iterable[JobResult], min_score: float
) -> tuple[pd.DataFrame, dict[float, TriggerWindow]]:
    """Return the clustered triggers from `min_score` up and the best below it, and their windows by
    GPS time."""
    above: list[tuple] = []
    below: list[tuple] = []
    windows: list[TriggerWindow] = []
    columns = ["score", *(name for name in TRIGGER_FIELDS if name != "score"), "flags"]
    for job_result in job_results:
        for trigger in job_result.triggers:
            (above if trigger["score"] >= min_score else below).append(itemgetter(*columns)(trigger))
        below = nlargest(MIN_PLOTTED_TRIGGERS, below, key=itemgetter(0))
        windows = nlargest(MAX_STORED_WINDOWS, windows + job_result.trigger_windows, key=attrgetter("score"))
    table = pd.DataFrame(above + below, columns=columns)
    table = table.astype(dict.fromkeys(TRIGGER_FIELDS, float) | {"flags": str})
    best = table.iloc[cluster_triggers(table["time"].to_numpy(), table["score"].to_numpy())]
    return best.reset_index(drop=True), {window.time: window for window in windows}


def _build_trigger_table(best: pd.DataFrame, background: Background) -> pd.DataFrame:
    rates, is_upper_bound = background.get_rates(best["score"].to_numpy())
    table = best.assign(gps_time=best["time"], false_alarms_per_day=rates, upper_bound=is_upper_bound)
    is_top_ranked = table.index < MIN_LISTED_TRIGGERS
    table = table[(rates <= MAX_LISTED_RATE_PER_DAY) | (table["score"] > 0) | is_top_ranked]
    return table.assign(utc=format_utc(table["gps_time"]))[list(COLUMNS)]


def _build_injection_table(injections: list[dict[str, float]], background: Background) -> pd.DataFrame:
    table = pd.DataFrame(injections).sort_values("gps_time", ignore_index=True)
    rates, is_upper_bound = background.get_rates(table["score"].to_numpy())
    is_found = np.isfinite(table["score"])
    return table.assign(
        false_alarms_per_day=np.where(is_found, rates, np.inf), upper_bound=is_upper_bound & is_found
    )


def _recover_waveform(searcher: Searcher, window: TriggerWindow) -> RecoveredWaveform:
    series = window.series.astype(np.float32)
    signal = searcher.recover_waveforms(series[None], np.array([window.time - window.start]), window.asd)
    return RecoveredWaveform(window.start, series, signal[0])


def _describe_bands(totals: _Totals) -> Iterator[str]:
    for detector, bands in totals.bands.items():
        if filtered := [band for band in bands if band.low or math.isfinite(band.high)]:
            low, high, *_ = filtered[len(filtered) // 2]
            edges = {"above": low, "below": high}
            passband = " and ".join(
                f"{side} {edge:.0f}" for side, edge in edges.items() if 0 < edge < math.inf
            )
            part = "" if len(filtered) == len(bands) else f" in {len(filtered)} of {len(bands)} segments"
            yield f"{detector} has been filtered{part}. It was searched in its passband, {passband} Hz."
        if any(band.whitened for band in bands):
            yield f"{detector} has been whitened, so a typical spectrum was assumed. Prefer raw strain."
        elif not all(band.calibrated for band in bands):
            yield f"{detector} is not in units of strain, so a typical sensitivity was assumed."


def _describe_shortfalls(config: ScanConfig, totals: _Totals) -> Iterator[str]:
    slides = [count for _, count in totals.chunks]
    reason = "time slides are cyclic within each analysis chunk, so more would repeat the same shifts"
    if config.slides is not None and min(slides) < config.slides:
        slide_range = f"{min(slides):,}" + (f" to {max(slides):,}" if max(slides) > min(slides) else "")
        yield f"Only {slide_range} of the {config.slides:,} slides were possible: {reason}."
    days = totals.background_seconds / SECONDS_PER_DAY
    if days < 0.999 * (config.background_days or 0):
        if config.slides is not None:
            reason = "--slides sets the number of slides"
        elif max(slides) < config.load_searcher().get_max_slide_count(max(totals.chunks)[0]):
            reason = "some of the data was found to be invalid"
        yield f"The background has only {days:,.4g} of the {config.background_days:,g} days: {reason}."
    if len(totals.injections) < config.injections:
        yield (
            f"Only {len(totals.injections):,} of the {config.injections:,} mergers were injected: the rest "
            "fell in data that was found to be invalid."
        )


def _describe_settings(config: ScanConfig, totals: _Totals) -> dict[str, str]:
    search_config = config.search_config
    return {
        "denoise": version("denoise"),
        "Model": str(search_config.model),
        "Model's SHA-256": search_config.sha256,
        "Masses": "the model's own"
        if search_config.masses is None
        else "{:g} to {:g} solar masses".format(*search_config.masses),
        "Time slides": f"{max(slides for _, slides in totals.chunks):,}",
        "Injections": f"{len(totals.injections):,}",
        "Device": search_config.device,
    }
