"""Runs what the manual tells users to type, at smoke scale, on files with the names that it uses."""

import re
import shlex
import tarfile

import numpy as np
import pytest
from commands import OFFLINE, ROOT, Command

from experiments.simulated_grace import write_day
from experiments.simulated_strain import write_gwosc

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?:Save this as `(\S+)`:\s+)?```(\w*)\n(.*?)```", re.DOTALL)
SHORT_TRAINING = "max_epochs=20", "max_epochs=1, limit_train_batches=1"
SMALL_DATA = "(batch_size=32)", "(batch_size=1, signals={'train': 64, 'val': 1, 'test': 1})"


def write_example_files(directory, g2net):
    (directory / "g2net").symlink_to(g2net)
    write_gwosc(directory, seconds=12, rate=2048, mergers=1)
    rng = np.random.default_rng(0)
    for name, rows in ("recording", 300), ("walk", 300), ("run", 300), ("next", 2000), ("manoeuvre", 20_000):
        values = np.sin(2 * np.pi * np.arange(rows) / 600) + rng.normal(0, 0.2, rows)
        np.savetxt(
            directory / f"{name}.csv",
            np.c_[np.arange(rows), values],
            "%.6f",
            ",",
            header="time,acc",
            comments="",
        )
    day = write_day(directory, seconds=30)
    with tarfile.open(directory / "gracefo_1A_2023-06-01.tgz", "w:gz") as archive:
        archive.add(day, day.name.replace("ACC1A", "ACT1A"))


def start_command(line, directory):
    words = [match for word in shlex.split(line, comments=True) for match in expand_glob(word, directory)]
    if words[0] == "denoise":
        return Command(*words, cwd=directory)
    target, *arguments = words[2:] if words[1] == "-m" else [ROOT / words[1], *words[2:]]
    if target == "denoise.train" or "table" in target.name:
        arguments = [word for word in arguments if not word.startswith("scale=")]
        arguments += ["scale=smoke", *OFFLINE * bool(re.search("effnet|table1", line))]
    return Command(target, *arguments, cwd=directory, env={"HOME": directory})


def expand_glob(word, directory):
    return sorted(path.name for path in directory.glob(word)) if "*" in word else [word]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```bash" in page.read_text()], ids=lambda page: page.name
)
def test_the_documented_commands_run(page, g2net, tmp_path):
    write_example_files(tmp_path, g2net)
    for name, language, text in BLOCK.findall(page.read_text()):
        if name:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        elif language == "python":
            (tmp_path / "example.py").write_text(text.replace(*SHORT_TRAINING).replace(*SMALL_DATA))
            Command(tmp_path / "example.py", cwd=tmp_path).succeeds()
        elif language == "bash":
            for line in text.splitlines():
                start_command(line, tmp_path).succeeds()
    if page.name == "extending.md":
        summary = (tmp_path / "runs/compare/summary.csv").read_text()
        assert all(name in summary for name in ("my_row", "effnet_last", "my_series"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
