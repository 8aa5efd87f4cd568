"""The chirp paper's Noise2Clean curriculum, and the callback that advances it."""

import math
from dataclasses import dataclass
from typing import Any

from lightning import Callback, LightningModule, Trainer


@dataclass
class Curriculum:
    """Lowers the SNR at each plateau of the validation RMSE, and ends when filtering fails."""

    loudness: float = 1.0
    """Factor on the population's SNR."""
    factor: float = 0.8
    """Factor on `loudness` at each plateau."""
    patience: int = 2
    """Epochs without progress that make a plateau, as in `ReduceLROnPlateau`."""
    min_progress: float = 0.03
    """Relative decrease of the RMSE that counts as progress."""
    min_overlap: float = 0.7
    """Filtering fails when the median overlap of filtered and clean images is below this at a plateau."""
    level: int = 0
    best_rmse: float = math.inf
    stalled: int = 0
    failed: bool = False

    def update(self, rmse: float, median_overlap: float) -> None:
        if rmse < self.best_rmse * (1 - self.min_progress):
            self.best_rmse, self.stalled = rmse, 0
            return
        self.stalled += 1
        if self.stalled < self.patience:
            return
        if median_overlap < self.min_overlap:
            self.failed = True
        else:
            self.level += 1
            self.loudness *= self.factor
            self.best_rmse, self.stalled = math.inf, 0

    def get_selection_key(self, median_overlap: float) -> list[float]:
        """Return a key by which weights that still filter at a lower SNR beat any from a higher one."""
        return [1, self.level] if median_overlap >= self.min_overlap else [0, -self.level]


class AdvanceCurriculum(Callback):
    """Updates a `NoisyCleanPairs`' curriculum with each epoch's last validation, and logs `train/snr`."""

    def __init__(self, data: Any) -> None:
        self.data = data
        self._validation: list[float] = []

    def on_train_start(self, trainer: Trainer, model: LightningModule) -> None:
        trainer.should_stop |= self.data.curriculum.failed

    def on_validation_end(self, trainer: Trainer, model: LightningModule) -> None:
        if trainer.state.fn == "fit" and not trainer.sanity_checking:
            self._validation = [
                float(trainer.callback_metrics[f"val/{key}"]) for key in ("rmse", "median_overlap")
            ]

    def on_train_epoch_start(self, trainer: Trainer, model: LightningModule) -> None:
        self._validation = []
        model.log(
            "train/snr",
            float(self.data.source.population.median_snr * self.data.source.loudness),
            sync_dist=True,
        )

    def on_train_epoch_end(self, trainer: Trainer, model: LightningModule) -> None:
        if self._validation:
            self.data.curriculum.update(*self._validation)
            self.data.apply_curriculum()
        trainer.should_stop |= self.data.curriculum.failed
