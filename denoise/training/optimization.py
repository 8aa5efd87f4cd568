"""Building a model's optimizer and learning-rate scheduler from factories."""

import inspect
import math
from collections.abc import Callable, Iterable
from typing import Any

from lightning import Trainer
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR, LRScheduler, ReduceLROnPlateau

from denoise.errors import DenoiseError

OptimizerFactory = Callable[..., Optimizer]
"""An optimizer class, or a `functools.partial` of one."""
SchedulerFactory = Callable[..., LRScheduler]
"""A scheduler class, or a `functools.partial` of one."""


def create_warmup_cosine(optimizer: Optimizer, total_steps: int, warmup_fraction: float = 0.05) -> LambdaLR:
    """Return a schedule with a linear warm-up, and a cosine decay to zero at `total_steps`.

    Its state does not include `total_steps`, so a run that is extended stretches the schedule.
    """

    def compute_factor(step: int) -> float:
        warmup = min(1, (step + 1) / (warmup_fraction * total_steps)) if warmup_fraction else 1
        return warmup * (1 + math.cos(math.pi * step / total_steps)) / 2

    return LambdaLR(optimizer, compute_factor)


def create_optimizer(
    factory: OptimizerFactory, parameters: Iterable[Tensor], trainer: Trainer, **defaults: float
) -> Optimizer:
    """Call `factory`, with those `defaults` that it accepts and does not bind itself."""
    # A fused step would unscale float16 gradients only after they had been clipped.
    fused = {"fused": True} if trainer.precision != "16-mixed" and not _is_bound(factory, "foreach") else {}
    return _call_factory(factory, list(parameters), _select_unbound(factory, defaults | fused))


def create_scheduler_config(
    factory: SchedulerFactory,
    interval: str | None,
    optimizer: Optimizer,
    trainer: Trainer,
    monitor: str,
    mode: str,
) -> dict[str, Any]:
    """Return Lightning's `lr_scheduler` dictionary for the scheduler that `factory` makes.

    Args:
        factory: Is given `total_steps` if it takes that, and a plateau scheduler is given `mode`.
        interval: `step` or `epoch`; `None` for `step` if `factory` takes `total_steps`, and else `epoch`.
        monitor: The logged metric that a plateau scheduler follows.
    """
    total_steps = trainer.estimated_stepping_batches
    is_plateau = getattr(factory, "func", factory) is ReduceLROnPlateau
    arguments = _select_unbound(
        factory, {"total_steps": total_steps} | ({"mode": mode} if is_plateau else {})
    )
    if "total_steps" in arguments and not 0 <= total_steps < math.inf:
        raise DenoiseError(
            "The schedule needs the number of steps, so set `trainer.max_epochs` or `max_steps`."
        )
    scheduler = _call_factory(factory, optimizer, arguments)
    if isinstance(scheduler, ReduceLROnPlateau):
        # With the interval `epoch`, it would step after the checkpoint, and a resume would skip a step.
        trainer.fit_loop.setup_data()
        return {
            "scheduler": scheduler,
            "monitor": monitor,
            "strict": False,
            "interval": "step",
            "frequency": trainer.num_training_batches,
        }
    takes_steps = "total_steps" in inspect.signature(factory).parameters
    return {"scheduler": scheduler, "interval": interval or ("step" if takes_steps else "epoch")}


def _call_factory[T](factory: Callable[..., T], first: Any, arguments: dict[str, Any]) -> T:
    try:
        return factory(first, **arguments)
    except (TypeError, ValueError) as error:
        name = getattr(factory, "func", factory).__name__
        raise DenoiseError(f"{name} does not accept its settings: {error}") from error


def _select_unbound(factory: Callable[..., Any], arguments: dict[str, Any]) -> dict[str, Any]:
    accepted = inspect.signature(factory).parameters
    return {
        name: value for name, value in arguments.items() if name in accepted and not _is_bound(factory, name)
    }


def _is_bound(factory: Callable[..., Any], name: str) -> bool:
    return name in getattr(factory, "keywords", {})
