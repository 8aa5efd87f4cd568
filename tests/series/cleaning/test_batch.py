import numpy as np
import pandas as pd
import pytest
from full_disk import limit_file_size, read_tree

import denoise
from denoise import DenoiseError
from denoise.series.cleaning import batch
from denoise.training.reports.page import write_page
from experiments.simulated_grace import write_day


@pytest.fixture(autouse=True)
def skip_figures(monkeypatch):
    monkeypatch.setattr(
        batch, "write_report", lambda path, recording, _: write_page(path, recording.name, "", [])
    )


def write_table(path, seed=0):
    path.parent.mkdir(exist_ok=True)
    times = np.arange(1000) / 50
    values = np.sin(times) + np.random.default_rng(seed).normal(0, 0.2, len(times))
    pd.DataFrame({"Time (s)": times, "x": values}).to_csv(path, index=False)
    return path


def test_a_report_does_not_make_an_original_of_the_same_stem_replaceable(tmp_path):
    original = write_table(tmp_path / "raw/walk.csv")
    denoise.clean(original, tmp_path / "raw/walk.tsv", method="wavelet")
    before = read_tree(tmp_path / "raw")
    with pytest.raises(DenoiseError, match=r"walk\.csv, which denoise did not write"):
        denoise.clean(write_table(tmp_path / "day2/walk.csv", seed=1), tmp_path / "raw", method="wavelet")
    assert read_tree(tmp_path / "raw") == before


def test_an_edited_output_is_replaced_only_if_named(tmp_path):
    source, output = write_table(tmp_path / "walk.csv"), tmp_path / "out/walk.csv"
    denoise.clean(source, output.parent, method="wavelet")
    output.write_text("edited")
    with pytest.raises(DenoiseError, match="was modified after denoise wrote it"):
        denoise.clean(source, output.parent, method="wavelet")
    denoise.clean(source, output, method="wavelet")
    assert len(pd.read_csv(output)) == 1000


def test_a_full_disk_keeps_the_previous_output_and_its_report(tmp_path):
    output = tmp_path / "out/walk.csv"
    denoise.clean(write_table(tmp_path / "first.csv"), output, method="wavelet")
    before, second = read_tree(output.parent), write_table(tmp_path / "second.csv", seed=1)
    with limit_file_size(5000), pytest.raises(DenoiseError, match=f"Cannot write {output}"):
        denoise.clean(second, output, method="wavelet")
    assert read_tree(output.parent) == before


def test_the_other_files_are_cleaned_after_a_damaged_one(tmp_path):
    paths = [write_table(tmp_path / name) for name in ("a.csv", "b.h5", "c.bin", "d.csv")]
    paths[1].write_bytes(b"\x89HDF\r\n\x1a\n truncated")
    paths[2].write_bytes(bytes(range(256)))
    with pytest.raises(DenoiseError, match=r"(?s)2 of 4 files were not cleaned.*b\.h5.*c\.bin") as raised:
        denoise.clean(paths, tmp_path / "out", method="wavelet")
    assert set(read_tree(tmp_path / "out")) == {"a.csv", "a.html", "d.csv", "d.html"}
    assert str(raised.value).count(f"Wrote {tmp_path / 'out'}") == 2


def test_a_damaged_day_does_not_stop_the_days_that_share_its_model(tmp_path):
    days = [write_day(tmp_path, day, "C", seconds=100) for day in range(3)]
    content = days[1].read_bytes()
    days[1].write_bytes(content[:-5000] + b"\n\x00 damaged\n" + content[-5000:])
    with pytest.raises(DenoiseError, match=f"(?s)1 of 3 files were not cleaned.*{days[1].name}"):
        denoise.clean(days, tmp_path / "out", method="wavelet", columns=["lin_accl_y"])
    assert sorted(path.stem for path in (tmp_path / "out").glob("*.csv")) == [days[0].stem, days[2].stem]
