"""Paths of the checkpoints that are distributed with the package."""

from pathlib import Path

WEIGHTS_DIRECTORY = Path(__file__).parent.parent / "weights"
PREDICT_CHECKPOINT = WEIGHTS_DIRECTORY / "g2net.ckpt"
SCAN_CHECKPOINT = WEIGHTS_DIRECTORY / "scan.ckpt"
