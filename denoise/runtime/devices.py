"""Choosing a device and a precision from the machine's features, never from timing."""

import logging
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch.nn import functional

from denoise.errors import DenoiseError

log = logging.getLogger(__name__)
CPU = torch.device("cpu")
ISA_WITH_BFLOAT16 = re.compile("ALL|DEFAULT|BF16|FP16|AMX|AVX10")
"""The values of oneDNN's limit on instruction sets that leave it native bfloat16."""


def choose_device(name: str = "auto") -> torch.device:
    """Return the device that a command's `--device` names: `auto`, `cpu`, `cuda` or `cuda:N`.

    `auto` is this process's GPU if that can run torch, and otherwise the CPU.
    """
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return CPU
    valid_names = ["auto", "cuda", *(f"cuda:{number}" for number in range(torch.cuda.device_count()))]
    if name not in valid_names or not torch.cuda.is_available():
        raise DenoiseError(f"There is no device {name!r} here. Choose auto or cpu.")
    with warnings.catch_warnings(action="ignore"):  # torch's own warning about an old GPU fills a screen
        gpu = torch.device("cuda", int(name.partition(":")[2] or torch.cuda.current_device()))
        if name == "auto":
            return _fall_back_to_cpu(gpu)
        if error_message := _probe_gpu(gpu):
            raise DenoiseError(f"The GPU {gpu} cannot run ({error_message}). Choose the device cpu.")
    return gpu


def choose_accelerator(accelerator: str = "auto") -> torch.device:
    """`choose_device` for the names that Lightning gives to accelerators."""
    return choose_device("cuda" if accelerator == "gpu" else accelerator)


@cache
def _fall_back_to_cpu(gpu: torch.device) -> torch.device:
    """Return `gpu` if it works. Cached, so that a process keeps its choice and warns once."""
    if error_message := _probe_gpu(gpu):
        log.warning("Using the CPU, as the GPU cannot run (%s).", error_message)
        return CPU
    return gpu


def _probe_gpu(gpu: torch.device) -> str | None:
    """Return the error of a test convolution, if `gpu` is unsupported, out of memory or in exclusive use."""
    try:
        ones = torch.ones(1, 1, 4, device=gpu)
        functional.conv1d(ones, ones).sum().item()
    except RuntimeError as error:
        return str(error).partition("\n")[0].partition(". ")[0]
    return None


def is_bfloat16_faster(device: torch.device, fast_on_cpu: bool) -> bool:
    """Whether `device` may use bfloat16 instructions, and the model is of a kind that gains from them."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    features = torch.cpu.get_capabilities()
    limit = os.environ.get("ONEDNN_MAX_CPU_ISA") or os.environ.get("DNNL_MAX_CPU_ISA") or "ALL"
    return (
        fast_on_cpu
        and bool(features.get("avx512_bf16") or features.get("amx_bf16"))
        and bool(ISA_WITH_BFLOAT16.search(limit.upper()))
        and torch.backends.cpu.get_cpu_capability() == "AVX512"  # which follows ATEN_CPU_CAPABILITY
    )


def use_mixed_precision(device: torch.device, fast_on_cpu: bool, enabled: bool = True) -> torch.autocast:
    return torch.autocast(
        device.type, torch.bfloat16, enabled=enabled and is_bfloat16_faster(device, fast_on_cpu)
    )


@contextmanager
def use_full_precision() -> Iterator[None]:
    """Keep all of float32's bits in products and convolutions, which cuDNN by default rounds to TF32.

    It holds for the whole process while it lasts, so enter it around a pool of threads, not within one.
    """
    backends: Any = torch.backends
    operations = [backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn]
    operations += [backends.mkldnn.matmul, backends.mkldnn.conv, backends.mkldnn.rnn]
    previous = [operation.fp32_precision for operation in operations]
    for operation in operations:
        operation.fp32_precision = "ieee"
    try:
        yield
    finally:
        for operation, precision in zip(operations, previous, strict=True):
            operation.fp32_precision = precision


def seed_generators(seed: int, device: torch.device = CPU) -> None:
    """Seed the CPU's generator and that of `device`. `torch.manual_seed` would reseed every GPU's."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(seed)


@contextmanager
def use_seed(seed: int, device: torch.device = CPU) -> Iterator[None]:
    """Draw from `seed` on the CPU and on `device`, and leave all the caller's generators as they were."""
    with torch.random.fork_rng([device] if device.type == "cuda" else [], device_type="cuda"):
        seed_generators(seed, device)
        yield


@cache
def get_constant(constant: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Return a module-level tensor on `device`. It is copied once, as each copy blocks the host."""
    with torch.inference_mode(False):
        return constant.to(device)


@cache
def get_index_tensor(indices: tuple[Any, ...], device: torch.device) -> torch.Tensor:
    """Return (nested) `indices` as a tensor on `device`. Indexing with a list would copy it in every call."""
    with torch.inference_mode(False):
        return torch.tensor(indices, device=device)
