import pytest
import torch


def pytest_runtest_setup():
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA device, which the tests see only when run as `pytest tests/cuda`")
