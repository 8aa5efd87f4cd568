"""The Muon optimizer, for networks of many small convolutions."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor


class Muon(torch.optim.Optimizer):
    """Momentum with orthogonalized updates, which converges faster than AdamW in short runs.

    `torch.optim.Muon` rejects convolution weights, and does not batch matrices of equal shape.
    """

    MOMENTUM = 0.9

    def __init__(self, parameters: Iterable[Tensor], lr: float) -> None:
        super().__init__(parameters, {"lr": lr})

    def step(self, closure: Any = None) -> Any:
        loss = closure() if closure else None
        (group,) = self.param_groups
        by_shape = defaultdict(list)
        for parameter in group["params"]:
            by_shape[parameter.shape].append(parameter)
        with torch.no_grad():
            for parameters in by_shape.values():
                gradient = torch.stack([parameter.grad.flatten(1) for parameter in parameters])
                state = self.state[parameters[0]]
                state["momentum"] = self.MOMENTUM * state.get("momentum", 0) + gradient
                updates = orthogonalize(gradient + self.MOMENTUM * state["momentum"])
                for parameter, update in zip(parameters, updates, strict=True):
                    parameter.sub_(update.view(parameter.shape), alpha=group["lr"])
        return loss


def orthogonalize(matrices: Tensor) -> Tensor:
    """Return (batch, rows, columns) `matrices` with singular values near 1, by Newton-Schulz iteration."""
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x
