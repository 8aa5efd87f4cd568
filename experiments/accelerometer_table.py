"""Run every accelerometer experiment, and print the table of their test SNR beside the baselines'.

    python experiments/accelerometer_table.py runs/accelerometer [scale=smoke] [other overrides]

Runs that are already finished in the directory are only read.
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

EXPERIMENTS = (
    "periodic_unet",
    "periodic_cae",
    "oddeven_unet",
    "oddeven_cae",
    "series_n2c",
    "taiji",
    "gracefo",
)


def build_table(directory: Path, experiments: Sequence[str], metric: str) -> pd.DataFrame:
    """Return `metric` with one row per method and one column per experiment."""
    columns = {}
    for name in experiments:
        metrics = json.loads((directory / name / "metrics.json").read_text())
        columns[name] = {
            key.removeprefix("test/").removesuffix(metric).rstrip("/") or "network": value
            for key, value in metrics.items()
            if key.startswith("test/") and key.endswith(metric)
        }
    return pd.DataFrame(columns)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=Path)
    parser.add_argument("overrides", nargs="*", help="passed on to training, such as scale=paper")
    parser.add_argument("--only", nargs="+", choices=EXPERIMENTS, default=EXPERIMENTS)
    options = parser.parse_args(arguments)
    sweep = f"experiment={','.join(options.only)}", f"run_dir='{options.directory}'"
    by_name = "hydra.sweep.subdir=${hydra.runtime.choices.experiment}"
    if status := subprocess.call(
        [sys.executable, "-m", "denoise.train", "-m", *sweep, by_name, *options.overrides]
    ):
        sys.exit(status)
    for title, metric, number_format in ("SNR in dB", "snr_db", "{:.1f}"), ("MSE", "mse", "{:.2e}"):
        print(f"\n{title}, on the last 20% of simulated series")
        print(
            build_table(options.directory, options.only, metric).to_string(
                float_format=number_format.format, na_rep=""
            )
        )


if __name__ == "__main__":
    main()
