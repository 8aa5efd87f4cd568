"""Stages that come before an experiment's last: given by the user, found in the cache, or trained."""

import logging
import shutil
from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from denoise import checkpoint
from denoise.runtime.cache import is_valid_entry, store_entry
from denoise.runtime.files import copy_file
from denoise.runtime.locks import lock_directory
from denoise.training.checkpoint_file import is_valid_checkpoint
from denoise.training.model import Model
from denoise.training.ranks import is_rank_zero, run_on_rank_zero
from denoise.training.runs.stage import Stage, hash_checkpoint
from denoise.training.runs.tracking import Tracker

log = logging.getLogger(__name__)


class Prerequisite:
    """The stage under `config[name]`. Its `trainer` keys override the experiment's."""

    def __init__(self, config: Mapping[str, Any], name: str) -> None:
        own = config[name]
        self.name = name
        self.given_path = Path(own["checkpoint"]).expanduser() if own["checkpoint"] else None
        # The last stage's callbacks may monitor metrics that this one does not have.
        inherited = {key: value for key, value in config["trainer"].items() if key != "callbacks"}
        trainer = inherited | own["trainer"]
        self.stage = Stage({**config, "callbacks": {}, **own, "trainer": trainer, "ckpt_path": None}, name)

    @property
    def identity(self) -> dict[str, Any]:
        if self.given_path is None:
            return self.stage.identity | {"budget": self.stage.budget}
        return {"checkpoint": hash_checkpoint(self.given_path)}

    def obtain_model(self, copy_path: Path, tracker: Tracker) -> Model:
        """Return the stage's model. It is kept at `copy_path`, so a resumed run does not need the cache."""
        if not run_on_rank_zero(lambda: is_valid_checkpoint(copy_path)):
            source = self.given_path or self._train_into_cache(tracker)
            run_on_rank_zero(lambda: copy_file(source, copy_path))
        return checkpoint.load(copy_path)

    def _train_into_cache(self, tracker: Tracker) -> Path:
        path = self.stage.cached_model_path
        last_path, scratch_directory = path.with_name("last.ckpt"), path.with_name("scratch")
        with ExitStack() as locks:
            # Only rank zero locks, so no process waits for a lock that its own job holds.
            run_on_rank_zero(lambda: locks.enter_context(lock_directory(path.parent)))
            if run_on_rank_zero(lambda: is_valid_entry(path)):
                log.info("Reusing the %s at %s", self.name, path)
                return path
            log.info("Training the %s", self.name)
            if is_rank_zero() and not is_valid_checkpoint(last_path, resumable=True):
                last_path.unlink(missing_ok=True)
            self.stage.train(last_path, scratch_directory, tracker)
            run_on_rank_zero(lambda: store_entry(path, partial(checkpoint.save, self.stage.model)))
            if is_rank_zero():
                last_path.unlink(missing_ok=True)
                shutil.rmtree(scratch_directory, ignore_errors=True)
        return path
