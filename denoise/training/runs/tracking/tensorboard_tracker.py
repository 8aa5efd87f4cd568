"""`logger=tensorboard`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from lightning.pytorch.loggers import TensorBoardLogger
from PIL import Image

from denoise.runtime.extras import import_extra
from denoise.training.runs.tracking.base import ImageTracker, Tracker


class TensorBoardTracker(ImageTracker):
    logger: TensorBoardLogger

    def log_image(self, name: str, image: Image.Image, step: int) -> None:
        self.logger.experiment.add_image(name, np.asarray(image), step, dataformats="HWC")


@contextmanager
def open_tensorboard(directory: Path) -> Iterator[Tracker]:
    import_extra("tensorboard", "tensorboard", "`logger=tensorboard`")
    # With no version, a resumed run's files join the earlier ones in one curve.
    logger = TensorBoardLogger(directory, "tensorboard", "", default_hp_metric=False)
    with logger.experiment:
        yield TensorBoardTracker(logger)
