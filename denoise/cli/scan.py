"""`denoise scan`."""

from pathlib import Path
from typing import Annotated

import typer

from denoise.cli.options import Device, Plugins, Scheduler
from denoise.registry import load_plugins
from denoise.runtime.startup import preload_module


def scan(
    paths: Annotated[
        list[Path],
        typer.Argument(help="Strain of H1, L1 and optionally V1: files, directories or quoted patterns."),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The output directory.")],
    start: Annotated[float | None, typer.Option(metavar="GPS", help="Search from this time.")] = None,
    end: Annotated[float | None, typer.Option(metavar="GPS", help="Search up to this time.")] = None,
    background: Annotated[
        float | None,
        typer.Option(metavar="DAYS", help="Days of time slides. More resolve lower false-alarm rates."),
    ] = None,
    slides: Annotated[
        int | None, typer.Option(help="The number of time slides, instead of --background.")
    ] = None,
    masses: Annotated[
        str | None, typer.Option(metavar="LOW:HIGH", help="Bounds on the component masses, in solar masses.")
    ] = None,
    inject: Annotated[
        int, typer.Option(metavar="N", help="Measure the sensitive distance with N injections.")
    ] = 0,
    model: Annotated[
        Path | None, typer.Option(help="A run's model.ckpt, instead of the shipped one.")
    ] = None,
    device: Device = "auto",
    scheduler: Scheduler = None,
    plugins: Plugins = None,
) -> None:
    """Find mergers in real strain, with their false-alarm rates and waveforms."""
    preload_module("denoise.mergers.scan")
    from denoise.mergers.scan import scan

    load_plugins(plugins or [])
    result = scan(
        *paths,
        output=output,
        start=start,
        end=end,
        background=background,
        slides=slides,
        masses=masses,
        inject=inject,
        model=model,
        device=device,
        scheduler=scheduler,
    )
    typer.echo(result.summary)
    typer.echo(f"Wrote triggers.csv, report.html and the other results in {output}")
