import os
import subprocess
import sys

import pytest
import torch

from denoise.errors import DenoiseError
from denoise.runtime import devices
from denoise.runtime.cpus import count_usable_cpus

TOO_OLD = "CUDA error: no kernel image is available for execution on the device"


@pytest.fixture
def unsupported_gpu(monkeypatch):
    def fail(*_, **__):
        raise torch.AcceleratorError(f"{TOO_OLD}\nCUDA kernel errors might be asynchronously reported")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch, "ones", fail)
    devices._fall_back_to_cpu.cache_clear()


@pytest.mark.usefixtures("unsupported_gpu")
def test_a_gpu_that_cannot_run_gives_way_to_the_cpu_with_one_line(caplog):
    assert devices.choose_device().type == devices.choose_accelerator().type == "cpu"
    assert caplog.messages == [f"Using the CPU, as the GPU cannot run ({TOO_OLD})."]


@pytest.mark.usefixtures("unsupported_gpu")
@pytest.mark.parametrize(
    ("name", "message"),
    [("cuda", TOO_OLD), ("cuda:0", TOO_OLD), ("cuda:1", "no device"), ("tpu", "no device")],
)
def test_a_device_that_was_asked_for_is_never_swapped(name, message):
    with pytest.raises(DenoiseError, match=message):
        devices.choose_device(name)


@pytest.mark.parametrize(
    ("isa", "kernels", "is_faster"),
    [
        ("", "AVX512", True),
        ("avx512_core_bf16", "AVX512", True),
        ("AVX512_CORE_AMX", "AVX512", True),
        ("AVX512_CORE_VNNI", "AVX512", False),
        ("AVX2", "AVX512", False),
        ("", "AVX2", False),
    ],
)
def test_bfloat16_follows_limits_on_the_instruction_set(monkeypatch, isa, kernels, is_faster):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": True})
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: kernels)
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", isa)
    assert devices.is_bfloat16_faster(devices.CPU, fast_on_cpu=True) == is_faster


def test_full_precision_forbids_tf32_and_puts_the_callers_choice_back():
    operations = torch.backends.cuda.matmul, torch.backends.cudnn.conv, torch.backends.mkldnn.matmul
    torch.set_float32_matmul_precision("medium")
    torch.backends.cudnn.conv.fp32_precision = "tf32"
    try:
        before = [operation.fp32_precision for operation in operations]
        with devices.use_full_precision():
            assert [operation.fp32_precision for operation in operations] == ["ieee"] * 3
        assert [operation.fp32_precision for operation in operations] == before == ["tf32", "tf32", "bf16"]
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision("highest")


def test_seeding_on_the_cpu_reaches_no_gpu_and_leaves_the_callers_numbers(monkeypatch):
    monkeypatch.setattr(torch.cuda, "manual_seed_all", lambda _: pytest.fail("the GPUs were reseeded"))
    before = torch.get_rng_state()
    with devices.use_seed(3):
        assert torch.rand(1) == torch.rand(1, generator=torch.Generator().manual_seed(3))
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(
    ("slurm", "processes", "cpu_count"),
    [
        ({}, (4, 8), 16),
        ({"SLURM_CPUS_PER_TASK": "4"}, (1, 1), 4),
        ({"SLURM_CPUS_PER_TASK": "8", "SLURM_STEP_NUM_TASKS": "8"}, (4, 8), 8),
        ({"SLURM_CPUS_PER_TASK": "8", "SLURM_STEP_NUM_TASKS": "2"}, (4, 8), 2),
        ({"SLURM_CPUS_PER_TASK": "2"}, (4, 4), 1),
    ],
)
def test_processes_share_the_cpus_of_their_job(monkeypatch, slurm, processes, cpu_count):
    monkeypatch.setattr("joblib.cpu_count", lambda: 64)
    monkeypatch.setattr(os, "environ", slurm)
    assert count_usable_cpus(*processes) == cpu_count


def test_an_affinity_mask_limits_the_cpus():
    pin = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
    check = "from denoise.runtime.cpus import count_usable_cpus; assert count_usable_cpus() == 1"
    subprocess.run([sys.executable, "-c", f"{pin}; {check}"], check=True)
