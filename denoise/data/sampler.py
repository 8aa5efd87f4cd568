"""Samplers whose items are whole batches."""

from collections.abc import Callable, Iterator
from typing import Any

from torch.utils.data import Dataset, DistributedSampler


class BatchDataset(Dataset):
    """A dataset whose item `index` is `create_batch(index)`. Indices past `length` belong to later epochs."""

    def __init__(self, create_batch: Callable[[int], Any], length: int) -> None:
        self.create_batch, self.length = create_batch, length

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> Any:
        return self.create_batch(index)


class StepSampler(DistributedSampler):
    """Yields the global step numbers of one epoch, the same on every rank.

    Lightning calls `set_epoch` before each epoch. It does not wrap a `DistributedSampler` in another, which
    would shard the steps a second time: the data module has already divided each step among the ranks.
    """

    def __init__(self, steps_per_epoch: int, epoch: int = 0) -> None:
        super().__init__(range(steps_per_epoch), num_replicas=1, rank=0, shuffle=False)  # type: ignore[arg-type]
        self.set_epoch(epoch)

    def __iter__(self) -> Iterator[int]:
        yield from range(self.epoch * len(self), (self.epoch + 1) * len(self))


class BlockSampler(DistributedSampler):
    """Yields one rank's share of `block_count` fixed batches.

    All ranks take equally many steps. The surplus indices lie past the last block, so no sample counts twice.
    """

    def __init__(self, block_count: int, rank: int = 0, world_size: int = 1) -> None:
        super().__init__(range(block_count), world_size, rank, shuffle=False)  # type: ignore[arg-type]

    def __iter__(self) -> Iterator[int]:
        return iter(range(self.rank, self.total_size, self.num_replicas))
