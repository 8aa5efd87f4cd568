"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Plugins = Annotated[
    list[Path] | None, typer.Option("--plugin", help="A Python file that registers the model's own modules.")
]
Device = Annotated[
    str,
    typer.Option(metavar="auto|cpu|cuda[:N]", help="Where networks run. auto takes a GPU that can run them."),
]
Scheduler = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS", help="A Dask scheduler whose workers do the work. They must see the same files."
    ),
]
