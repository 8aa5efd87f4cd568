"""The sections that every training report has."""

from collections.abc import Mapping, Sequence

from denoise.training.reports.page import Section, create_figure, use_report_style


def format_metric(metric: float) -> str:
    return f"{metric:,}" if isinstance(metric, int) else f"{metric:.4g}"


def create_metrics_section(metrics: Mapping[str, float]) -> Section:
    names = dict.fromkeys(key.partition("/")[2] for key in metrics if not key.startswith("train/"))

    def format_cell(key: str) -> str:
        return format_metric(metrics[key]) if key in metrics else ""

    table = [
        {"Metric": name, "Test": format_cell(f"test/{name}"), "Validation": format_cell(f"val/{name}")}
        for name in names
    ]
    return Section(
        "Results", "The test split had no part in training or in choosing the weights.", table=table
    )


@use_report_style()
def create_training_section(history: Sequence[Mapping[str, float]], monitor: str) -> Section:
    figure = create_figure(height=3)
    for axes, key in zip(figure.subplots(1, 2), ("train/loss", f"val/{monitor}"), strict=True):
        rows = [row for row in history if key in row]
        axes.plot([row["step"] for row in rows], [row[key] for row in rows], ".-")
        axes.set(xlabel="Step", ylabel=key)
    return Section("Training", figure=figure)
