"""Draw the README's two pictures.

python experiments/readme_pictures.py merger H1_FILE L1_FILE --at 1126259462.4
python experiments/readme_pictures.py series RECORDING.csv
"""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import denoise
from denoise.mergers.reports.recover_figures import plot_overview
from denoise.series.io.recording import read_recording
from denoise.training.reports.page import create_figure, render_png, use_report_style

PICTURES = Path(__file__).parents[1] / "docs/pictures"
GW150914 = 1126259462.4

app = typer.Typer()


@app.command("merger")
def plot_merger(
    strain: list[Path],
    at: float = GW150914,
    directory: Annotated[Path, typer.Option("--output", "-o")] = PICTURES,
) -> None:
    """Plot the recovered merger over the data."""
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "merger.png").write_bytes(render_png(plot_overview(denoise.recover(*strain, at=at))))


@app.command("series")
def plot_series(
    recording: Path,
    directory: Annotated[Path, typer.Option("--output", "-o")] = PICTURES,
    start: int = 0,
    count: int = 3000,
) -> None:
    """Plot `count` rows from `start` of the recording's first channel, before and after cleaning."""
    directory.mkdir(parents=True, exist_ok=True)
    data = read_recording(recording)
    noisy, window = data.values[:, 0], slice(start, start + count)
    time = np.arange(len(noisy)) / (data.rate or 1)
    with use_report_style():
        figure = create_figure(height=2.8)
        axes = figure.subplots()
        axes.plot(time[window], noisy[window], color="0.75", linewidth=0.6, label="Recorded")
        axes.plot(time[window], denoise.clean(noisy)[window], color="C3", linewidth=1.1, label="Cleaned")
        axes.set(xlabel="Time (s)", ylabel="Acceleration")
        axes.margins(x=0, y=0.2)
        axes.legend(loc="upper right", ncols=2)
    (directory / "series.png").write_bytes(render_png(figure))


if __name__ == "__main__":
    app()
