import os
import sys

# Before torch loads: the tests run in parallel, one a core, and none may reach the network.
os.environ |= {"OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}
# The other tests expect the CPU. Workers of xdist inherit the choice.
if "PYTEST_XDIST_WORKER" not in os.environ and not any("tests/cuda" in argument for argument in sys.argv):
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
for variable in [name for name in os.environ if name.startswith(("WANDB_", "MLFLOW_"))]:
    del os.environ[variable]

from pathlib import Path  # noqa: E402

import pytest  # noqa: E402
from commands import train  # noqa: E402
from filelock import FileLock  # noqa: E402
from hypothesis import settings  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def shared_directory(tmp_path_factory):
    """One directory for all test processes. It holds the cache."""
    directory = tmp_path_factory.getbasetemp()
    directory = directory.parent if "PYTEST_XDIST_WORKER" in os.environ else directory
    os.environ["DENOISE_CACHE"] = str(directory / "cache")
    return directory


@pytest.fixture(scope="session")
def finished_run(shared_directory):
    """The directory of an experiment's smoke run, which is made once. Do not change it."""

    def get_run_directory(experiment):
        directory = shared_directory / "runs" / experiment
        with FileLock(shared_directory / f"{experiment}.lock"):
            if not (directory / "metrics.json").exists():
                train(experiment, directory, draws_figures=True).succeeds()
        return directory

    return get_run_directory


@pytest.fixture(scope="session")
def g2net(shared_directory):
    """A labelled directory of 160 simulated samples. Do not change it."""
    from experiments.simulated_strain import write_g2net

    directory = shared_directory / "g2net"
    with FileLock(shared_directory / "g2net.lock"):
        if not directory.exists():
            write_g2net(directory, 160, loudness=2.0)
    return directory


@pytest.fixture(scope="session")
def real_data():
    if "DENOISE_REAL_DATA" not in os.environ:
        pytest.skip("DENOISE_REAL_DATA does not name a directory of real recordings")
    return Path(os.environ["DENOISE_REAL_DATA"])
