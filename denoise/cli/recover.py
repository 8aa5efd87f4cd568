"""`denoise recover`."""

from pathlib import Path
from typing import Annotated

import typer

from denoise.cli.options import Device
from denoise.runtime.startup import preload_module


def recover(
    paths: Annotated[
        list[str], typer.Argument(help="Strain of any of H1, L1 and V1: files, directories or patterns.")
    ],
    at: Annotated[float, typer.Option(metavar="GPS", help="Search within 0.2 s of this time.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The output directory.")],
    seed: Annotated[int, typer.Option(help="The same seed gives the same result.")] = 0,
    device: Device = "auto",
) -> None:
    """Recover the merger at one time, with its uncertainty, and subtract the glitches from the strain."""
    preload_module("denoise.mergers.recover")
    from denoise.mergers.recover import recover

    typer.echo(recover(*paths, at=at, output=output, seed=seed, device=device).summary)
    typer.echo(f"Wrote event.json, event.h5, report.html, data.wav and signal.wav in {output}")
