"""`denoise clean`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from denoise.cli.options import Device, Plugins, Scheduler
from denoise.errors import DenoiseError
from denoise.runtime.startup import preload_module
from denoise.series.cleaning.methods import METHODS

EPILOG = "Methods:\n\n" + "\n\n".join(f"{name}: {method.description}" for name, method in METHODS.items())
LIST_OPTIONS = ("columns", "time", "by", "missing")  # comma-separated, or repeated


def _parse_span(text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    start, _, end = text.partition(":")
    try:
        return float(start), float(end)
    except ValueError as error:
        raise DenoiseError(f"--noise-from {text} is not two numbers. Write it like 0:12.5.") from error


def _make_option(text: str, metavar: str) -> Any:
    return typer.Option(help=text, metavar=metavar)


def clean(
    context: typer.Context,
    files: Annotated[
        list[Path],
        typer.Argument(
            help="CSV, xlsx, Parquet, NetCDF, HDF5, MAT, npy, npz, WAV, miniSEED, SAC, or GRACE days."
        ),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write, or a directory.")],
    method: Annotated[str, typer.Option(help="One of the methods below.")] = "auto",
    period: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="The signal's period, if known.")
    ] = None,
    noise: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A recording at rest, with the same columns. All of it is noise."),
    ] = None,
    noise_from: Annotated[
        str | None,
        typer.Option(metavar="START:END", help="A noise-only segment, in seconds from the start."),
    ] = None,
    remove: Annotated[
        list[str] | None,
        typer.Option(
            metavar="WHAT", help="Also remove any of background, tones, drift, spikes, or a line such as 50."
        ),
    ] = None,
    columns: Annotated[
        list[str] | None, _make_option("Columns to clean, by name or number from 1.", "A,B")
    ] = None,
    time: Annotated[
        list[str] | None, _make_option("The time column, or its parts, or none.", "COLUMN")
    ] = None,
    time_unit: Annotated[
        str | None, _make_option("The unit of numeric times: ns, us, ms, s, min, h or d.", "UNIT")
    ] = None,
    time_format: Annotated[
        str | None, _make_option("The format of text timestamps, such as '%d.%m.%Y %H:%M'.", "FORMAT")
    ] = None,
    rate: Annotated[float | None, _make_option("The sample rate of a file without times.", "HZ")] = None,
    by: Annotated[
        list[str] | None, _make_option("The column that identifies the sensor, or none.", "COLUMN")
    ] = None,
    missing: Annotated[
        list[str] | None, _make_option("Values that mark a missing sample. none disables detection.", "A,B")
    ] = None,
    separator: Annotated[
        str | None, _make_option("comma, semicolon, tab, space, or a character.", "CHAR")
    ] = None,
    decimal: Annotated[str | None, _make_option("The decimal mark.", "point|comma")] = None,
    header: Annotated[
        int | None, _make_option("The line that names the columns; 0 for none.", "LINE")
    ] = None,
    encoding: Annotated[str, _make_option("The encoding of a text table, such as cp1252.", "NAME")] = "utf-8",
    product: Annotated[
        str | None, _make_option("The GRACE product to select, such as ACC1A.", "NAME")
    ] = None,
    satellite: Annotated[
        str | None, _make_option("The GRACE satellite to select, such as C.", "LETTER")
    ] = None,
    model: Annotated[Path | None, typer.Option(help="Apply this saved model, with no training.")] = None,
    save_model: Annotated[Path | None, typer.Option(help="Save the model here, for --model.")] = None,
    seed: Annotated[int, typer.Option(help="The same seed gives the same result.")] = 0,
    device: Device = "auto",
    scheduler: Scheduler = None,
    plugins: Plugins = None,
) -> None:
    """Remove the noise from a series with no clean reference, and write a report beside the output."""
    if all(file.is_file() for file in files):  # an invalid path fails without importing torch
        preload_module("denoise.series.cleaning.cleaner")
    from denoise.series.clean import clean

    # Every other option is a keyword of `clean`, under the same name.
    options = {name: value for name, value in context.params.items() if name != "files"}
    options |= {name: ",".join(options[name]).split(",") if options[name] else None for name in LIST_OPTIONS}
    options |= {"noise_from": _parse_span(noise_from), "plugins": plugins or []}
    typer.echo(clean(files, **options, progress=sys.stderr.isatty()).summary)
