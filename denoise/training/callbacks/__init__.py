"""The callbacks that `denoise.train` adds to Lightning's own. Each also works with a plain Trainer."""

from denoise.training.callbacks.cuda_graphs import CudaGraphs
from denoise.training.callbacks.resuming import ExactResume, SaveLast
from denoise.training.callbacks.validation import (
    DivergedError,
    EpochHistory,
    KeepBestWeights,
    StopOnDivergence,
    ValidateAtMaxSteps,
)

__all__ = [
    "CudaGraphs",
    "DivergedError",
    "EpochHistory",
    "ExactResume",
    "KeepBestWeights",
    "SaveLast",
    "StopOnDivergence",
    "ValidateAtMaxSteps",
]
