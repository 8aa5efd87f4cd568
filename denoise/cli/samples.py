"""The commands for 2 s samples: a G2Net directory, or a ggwd file."""

from pathlib import Path
from typing import Annotated

import typer

from denoise.cli.options import Device, Plugins
from denoise.registry import load_plugins
from denoise.runtime.startup import preload_module

Model = Annotated[Path | None, typer.Option(help="A run's model.ckpt, in place of the shipped one.")]
Detectors = Annotated[
    str | None, typer.Option(metavar="H1,L1", help="By default, all that the model and the samples have.")
]


def predict(
    input_path: Annotated[
        Path, typer.Argument(help="A directory in Kaggle G2Net's layout, or ggwd's HDF5 file.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The CSV file to write, as id,target.")],
    model: Model = None,
    detectors: Detectors = None,
    waveforms: Annotated[Path | None, typer.Option(help="An HDF5 file for the recovered signals.")] = None,
    device: Device = "auto",
    plugins: Plugins = None,
) -> None:
    """Score each sample of a G2Net directory with the probability that it contains a merger."""
    preload_module("denoise.mergers.predict")
    from denoise.mergers.predict import predict

    load_plugins(plugins or [])
    result = predict(input_path, output, model=model, detectors=detectors, waveforms=waveforms, device=device)
    typer.echo(result.summary)


def evaluate(
    input_path: Annotated[
        Path, typer.Argument(help="A directory with training_labels.csv and train/, or ggwd's HDF5 file.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="A directory for the metrics and report.")],
    model: Model = None,
    detectors: Detectors = None,
    split: Annotated[
        str | None,
        typer.Option(metavar="all|test", help="By default all, unless the model was trained on this data."),
    ] = None,
    matched_filter: Annotated[
        bool, typer.Option("--matched-filter", help="Run a matched filter in H1 and L1 beside the model.")
    ] = False,
    device: Device = "auto",
    plugins: Plugins = None,
) -> None:
    """Measure how well a model finds the mergers among labelled samples."""
    preload_module("denoise.mergers.evaluate")
    from denoise.mergers.evaluate import evaluate

    load_plugins(plugins or [])
    result = evaluate(
        input_path,
        output,
        model=model,
        detectors=detectors,
        split=split,
        matched_filter=matched_filter,
        device=device,
    )
    typer.echo(result.summary)
