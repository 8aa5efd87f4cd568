"""Time `denoise clean` on whole files, beside another checkout of the project.

python experiments/bench_clean.py FILE... [--beside CHECKOUT]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from bench_timing import Row, Work, measure_rate


def generate_rows(files: Sequence[Path], beside: Path | None, scratch: Path) -> Iterator[Row]:
    for file in files:
        rate, megabytes = measure_rate(_make_command, 1, Path(__file__).parents[1], file, scratch / "ours")
        row = Row(f"clean {file.name}", "files/s", rate, megabytes)
        if beside:
            row = row._replace(
                peer=beside.name,
                peer_rate=measure_rate(_make_command, 1, beside, file, scratch / "theirs")[0],
            )
        yield row


def _make_command(checkout: Path, file: Path, output: Path) -> Work:
    arguments = [
        sys.executable,
        "-m",
        "denoise",
        "clean",
        str(file.resolve()),
        "-o",
        str(output.with_suffix(".csv")),
    ]
    environment = os.environ | {"PYTHONPATH": str(checkout.resolve())}
    return partial(subprocess.run, arguments, cwd=checkout, env=environment, check=True, capture_output=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--beside", type=Path, help="the root of another checkout")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        for line in generate_rows(options.files, options.beside, Path(directory)):
            print(line, flush=True)
