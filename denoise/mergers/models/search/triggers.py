"""The search network's triggers and candidates, and the thresholds that define a trigger."""

from typing import NamedTuple

import torch
from torch import Tensor

from denoise.mergers.dsp.matched_filter import compute_sliding_max
from denoise.mergers.models.search.coincidence import NEARBY_BIN_OFFSETS

TRIGGER_LEVEL = 7.0
"""Threshold on half the squared SNR plus the filter's log prior: an SNR of about 5, above Gaussian noise."""
LEVEL_OVER_EVIDENCE = 8.0
"""Amount by which marginalizing over time and distance lowers a level."""
TRIGGER_RADIUS_BINS = 10
"""A trigger's glitch log-odds apply for 0.1 s on either side."""
NO_TRIGGER_LOG_ODDS, MAX_GLITCH_LOG_ODDS = -50.0, 2.0
"""Bounds of the glitch log-odds. At the maximum, a glitch cancels its detector's evidence but hardly
penalizes the others.
"""


class SingleDetectorTriggers(NamedTuple):
    """Each detector's best trigger in a window. Each field has shape (batch, detectors)."""

    level: Tensor
    time: Tensor
    filter: Tensor
    snr: Tensor
    glitch_logit: Tensor
    """Log-odds of a glitch against a merger, at equal priors."""


class FilterSelection(NamedTuple):
    """The filters over which n candidates are marginalized. Fields have shape (n, filters) unless stated."""

    filter: Tensor
    log_prior: Tensor
    time_bin: Tensor
    """Time bin of the window in which each filter peaks."""
    reference: Tensor
    """Index of the detector, H1 or L1, that sets the merger time. Shape (n,)."""


class DetectorState(NamedTuple):
    """The state of each detector at the times of n candidates. Each field has shape (n, detectors)."""

    sensitivity: Tensor
    gain: Tensor
    """See `compute_clipping_gain`."""
    glitch: Tensor
    """See `SearchNetwork.compute_glitch_log_odds`."""


class Candidates(NamedTuple):
    """The best candidate of each window, or of each coincidence in a stream."""

    score: Tensor
    time: Tensor
    """Merger time in seconds from the start of the window, shape (n, detectors)."""
    snr: Tensor
    """(n, detectors)."""
    chirp_mass: Tensor


def compute_ringing_log_odds(level: Tensor) -> Tensor:
    """Return the glitch log-odds of time bins without a trigger, where a high `level` is a glitch's
    ringing."""
    return torch.where(
        compute_sliding_max(level, int(NEARBY_BIN_OFFSETS[-1]), padded=True) > TRIGGER_LEVEL,
        MAX_GLITCH_LOG_ODDS,
        NO_TRIGGER_LOG_ODDS,
    )
