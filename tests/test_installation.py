import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from commands import OFFLINE, ROOT

from experiments.simulated_strain import write_gwosc

# One interpreter runs all the commands, as importing torch takes longer than any of them.
SESSION = """
import runpy, shlex, sys
from importlib.metadata import distribution
import denoise.conf
assert denoise.conf.__file__.startswith(sys.argv[1]), denoise.conf.__file__
for command in sys.argv[2:]:
    sys.argv = shlex.split(command)
    try:
        if sys.argv[0] == "denoise":
            distribution("denoise").entry_points["denoise"].load()()
        else:
            runpy.run_module(sys.argv[0], run_name="__main__")
    except SystemExit as exit:
        assert not exit.code, exit.code
"""


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture
def checkout(tmp_path):
    """The working tree as a repository of its own."""
    directory = tmp_path / "checkout"
    for name in "conf", "denoise":
        shutil.copytree(
            ROOT / name, directory / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in "pyproject.toml", "README.md", ".gitignore":
        shutil.copy(ROOT / name, directory)
    author = "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"
    for step in ["init"], ["add", "."], [*author, "commit", "-m", "Test"]:
        run("git", *step, cwd=directory)
    return directory


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_the_main_job_and_the_file_commands_run_outside_the_checkout(checkout, g2net, tmp_path, route):
    source, site, work = f"git+{checkout.as_uri()}", tmp_path / "site", tmp_path / "work"
    if route == "wheel":
        run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path / "dist", checkout)
        (source,) = (tmp_path / "dist").glob("*.whl")
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-index",
        "--no-deps",
        "--no-build-isolation",
        "-t",
        site,
        source,
    )
    shutil.rmtree(checkout)

    write_gwosc(work, seconds=12, rate=2048)
    np.savetxt(work / "in.csv", np.sin(np.arange(300) / 20) + np.random.default_rng(0).normal(0, 0.1, 300))
    commands = [
        f"denoise.train experiment=n2c_effnet_all scale=smoke run_dir=run {' '.join(OFFLINE)}",
        f"denoise predict {g2net} -o trained.csv --model run/model.ckpt",
        f"denoise predict {g2net} -o shipped.csv",
        "denoise scan H1.hdf5 L1.hdf5 -o found --slides 1",
        "denoise clean in.csv -o out.csv",
    ]
    run(sys.executable, "-c", SESSION, site, *commands, cwd=work, env=os.environ | {"PYTHONPATH": str(site)})
    for name in "run/report.html", "trained.csv", "shipped.csv", "found/triggers.csv", "out.csv":
        assert (work / name).stat().st_size > 0


def test_make_says_how_to_get_the_required_python(tmp_path):
    command = "make", "install", "PYTHON=false", f"VENV={tmp_path}/venv"
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode != 0
    assert f"uv python install {(ROOT / '.python-version').read_text().strip()}" in result.stderr
    assert not list(tmp_path.iterdir())
