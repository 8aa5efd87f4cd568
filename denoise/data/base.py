"""The base data module. A batch is a pure function of seed, step and rank, which makes resuming exact."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache, partial
from typing import Any, ClassVar, Literal, get_args

import numpy as np
import torch
from lightning import Callback, LightningDataModule
from torch import Tensor
from torch.utils.data import DataLoader, DistributedSampler

from denoise.data.sampler import BatchDataset, BlockSampler, StepSampler
from denoise.errors import DenoiseError
from denoise.runtime.arguments import capture_arguments, select_plain_arguments
from denoise.runtime.cpus import count_usable_cpus
from denoise.runtime.devices import CPU

Batch = dict[str, Tensor]
Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)
HELD_OUT_BATCH_SIZE = 128
MAX_DEFAULT_WORKERS = 8


class SteppedData(LightningDataModule):
    """Base of all data modules. Subclasses implement `size`, `load` and `describe`.

    Held-out batches depend on no seed, batch size or world size, so every model is scored on the same
    samples. `predict` runs over the test split.

    Args:
        batch_size: Samples in one step, over all ranks together.
        epoch_size: Samples between validations and checkpoints; `None` for the whole training split.
        workers: Loader processes; `None` for none on a CPU, and on a GPU one for each spare CPU of the job.
        seed: Of the training batches.
    """

    persistent_workers: ClassVar[bool] = False
    """Whether `load` depends on no state that changes between epochs, so that workers can be kept."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        capture_arguments(
            cls,
            lambda data, arguments: data.save_hyperparameters(
                select_plain_arguments(arguments), logger=False
            ),
        )

    def __init__(
        self, batch_size: int = 32, epoch_size: int | None = None, workers: int | None = None, seed: int = 0
    ) -> None:
        super().__init__()
        if batch_size < 1 or (epoch_size is not None and epoch_size < 1):
            raise DenoiseError("`data.batch_size` and `data.epoch_size` must be at least 1.")
        if workers is not None and workers < 0:
            raise DenoiseError(f"`data.workers` is {workers}; it must be 0 or more.")
        self.batch_size, self.epoch_size, self.workers, self.seed = batch_size, epoch_size, workers, seed
        self._restored_epoch = 0

    def size(self, split: Split) -> int:
        """Return the number of samples in `split`."""
        raise NotImplementedError

    def load(self, split: Split, indices: np.ndarray, rng: np.random.Generator) -> Batch:
        """Return the samples at `indices`, on the CPU. All randomness must come from `rng`."""
        raise NotImplementedError

    def transform(self, batch: Batch) -> Batch:
        """Return the model's batch for a loaded one. This runs on the training device, in full precision."""
        return batch

    def describe(self) -> str:
        """Return a sentence for reports that says whether the data is simulated or read from files."""
        raise NotImplementedError

    def fingerprint(self) -> str | None:
        """Return a hash of the content of the files that are read; `None` for simulated data."""
        return None

    @property
    def preprocessing(self) -> Any:
        """The registered module that a model trained on this data must store, if any."""
        return None

    def get_provenance(self) -> dict[str, Any]:
        """Return the plain facts about this data that a model trained on it stores."""
        return {"data": self.describe(), "from_files": self.fingerprint() is not None}

    def configure_callbacks(self) -> list[Callback]:
        """Return the callbacks that this data needs in training. `Model` passes them to the Trainer."""
        return []

    def get_selection_key(self, metrics: Mapping[str, float]) -> list[float]:
        """Return what ranks a validation ahead of the model's monitored metric; greater is better."""
        return []

    @property
    def epoch(self) -> int:
        """The number of finished epochs.

        Lightning starts the first loader before it restores its own counter from a checkpoint.
        """
        # Unlike `current_epoch`, this count includes an epoch at the moment that it is checkpointed.
        progress: Any = self.trainer and self.trainer.fit_loop.epoch_progress.current
        return max(progress.processed if progress else 0, self._restored_epoch)

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil((self.epoch_size or self.size("train")) / self.batch_size)

    @property
    def device(self) -> torch.device:
        """The device of the attached Trainer, or else the CPU."""
        return self.trainer.strategy.root_device if self.trainer else CPU

    def state_dict(self) -> dict[str, Any]:
        return {"epoch": self.epoch}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._restored_epoch = state_dict["epoch"]

    def setup(self, stage: str) -> None:
        self._restored_epoch = 0

    def load_training_batch(self, step: int, rank: int = 0, world_size: int = 1) -> Batch:
        """Return one rank's share of a step. Steps walk through reshuffled passes over the training split."""
        size = self.size("train")
        positions = step * self.batch_size + np.arange(rank, self.batch_size, world_size)
        passes, offsets = np.divmod(positions, size)
        indices = np.concatenate(
            [
                _get_permutation(size, self.seed, int(each))[offsets[passes == each]]
                for each in np.unique(passes)
            ]
        )
        return self.load("train", indices, np.random.default_rng([1, self.seed, step, rank]))

    def count_blocks(self, split: Split) -> int:
        return math.ceil(self.size(split) / HELD_OUT_BATCH_SIZE)

    def load_block(self, split: Split, index: int) -> Batch:
        """Return one of the fixed batches that cover `split` in order; an empty one past the last."""
        start = index * HELD_OUT_BATCH_SIZE
        indices = np.arange(start, min(start + HELD_OUT_BATCH_SIZE, self.size(split)))
        rng = np.random.default_rng([2, SPLITS.index(split), index])
        return self.load(split, indices, rng) if indices.size else {}

    def iterate_blocks(self, split: Split, device: torch.device) -> Iterator[Batch]:
        """Yield every sample of `split` once and in order, transformed on `device`, in this process alone."""
        sampler = BlockSampler(self.count_blocks(split))
        for batch in self._create_loader(partial(self.load_block, split), sampler, device):
            yield self.on_after_batch_transfer(self.transfer_batch_to_device(batch, device, 0), 0)

    def train_dataloader(self) -> DataLoader:
        rank, world_size = self._get_rank_and_world_size()
        if self.batch_size % world_size:
            raise DenoiseError(
                f"`data.batch_size` is {self.batch_size}; make it a multiple of {world_size} processes."
            )
        load = partial(self.load_training_batch, rank=rank, world_size=world_size)
        return self._create_loader(load, StepSampler(self.steps_per_epoch, self.epoch), self.device)

    def val_dataloader(self) -> DataLoader:
        return self._create_held_out_loader("val")

    def test_dataloader(self) -> DataLoader:
        return self._create_held_out_loader("test")

    def predict_dataloader(self) -> DataLoader:
        return self._create_held_out_loader("test")

    def on_after_batch_transfer(self, batch: Batch, dataloader_idx: int) -> Batch:
        return self.transform(batch) if batch else batch

    def count_workers(self, device: torch.device) -> int:
        """Return the number of loader processes for training on `device`."""
        if self.workers is not None:
            return self.workers
        if device.type == "cpu":
            return 0
        processes = () if self.trainer is None else (self.trainer.num_devices, self.trainer.world_size)
        return min(MAX_DEFAULT_WORKERS, count_usable_cpus(*processes) - 1)

    def _get_rank_and_world_size(self) -> tuple[int, int]:
        return (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)

    def _create_held_out_loader(self, split: Split) -> DataLoader:
        sampler = BlockSampler(self.count_blocks(split), *self._get_rank_and_world_size())
        return self._create_loader(partial(self.load_block, split), sampler, self.device)

    def _create_loader(
        self, load: Callable[[int], Batch], sampler: DistributedSampler, device: torch.device
    ) -> DataLoader:
        workers = self.count_workers(device)
        return DataLoader(
            BatchDataset(load, len(sampler)),
            batch_size=None,
            sampler=sampler,
            num_workers=workers,
            pin_memory=device.type == "cuda",
            persistent_workers=self.persistent_workers and workers > 0,
            multiprocessing_context="fork" if workers else None,
            generator=torch.Generator(),  # does not advance the global generator, which dropout uses
        )


@lru_cache(maxsize=4)
def _get_permutation(size: int, seed: int, pass_index: int) -> np.ndarray:
    return np.random.default_rng([0, seed, pass_index]).permutation(size)
