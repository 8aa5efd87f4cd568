"""Summarizing a sweep: one row for each setting, over its seeds."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from denoise.errors import DenoiseError
from denoise.runtime.files import atomic_path
from denoise.runtime.spreadsheet import escape_formulas
from denoise.training.reports.page import create_figure, render_png, use_report_style
from denoise.training.runs.directory import RunDirectory
from denoise.training.runs.settings import flatten_settings

HEADLINE_METRICS = tuple(
    f"test/{name}"
    for name in ("auc", "auc_h1l1", "auc_matched_filter", "accuracy", "found_at_1pct", "snr_db", "rmse")
)
NOT_SETTINGS = ("seed", "run_dir", "name", "logger")


def summarize_sweep(sweep: Path, metrics: Sequence[str] | None = None) -> tuple[pd.DataFrame, list[Path]]:
    """Return a table of `run`, `seeds`, `data` and each metric's `mean` and `std`; and unfinished runs."""
    directories = [RunDirectory(path.parent) for path in sorted(sweep.rglob("run.json"))]
    finished = [directory for directory in directories if directory.is_finished]
    if not finished:
        raise DenoiseError(f"There is no finished run below {sweep}. Name the sweep's `run_dir`.")
    results = pd.DataFrame([directory.read_metrics() for directory in finished])
    unknown = [name for name in metrics or [] if name not in results]
    if unknown:
        raise DenoiseError(f"No run has the metric {unknown[0]!r}. They have {', '.join(results.columns)}.")
    chosen = list(metrics or [name for name in HEADLINE_METRICS if name in results] or results.columns[:1])
    configs = [directory.read_config() for directory in finished]
    results["run"], results["seed"] = _create_labels(configs), [config["seed"] for config in configs]
    results["data"] = [directory.read_record()["data"] for directory in finished]
    groups = results.drop_duplicates(["run", "seed", "data"], keep="last").groupby(
        ["run", "data"], sort=False
    )
    table = groups[chosen].agg(["mean", "std"])
    table.columns = [" ".join(pair) for pair in table.columns]
    table.insert(0, "seeds", groups.size())
    # An experiment that reports none of the metrics is omitted.
    table = table.dropna(how="all", subset=table.columns[1:]).reset_index()
    # Unfinished jobs include those that failed before they could write anything but a log.
    started = {path.parent for path in sweep.rglob("train.log")} | {
        directory.path for directory in directories
    }
    return table, sorted(started - {directory.path for directory in finished})


def write_table(sweep: Path, metrics: Sequence[str] | None = None) -> str:
    """Write `summary.csv` and `summary.png` into `sweep`, and return the table as text."""
    table, unfinished = summarize_sweep(sweep, metrics)
    names = [column.removesuffix(" mean") for column in table.columns if column.endswith(" mean")]
    with atomic_path(sweep / "summary.csv") as scratch:
        table.assign(run=escape_formulas(table["run"])).to_csv(scratch, index=False)
    with atomic_path(sweep / "summary.png") as scratch:
        scratch.write_bytes(render_png(_draw_summary(table, names)))
    shown = table[["run", "seeds"]].assign(
        **{
            name: list(map(_format_cell, table[f"{name} mean"], table[f"{name} std"], strict=True))
            for name in names
        }
    )
    lines = [shown.to_string(index=False), "", *dict.fromkeys(table["data"])]
    lines += [f"Left out, as it is not finished: {path}" for path in unfinished]
    return "\n".join([*lines, f"Wrote summary.csv and summary.png in {sweep}"])


def _create_labels(configs: Sequence[dict]) -> list[str]:
    """Each run's experiment, with the settings in which it differs from others of that experiment."""
    settings = [
        flatten_settings({k: v for k, v in config.items() if k not in NOT_SETTINGS}) for config in configs
    ]
    labels = []
    for config, own in zip(configs, settings, strict=True):
        peers = [other for c, other in zip(configs, settings, strict=True) if c["name"] == config["name"]]
        varied = [f"{key}={value}" for key, value in own.items() if any(p.get(key) != value for p in peers)]
        labels.append(" ".join([config["name"], *varied]))
    return labels


def _format_cell(mean: float, spread: float) -> str:
    return "" if pd.isna(mean) else f"{mean:.4g}" + ("" if pd.isna(spread) else f" ± {spread:.2g}")


@use_report_style()
def _draw_summary(table: pd.DataFrame, names: Sequence[str]) -> Figure:
    figure = create_figure(3 + 3 * len(names), 1.2 + 0.35 * len(table))
    panels = figure.subplots(1, len(names), sharey=True, squeeze=False)[0]
    for axes, name in zip(panels, names, strict=True):
        axes.errorbar(
            table[f"{name} mean"], table.index, xerr=table[f"{name} std"].fillna(0), fmt="o", capsize=3
        )
        axes.set_xlabel(name)
        axes.grid(alpha=0.3)
    panels[0].set_yticks(table.index, table["run"], parse_math=False)
    panels[0].set_ylim(len(table) - 0.5, -0.5)
    return figure
