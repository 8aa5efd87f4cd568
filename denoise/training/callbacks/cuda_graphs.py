"""Replaying the forward and backward passes as CUDA graphs, which removes the cost of launching kernels."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from torch import Tensor, nn

from denoise.training.model import Model


class CudaGraphs(Callback):
    """Captures `model.loss` once for each batch shape, and replays it in later steps.

    It does nothing unless the model `is_graph_safe` and trains on one GPU without gradient accumulation: a
    replay overwrites the gradients of the previous one. Python code in the model, hooks included, runs only
    during capture.
    """

    def __init__(self) -> None:
        self._graphs: dict[tuple, Any] = {}

    def on_train_epoch_start(self, trainer: Trainer, model: LightningModule) -> None:
        if isinstance(model, Model) and model.device.type == "cuda" and model.is_graph_safe:
            can_replay = trainer.world_size == 1 and trainer.accumulate_grad_batches == 1
            # Fine-tuning callbacks freeze and unfreeze layers between epochs.
            state = (
                [each.requires_grad for each in model.parameters()],
                [each.training for each in model.modules()],
            )
            state_key = hash(tuple(map(tuple, state)))
            model.graphed_loss = partial(self._replay, model, state_key) if can_replay else None

    def on_fit_end(self, trainer: Trainer, model: LightningModule) -> None:
        self._graphs = {}
        if isinstance(model, Model):
            model.graphed_loss = None

    def on_exception(self, trainer: Trainer, model: LightningModule, exception: BaseException) -> None:
        self.on_fit_end(trainer, model)

    def _replay(self, model: Model, state_key: int, batch: Mapping[str, Tensor]) -> Tensor:
        key = (state_key, *((name, value.shape) for name, value in batch.items()))
        if key not in self._graphs:
            self._graphs[key] = _capture_loss(model, batch)
        return self._graphs[key](*batch.values()).clone()  # the next replay overwrites the output


class _Loss(nn.Module):
    """`model.loss` of positional tensors, under the autocast settings that hold at construction."""

    def __init__(self, model: Model, names: Sequence[str]) -> None:
        super().__init__()
        self.model, self.names = model, names
        self.autocast = torch.get_autocast_dtype("cuda"), torch.is_autocast_enabled("cuda")

    def forward(self, *values: Tensor) -> Tensor:
        with torch.autocast("cuda", *self.autocast, cache_enabled=False):
            return self.model.loss(dict(zip(self.names, values, strict=True)))


def _capture_loss(model: Model, batch: Mapping[str, Tensor]) -> Any:
    loss, inputs = _Loss(model, list(batch)), tuple(value.clone() for value in batch.values())
    # The warm-up passes must not move batch-normalization statistics or the random generator.
    buffers = [(buffer, buffer.clone()) for buffer in model.buffers()]
    with torch.random.fork_rng([model.device]), torch.autocast("cuda", enabled=False):
        # The loader's thread may pin memory meanwhile, which the default mode treats as an error.
        graphed = torch.cuda.make_graphed_callables(
            loss, inputs, allow_unused_input=True, capture_error_mode="thread_local"
        )
    for buffer, saved in buffers:
        buffer.copy_(saved)
    return graphed
