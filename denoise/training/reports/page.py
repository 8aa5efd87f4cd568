"""The self-contained HTML page of every report."""

import base64
import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

from jinja2 import Environment, PackageLoader
from matplotlib import projections, scale, style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.text import Text

from denoise.runtime.files import escape_surrogates, write_text


@dataclass
class Section:
    """A heading with an optional paragraph, table (one mapping per row) and figure."""

    title: str
    text: str = ""
    figure: Figure | None = None
    table: Sequence[Mapping[str, object]] = field(default_factory=list)


@contextmanager
def use_report_style() -> Iterator[None]:
    """Draw with Matplotlib's default settings, axes and log scale, and then restore the caller's.

    Decorate each function that makes a figure with `@report_style()`. Importing GWpy replaces all three.
    """
    callers_axes = projections.get_projection_class("rectilinear")
    callers_log_scale = type(scale.scale_factory("log", axis=cast(Axis, None)))
    _register_classes(Axes, scale.LogScale)
    try:
        with style.context("default"):
            yield
    finally:
        _register_classes(callers_axes, callers_log_scale)


def _register_classes(axes: type[Axes], log_scale: type[scale.ScaleBase]) -> None:
    projections.register_projection(axes)
    # Matplotlib warns of the signature of its own log scale.
    with warnings.catch_warnings(action="ignore", category=PendingDeprecationWarning):
        scale.register_scale(log_scale)


def create_figure(width: float = 10, height: float = 3.5) -> Figure:
    """Return a figure of `width` by `height` inches that needs no display and no pyplot state."""
    return Figure(figsize=(width, height), dpi=100, layout="constrained")


@use_report_style()
def render_png(figure: Figure) -> bytes:
    """Return `figure` rendered as PNG."""
    for label in figure.findobj(Text):  # the font renderer rejects a file name that is not UTF-8
        label.set_text(escape_surrogates(label.get_text()))
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    return buffer.getvalue()


def write_page(path: Path, title: str, summary: str, sections: Sequence[Section]) -> None:
    """Write a page of `title`, the paragraph `summary` and `sections` atomically. All text is escaped."""
    templates = Environment(loader=PackageLoader("denoise.training.reports", ""), autoescape=True)
    templates.filters["png"] = lambda figure: base64.b64encode(render_png(figure)).decode()
    write_text(
        path, templates.get_template("page.html").render(title=title, summary=summary, sections=sections)
    )
