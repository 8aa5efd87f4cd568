"""The complex operators of whitening and the CWT that `torch.onnx` cannot translate, in terms that it can."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

aten = torch.ops.aten


def _pad(
    values: Tensor, padding: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    if not values.is_complex() or mode != "constant" or value:
        return NotImplemented
    return torch.view_as_complex(torch.constant_pad_nd(torch.view_as_real(values), [0, 0, *padding]))


def _split(values: Tensor, size: int, dim: int = 0) -> list[Tensor]:
    if not values.is_complex():
        return NotImplemented
    return [torch.view_as_complex(part) for part in torch.view_as_real(values).split(size, dim % values.ndim)]


def _select(values: Tensor, dim: int, index: int) -> Tensor:
    if not values.is_complex():
        return NotImplemented
    return torch.view_as_complex(torch.view_as_real(values).select(dim % values.ndim, index))


def _unbind(values: Tensor, dim: int = 0) -> list[Tensor]:
    return (
        [_select(values, dim, index) for index in range(values.shape[dim])]
        if values.is_complex()
        else NotImplemented
    )


def _unsqueeze(values: Tensor, dim: int) -> Tensor:
    if not values.is_complex():
        return NotImplemented
    return torch.view_as_complex(torch.view_as_real(values).unsqueeze(dim % (values.ndim + 1)))


def _addcmul(total: Tensor, first: Tensor, second: Tensor, value: float = 1) -> Tensor:
    return total + first * second if total.is_complex() and value == 1 else NotImplemented


DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {
    aten.pad.default: _pad,
    aten.split.Tensor: _split,
    aten.select.int: _select,
    aten.unbind.int: _unbind,
    aten.unsqueeze.default: _unsqueeze,
    aten.addcmul.default: _addcmul,
}
