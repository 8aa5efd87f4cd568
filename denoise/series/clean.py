"""`denoise.clean`: noise removal for arrays, series objects and files."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, overload

import numpy as np
from tqdm import tqdm

from denoise.errors import DenoiseError
from denoise.registry import load_plugins
from denoise.runtime.files import check_destinations, escape_surrogates
from denoise.series.cleaning.batch import Cleaned, CleaningConfig, Failure, clean_groups
from denoise.series.cleaning.learning import ModelConfig, require_positive
from denoise.series.cleaning.plan import check_output_ownership, plan_jobs
from denoise.series.cleaning.removal import RemovalConfig
from denoise.series.cleaning.results import clean_recording
from denoise.series.cleaning.summary import format_summary
from denoise.series.io.base import NoRowsError
from denoise.series.io.options import Names, ReadOptions, normalize_list
from denoise.series.io.recording import NoiseSample, find_single_source, open_data
from denoise.series.io.sources import Source, find_sources

__all__ = ["Cleaned", "clean"]

log = logging.getLogger(__name__)


@overload
def clean(data: str | Path | Sequence[str | Path], output: str | Path, **options: Any) -> Cleaned: ...
@overload
def clean(data: object, *, details: Literal[True], **options: Any) -> Cleaned: ...
@overload
def clean(data: Sequence[Any], *, details: Literal[False] = False, **options: Any) -> np.ndarray: ...
@overload
def clean[Data](data: Data, *, details: Literal[False] = False, **options: Any) -> Data: ...
def clean(  # type: ignore[misc]  # the overloads leave the list of keywords to this signature
    data: Any,
    output: str | Path | None = None,
    *,
    method: str = "auto",
    period: float | None = None,
    noise: Any = None,
    noise_from: tuple[float, float] | None = None,
    remove: str | float | Sequence[str | float] | None = None,
    columns: Names | None = None,
    time: Names | None = None,
    time_unit: str | None = None,
    time_format: str | None = None,
    rate: float | None = None,
    by: Names | None = None,
    missing: str | float | Sequence[str | float] | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    header: int | None = None,
    encoding: str = "utf-8",
    product: str | None = None,
    satellite: str | None = None,
    model: str | Path | None = None,
    save_model: str | Path | None = None,
    plugins: Sequence[str | Path] = (),
    seed: int = 0,
    device: str = "auto",
    scheduler: str | None = None,
    progress: bool = False,
    details: bool = False,
) -> Any:
    """Remove the noise from data in memory or from files, without a clean reference.

    Args:
        data: An array of shape (samples,), or 2-D with time along its longer axis, with NaN where missing;
            a series of pandas, xarray, ObsPy, GWpy or PyCBC; or one or more paths.
        output: For paths only: the output file, or a directory. Each file is written in its input's
            format, with an HTML report beside it.
        method: One of `denoise.series.cleaning.methods.METHODS`.
        period: The period of the signal in seconds, or in samples if the rate is unknown.
        noise: A recording of the same instrument at rest, with the same columns, in any form that `data`
            accepts. Everything in it except its offset is noise.
        noise_from: The start and end of a noise-only segment, from the first row, in the unit of `period`.
        remove: Further components to remove: "background", "tones", "drift", "spikes", frequencies in Hz.
        columns: The columns to clean, by name or 0-based index. By default, all that hold measurements.
        time: The time column, the columns of its components, or "none".
        time_unit: The unit of numeric times: "ns", "us", "ms", "s", "min", "h" or "d".
        time_format: The `datetime.strptime` format of text timestamps.
        rate: The sample rate in Hz, for data without times or with times of unknown unit.
        by: The columns that identify the sensor in a long-format table, or "none".
        missing: Values that mark a missing sample. "none" disables the detection of markers, held values
            and clipping.
        separator: The separator of a text table: "comma", "semicolon", "tab", "space", or a character.
        decimal: The decimal mark of a text table: "point" or "comma".
        header: The 1-based line of a text table that holds the column names, or 0 for none.
        encoding: The encoding of a text table and of its output, such as "cp1252" or "utf-16".
        product: The GRACE product to select, such as "ACC1A".
        satellite: The GRACE satellite to select, such as "C".
        model: The path of a saved model to apply instead of fitting one.
        save_model: The path at which to save the model.
        plugins: Python files that register custom model modules.
        seed: The seed for training.
        device: The device for neural networks: "auto", "cpu", "cuda" or "cuda:N".
        scheduler: The address of a Dask scheduler whose workers share this file system.
        progress: Whether to show progress bars.
        details: Whether to return a `Cleaned` for data in memory, with the cleaned copy as its `data`.

    Returns:
        A cleaned copy of `data`, of the same type and shape. For paths, or with `details`, a `Cleaned`.
    """
    items = data if isinstance(data, list | tuple) else [data]
    given_paths = all(map(_is_path, items)) and bool(items or output)
    if given_paths != (output is not None):
        raise DenoiseError("Files need an output, as in clean('in.csv', 'out.csv'). An array takes none.")
    if scheduler and output is None:
        raise DenoiseError("`scheduler` applies only to files. Omit it for data in memory.")

    def resolve_path(path: str | Path) -> Path:
        """Dask workers have their own working directories."""
        return Path(path).absolute() if scheduler else Path(path)

    require_positive("--rate", rate)
    removal, markers = RemovalConfig.parse(remove), normalize_list(missing)
    options = ReadOptions(
        columns=normalize_list(columns),
        time=normalize_list(time),
        time_unit=time_unit,
        time_format=time_format,
        rate=rate,
        by=normalize_list(by),
        missing=None if markers is None else tuple(map(str, markers)),
        separator=separator,
        decimal=decimal,
        header=header,
        encoding=encoding,
        needs_seconds=bool(period or noise_from or removal.lines),
    )
    other_inputs = [Path(path) for path in (noise, model) if isinstance(path, str | os.PathLike)]
    sample = None
    if noise is not None:
        noise_source = (
            find_single_source(resolve_path(noise), product, satellite) if _is_path(noise) else noise
        )
        # A bare array beside a table or a file has none of the columns that the options name.
        is_bare = _is_array(noise) and (given_paths or not _is_array(data))
        sample = NoiseSample(noise_source, ReadOptions(rate=rate) if is_bare else options)
    model_config = ModelConfig(
        method=method,
        period=period,
        noise=sample.recordings[0] if sample else None,
        noise_from=noise_from,
        remove=removal,
        model=resolve_path(model) if model else None,
        seed=seed,
        device=device,
        progress=progress and not scheduler,
    )
    model_path = resolve_path(save_model) if save_model else None
    config = CleaningConfig(options, model_config, sample, model_path, list(map(resolve_path, plugins)))
    load_plugins(config.plugins)
    if output is None:
        check_destinations(filter(None, [model_path]), other_inputs)
        result = _clean_data(data, config)
        return result if details else result.data
    paths = list(map(resolve_path, items))
    errors: dict[Path, DenoiseError] = {}
    sources = find_sources(paths, product, satellite, errors)
    failures = [Failure(*item) for item in errors.items()]
    return _clean_files(
        sources, failures, [*paths, *other_inputs], resolve_path(output), config, scheduler, progress
    )


def _is_path(item: object) -> bool:
    return isinstance(item, str | os.PathLike)


def _is_array(item: object) -> bool:
    return type(item) in (np.ndarray, np.ma.MaskedArray, list, tuple)


def _clean_data(data: Any, config: CleaningConfig) -> Cleaned:
    name = "The array" if _is_array(data) else f"The {type(data).__name__}"
    opened = open_data(data, name, config.options)
    results = list(
        map(clean_recording, config.create_cleaners(opened.recordings), opened.recordings, strict=True)
    )
    summary = "\n".join(
        line for lines in map(format_summary, opened.recordings, results, strict=True) for line in lines
    )
    log.info(summary)
    return Cleaned(
        summary=summary,
        channels=[channel for each in results for channel in each.channels],
        data=opened.rebuild([each.values for each in results]),
    )


def _clean_files(
    sources: list[Source],
    failures: list[Failure],
    inputs: list[Path],
    output: Path,
    config: CleaningConfig,
    scheduler: str | None,
    progress: bool,
) -> Cleaned:
    empty = [source for source in sources if source.is_empty_day]
    if len(empty) == len(sources):
        raise NoRowsError(empty[0].name)
    groups = plan_jobs([source for source in sources if source not in empty], output)
    if config.save_model and len(groups) > 1:
        raise DenoiseError(
            f"--save-model names one file, and the input needs {len(groups)} models. Give one recording, "
            "or the days of one --product and --satellite."
        )
    jobs = [job for group in groups for job in group]
    written = [path for job in jobs for path in (job.output, job.get_report_path())]
    check_destinations(filter(None, [*written, config.save_model]), inputs)
    check_output_ownership(jobs)

    result, lines = Cleaned(), [f"Skipped {source.name}, which holds no rows." for source in empty]
    hide_progress = not progress or len(jobs) == 1
    for each in tqdm(
        clean_groups(groups, config, scheduler, failures), "Cleaning", len(jobs), disable=hide_progress
    ):
        result.outputs += each.outputs
        result.reports += each.reports
        result.channels += each.channels
        lines.append(each.summary)
    if config.save_model:
        lines.append(f"Saved the model as {config.save_model}. Apply it to other files with --model.")
    return replace(result, summary=escape_surrogates("\n".join(lines)))
