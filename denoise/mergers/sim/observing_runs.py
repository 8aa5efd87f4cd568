"""Random noise curves like those of past observing runs: mixtures of published ones, with tilts and lines."""

import numpy as np
import torch
from torch import Tensor

from denoise.mergers.constants import G2NET_SAMPLES, WINDOW_SECONDS
from denoise.mergers.sim.detectors import NOISE_SEGMENT_SAMPLES, get_design_asd

LIGO_CURVES = (
    "aLIGOEarlyHighSensitivityP1200087",
    "aLIGOMidLowSensitivityP1200087",
    "aLIGOMidHighSensitivityP1200087",
    "aLIGOO3LowT1800545",
    "aLIGO140MpcT1800545",
    "aLIGO175MpcT1800545",
)
VIRGO_CURVES = ("AdVEarlyHighSensitivityP1200087", "AdVO3LowT1800545", "AdVLateHighSensitivityP1200087")
FREQUENCIES = np.arange(G2NET_SAMPLES // 2 + 1) / WINDOW_SECONDS


def draw_asd(rng: np.random.Generator) -> Tensor:
    """Draw ASDs of H1, L1 and V1 in 1/√Hz, shape (3, 2049), in steps of 0.5 Hz."""
    ligo, virgo = (
        rng.dirichlet(np.full(len(names), 0.3)) @ np.stack([_compute_log_asd(name) for name in names])
        for names in (LIGO_CURVES, VIRGO_CURVES)
    )
    # Virgo has had from a fifth to two thirds of LIGO's range.
    is_sensitive = (FREQUENCIES > 50) & (FREQUENCIES < 200)
    virgo += (ligo - virgo)[is_sensitive].mean() + rng.uniform(0.4, 1.6)
    curves = np.stack([ligo, ligo, virgo])
    knots = np.log([20, 35, 70, 150, 500])
    for curve in curves:
        log_offsets = rng.normal([0.4, 0.15, 0, 0, 0], [0.5, 0.3, 0.12, 0.12, 0.2]) + rng.normal(0, 0.2)
        curve += np.interp(np.log(FREQUENCIES.clip(1)), knots, log_offsets)
        for line_frequency in (60, *rng.uniform(20, 400, 4)):
            curve += rng.uniform(0, 3) * np.exp(-((FREQUENCIES - line_frequency) ** 2))
    return torch.from_numpy(np.exp(curves)).float()


def _compute_log_asd(name: str) -> np.ndarray:
    asd = get_design_asd(name)[:: NOISE_SEGMENT_SAMPLES // G2NET_SAMPLES].double().numpy()
    return np.log(np.where(asd > 0, asd, asd.max()))
