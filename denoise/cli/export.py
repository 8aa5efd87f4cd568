"""The `export` command."""

from pathlib import Path
from typing import Annotated

import typer

from denoise.cli.options import Plugins
from denoise.registry import load_plugins
from denoise.runtime.startup import preload_module


def export(
    checkpoint: Annotated[Path, typer.Argument(help="A run's model.ckpt: a U-Net, a CAE or a classifier.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="FILE.onnx, or FILE.pt2 for torch.export.")],
    plugins: Plugins = None,
) -> None:
    """Write a model as ONNX or .pt2 with a dynamic batch size, verified against the original."""
    preload_module("denoise.exporting.export")
    from denoise.exporting.export import export

    load_plugins(plugins or [])
    typer.echo(export(checkpoint, output).summary)
