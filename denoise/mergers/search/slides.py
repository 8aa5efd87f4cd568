"""Time slides that score only the coincidences that can reach a threshold.

The threshold rises with the slide index, so that every part of the false-alarm curve is estimated from a
similar number of triggers. The sum of the two detectors' powers, less the glitch evidence, bounds the score
tightly enough to skip nearly all coincidences. The rest get the network's full score.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from denoise.mergers.models.search.coincidence import NEARBY_BIN_OFFSETS, select_filters
from denoise.mergers.models.search.snr_series import TIME_BIN_RATE_HZ
from denoise.mergers.models.search.triggers import (
    LEVEL_OVER_EVIDENCE,
    TRIGGER_RADIUS_BINS,
    Candidates,
    DetectorState,
    FilterSelection,
)
from denoise.mergers.search.chunk import cluster_triggers
from denoise.mergers.search.chunk_outputs import WINDOW_MERGER_BIN, ChunkOutputs

MIN_SHIFT_BINS = 3 * TIME_BIN_RATE_HZ // 2
"""The length of a filter, so that no slide pairs a merger with itself."""
SHIFT_STEP_BINS = 5
"""52 ms, well above the coincidence window of 20 ms."""
MIN_LEVEL_EXCESS = 9.0
"""A coincidence is scored if its level minus this reaches the threshold. Scores are 9.4 to 15 below the
level."""
VIRGO_LEVEL_MARGIN = 2.0
"""Reduction of `MIN_LEVEL_EXCESS` if V1 can add to the score. The level includes only H1 and L1."""
LOOKUPS_PER_BATCH = 1 << 18
CANDIDATES_PER_BATCH = {"cpu": 48, "cuda": 4096}


class Coincidences(NamedTuple):
    """H1-L1 coincidences to score. Each field has shape (n,)."""

    slide: Tensor
    reference_detector: Tensor
    """Index of the detector with the higher evidence."""
    position: Tensor
    """H1's time bin in the chunk, without margins."""
    level: Tensor
    """Half the sum of both powers, plus the filter's log prior."""

    def take(self, rows: Tensor) -> Coincidences:
        return Coincidences(*(field[rows] for field in self))


def get_max_slide_count(seconds: float) -> int:
    """Return the number of distinct time slides in a chunk of `seconds`."""
    return max(0, (math.floor(seconds * TIME_BIN_RATE_HZ) - 2 * MIN_SHIFT_BINS) // SHIFT_STEP_BINS + 1)


def find_coincidences(outputs: ChunkOutputs, thresholds: np.ndarray) -> Coincidences:
    """Find the best coincidence within 0.1 s, wherever its score can reach `thresholds` (slides + 1,)."""
    bound = MIN_LEVEL_EXCESS - VIRGO_LEVEL_MARGIN * (len(outputs.power) > 2)
    peaks = [_find_peaks(outputs, reference, thresholds.min() + bound) for reference in (0, 1)]
    batches: list[Coincidences] = []
    for threshold in np.unique(thresholds).tolist():
        slides = torch.as_tensor(np.flatnonzero(thresholds == threshold), device=outputs.bin_indices.device)
        for reference, reference_peaks in enumerate(peaks):
            batches += _match_peaks(outputs, reference, reference_peaks, slides, threshold + bound)
    pairs = _select_best_per_bin(
        Coincidences(*map(torch.cat, zip(*batches, strict=True))), len(outputs.bin_indices)
    )
    position, level, slide = (field.cpu().numpy() for field in (pairs.position, pairs.level, pairs.slide))
    # Sort by time, which keeps the reference detector's outputs in the cache.
    best = cluster_triggers(position, level, slide, TRIGGER_RADIUS_BINS + 0.5)
    return pairs.take(
        torch.as_tensor(best[np.argsort(position[best], kind="stable")], device=pairs.slide.device)
    )


def score_coincidences(outputs: ChunkOutputs, pairs: Coincidences) -> tuple[Candidates, np.ndarray]:
    """Return the network's candidates, and the times (n, detectors) in seconds to which theirs are
    relative."""
    network, detectors, device = outputs.network, len(outputs.power), pairs.slide.device
    directions = torch.tensor([0, -1, 1], device=device)[:detectors]
    positions = pairs.position[:, None] + _compute_shift_bins(pairs.slide)[:, None] * directions
    bin_indices = outputs.bin_indices[positions % len(outputs.bin_indices)]
    steering, detector_indices = (
        network.coincidence.compute_steering(),
        torch.arange(detectors, device=device),
    )
    batches = []
    size = CANDIDATES_PER_BATCH["cpu" if device.type == "cpu" else "cuda"]
    for bin_index, reference in zip(
        bin_indices.split(size), pairs.reference_detector.split(size), strict=True
    ):
        power = outputs.power.mT[
            detector_indices[:2, None], bin_index[:, :2, None] + NEARBY_BIN_OFFSETS.to(device)
        ]
        selected, shift = select_filters(power, reference, outputs.log_prior, network.summed_filters)
        selection = FilterSelection(
            outputs.filter_indices[selected],
            outputs.log_prior[selected],
            WINDOW_MERGER_BIN + shift,
            reference,
        )
        asd_index = outputs.asd_indices[bin_index]
        bank_indices = asd_index * detectors + detector_indices
        rows = bank_indices[..., None] * len(outputs.filter_indices) + selected[:, None]
        filters = outputs.filters.flatten(0, 2).index_select(0, rows.flatten()).unflatten(0, rows.shape)
        state = DetectorState(
            outputs.sensitivity[asd_index[:, 0]],
            outputs.gain[detector_indices, bin_index],
            outputs.glitch_log_odds[detector_indices, bin_index],
        )
        batches.append(
            network.score_candidates(
                outputs.extract_spectra(detector_indices, bin_index), filters, selection, state, steering
            )[0]
        )
    starts = outputs.times[bin_indices.cpu().numpy()] - WINDOW_MERGER_BIN / TIME_BIN_RATE_HZ
    return Candidates(*map(torch.cat, zip(*batches, strict=True))), starts


class _Peaks(NamedTuple):
    """One detector's filter outputs above a threshold. Each field has shape (n,)."""

    filter: Tensor
    position: Tensor
    half_power: Tensor
    evidence: Tensor
    """`half_power` minus the part that a glitch explains."""


def _compute_shift_bins(slides: Tensor) -> Tensor:
    return torch.where(slides == 0, 0, MIN_SHIFT_BINS + (slides - 1) * SHIFT_STEP_BINS)


def _find_peaks(outputs: ChunkOutputs, detector: int, min_level: float) -> _Peaks:
    """Find the outputs of `detector` that can be the louder half of a coincidence of `min_level`."""
    power, log_prior = outputs.power[detector], outputs.log_prior
    filter_index, bin_index = (power > (min_level - log_prior)[:, None]).nonzero().T
    positions = torch.full_like(outputs.asd_indices, -1)
    positions[outputs.bin_indices] = torch.arange(len(outputs.bin_indices), device=power.device)
    is_interior = positions[bin_index] >= 0
    filter_index, bin_index = filter_index[is_interior], bin_index[is_interior]
    position = positions[bin_index]
    half_power = power[filter_index, bin_index] / 2
    return _Peaks(
        filter_index,
        position,
        half_power,
        _subtract_glitch_evidence(
            half_power, log_prior[filter_index], outputs.glitch_log_odds[detector, bin_index]
        ),
    )


def _subtract_glitch_evidence(half_power: Tensor, log_prior: Tensor, glitch_log_odds: Tensor) -> Tensor:
    return half_power - functional.softplus(half_power + log_prior - LEVEL_OVER_EVIDENCE + glitch_log_odds)


def _match_peaks(
    outputs: ChunkOutputs, reference: int, peaks: _Peaks, slides: Tensor, min_level: float
) -> Iterator[Coincidences]:
    """Yield the coincidences above `min_level` in which the detector `reference` has the higher evidence."""
    bin_count, partner = len(outputs.bin_indices), 1 - reference
    peak_indices = (2 * peaks.evidence + outputs.log_prior[peaks.filter] > min_level).nonzero()[:, 0]
    # A slide reads L1 at an earlier position than H1.
    shifts = (_compute_shift_bins(slides) * (1 if reference else -1)) % bin_count
    tiled_indices, powers = outputs.bin_indices.repeat(2), outputs.power[partner].flatten()
    for rows in peak_indices.split(max(1, LOOKUPS_PER_BATCH // len(slides))):
        filter_index, position, half_power, evidence = (field[rows] for field in peaks)
        log_prior = outputs.log_prior[filter_index]
        bin_index = tiled_indices.take(position[:, None] + shifts)
        flat_indices = bin_index + (filter_index * outputs.power.shape[-1] - 1)[:, None]
        power = torch.maximum(powers.take(flat_indices), powers[1:].take(flat_indices))
        power.clamp_(min=powers[2:].take(flat_indices))
        row, column = (power > 2 * (min_level - evidence - log_prior)[:, None]).nonzero().T
        partner_half_power = power[row, column] / 2
        partner_evidence = _subtract_glitch_evidence(
            partner_half_power, log_prior[row], outputs.glitch_log_odds[partner, bin_index[row, column]]
        )
        passes = (partner_evidence <= evidence[row]) & (
            evidence[row] + partner_evidence + log_prior[row] > min_level
        )
        h1_position = (position[row] + reference * shifts[column]) % bin_count
        pairs = Coincidences(
            slides[column],
            torch.full_like(row, reference),
            h1_position,
            half_power[row] + partner_half_power + log_prior[row],
        )
        yield _select_best_per_bin(pairs.take(passes), bin_count)


def _select_best_per_bin(pairs: Coincidences, bin_count: int) -> Coincidences:
    keys, group = (pairs.slide * bin_count + pairs.position).unique(return_inverse=True)
    best = pairs.level.new_full(keys.shape, -math.inf).scatter_reduce_(0, group, pairs.level, "amax")
    return pairs.take(pairs.level == best[group])
