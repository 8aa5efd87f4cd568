"""The `denoise` command. Each subcommand imports its implementation lazily, so that `--help` is fast."""

import io
import sys

import typer

from denoise.cli import clean, export, recover, samples, scan, training
from denoise.errors import DenoiseError
from denoise.runtime.startup import keep_freed_memory

app = typer.Typer(
    help="Pull faint signals out of noise. To train, run `python -m denoise.train experiment=NAME`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command(epilog=clean.EPILOG)(clean.clean)
app.command()(scan.scan)
app.command()(recover.recover)
app.command()(samples.predict)
app.command()(samples.evaluate)
app.command()(export.export)
app.command()(training.tune)
app.command()(training.table)
app.command()(training.fetch)


def main() -> None:
    """Run the command line. A `DenoiseError` is printed without a traceback, with exit status 1."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as on stderr, for file names that are not UTF-8
    keep_freed_memory()
    try:
        app()
    except DenoiseError as error:
        sys.exit(f"Error: {error}")
