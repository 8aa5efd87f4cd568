"""The commands that come before and after training."""

from pathlib import Path
from typing import Annotated

import typer

from denoise.cli.options import Device
from denoise.runtime.startup import preload_module


def table(
    sweep: Annotated[Path, typer.Argument(help="A directory with run directories below it.")],
    metric: Annotated[list[str] | None, typer.Option(help="A key of metrics.json; may be repeated.")] = None,
) -> None:
    """Turn a sweep into a table and a plot, with the mean and the spread over seeds."""
    preload_module("denoise.training.table")
    from denoise.training.table import write_table

    typer.echo(write_table(sweep, metric))


def tune(
    overrides: Annotated[
        list[str],
        typer.Argument(
            help="Those of `python -m denoise.train`, with ranges to search: model.width=8,16 or "
            "'model.lr=tag(log,interval(1e-4,1e-2))'."
        ),
    ],
    out: Annotated[Path, typer.Option("-o", "--out", help="The search's directory. Repeat it to resume.")],
    trials: Annotated[int, typer.Option(help="The total number of trials.")] = 20,
    config_dir: Annotated[Path | None, typer.Option(help="A directory of your own configs.")] = None,
    device: Device = "auto",
) -> None:
    """Search an experiment's settings with Optuna, for the best validation metric."""
    preload_module("denoise.tune")
    from denoise.tune import tune

    ranked = tune(overrides, out, trials=trials, config_dir=config_dir, device=device)
    typer.echo("\nThe trials, best first:")
    for trial in ranked:
        typer.echo(f"  {trial.metric} {trial.value:<8.4g} {trial.directory}  {' '.join(trial.overrides)}")


def fetch(
    backbones: Annotated[list[str] | None, typer.Argument(help="timm names; by default B0 and B7.")] = None,
) -> None:
    """Download ImageNet weights into the cache, for nodes with no network."""
    from denoise.mergers.models.backbone import PREFETCHED_BACKBONES, fetch_weights

    for name in backbones or PREFETCHED_BACKBONES:
        typer.echo(f"{name}: {fetch_weights(name)}")
