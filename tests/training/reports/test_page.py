import os
import subprocess
import sys

from denoise.training.reports.page import Section, create_figure, write_page

DRAW_AROUND_GWPY = """
import matplotlib
from denoise.training.reports.page import create_figure, render_png, use_report_style

@use_report_style()
def draw():
    figure = create_figure(3, 2)
    axes = figure.subplots()
    axes.loglog([1, 20], [3, 50], label="a curve")
    axes.legend()
    return figure

def settings():
    axes = create_figure().subplots()
    axes.set_xscale("log")
    return dict(matplotlib.rcParams.copy().find_all("^(?!backend)")), type(axes), type(axes.xaxis._scale)

plain, before = settings(), render_png(draw())
import gwpy.plot
changed = settings()
assert all(one != other for one, other in zip(plain, changed))
assert render_png(draw()) == before
assert settings() == changed
"""


def test_users_text_is_escaped_and_a_file_name_need_not_be_utf8(tmp_path):
    name = os.fsdecode(b"<b>caf\xe9.csv")
    figure = create_figure(2, 1)
    figure.suptitle(name)
    write_page(tmp_path / "report.html", name, name, [Section(name, name, figure, [{name: name}])])
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<b>" not in page
    assert page.count(r"&lt;b&gt;caf\udce9.csv") == 8


def test_gwpy_does_not_change_figures_and_keeps_its_settings():
    subprocess.run([sys.executable, "-W", "error::UserWarning", "-c", DRAW_AROUND_GWPY], check=True)
