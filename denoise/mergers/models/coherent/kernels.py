"""The networks' most expensive operations, expressed with the fastest torch kernels for each."""

import torch
from torch import Tensor
from torch.nn import functional


def apply_grouped_linear(rows: Tensor, weights: Tensor) -> Tensor:
    """Multiply `rows` (..., groups, n) by each group's matrix in `weights` (groups, m, n): (..., groups,
    m)."""
    if not rows.is_cpu:
        return torch.einsum("...gn,gmn->...gm", rows, weights)
    # As a convolution it goes to oneDNN, which on AMD's CPUs is twice as fast as the MKL behind `@`. The
    # stride skips nothing, but without it torch would choose `@` again.
    groups, _, size = weights.shape
    image = rows.reshape(1, 1, -1, groups * size).permute(0, 3, 1, 2)
    output = functional.conv2d(image, weights.reshape(-1, size, 1, 1), stride=(2, 1), groups=groups)
    return output.permute(0, 2, 3, 1).reshape(*rows.shape[:-1], -1)


def convert_to_real_matrix(matrix: Tensor) -> Tensor:
    """Convert a complex `matrix` (m, n) to the equivalent real one (m, 2 parts, 2n) for interleaved parts."""
    parts = torch.stack([matrix.conj(), 1j * matrix.conj()], 1)
    return torch.view_as_real(parts.resolve_conj()).flatten(-2)


def apply_real_matrix(values: Tensor, matrix: Tensor) -> Tensor:
    """Multiply complex `values` (..., n) by a real `matrix` (2m, 2n) for interleaved parts: complex (...,
    m)."""
    product = apply_grouped_linear(torch.view_as_real(values).flatten(-2)[..., None, :], matrix[None])
    return torch.view_as_complex(product.view(*values.shape[:-1], -1, 2))


def compute_log_sum_exp(values: Tensor) -> Tensor:
    """Reduce the last axis of `values`, with the fused kernel that `log_softmax` has and `logsumexp`
    lacks."""
    return values[..., 0] - values.log_softmax(-1)[..., 0]
