import os

import gwframe
import numpy as np
import pytest

from denoise import DenoiseError
from denoise.mergers.io.catalogue import find_strain

GPS, RATE = 1_000_000_000, 1024
STRAIN = 1e-21 * np.random.default_rng(0).standard_normal((2, RATE))


@pytest.fixture
def frames(tmp_path):
    """Two consecutive frame files, in a directory whose name has a space."""
    (tmp_path / "my data").mkdir()
    paths = [tmp_path / f"my data/H-SIM-{GPS + second}-1.gwf" for second in range(2)]
    for second, path in enumerate(paths):
        gwframe.write(path, {"H1:RAW": -STRAIN[second], "H1:CLEAN": STRAIN[second]}, GPS + second, RATE)
    return paths


@pytest.mark.parametrize(
    ("name", "entry"),
    [
        ("a.ffl", "{path} {gps} 1 0 0"),
        ("a.FFL", "{relative}\t{gps}.000000 1.000000  0.000000 0.000000"),
        ("a.lcf", "H SIM {gps} 1 {relative}"),
        ("a.lcf", "H SIM {gps} 1 file://localhost{path}"),
        ("a.lcf", "- - - - {uri}"),
        ("a.cache", "{path}"),
    ],
)
def test_each_form_of_list_gives_the_strain_of_its_files(tmp_path, frames, name, entry):
    lines = [
        entry.format(path=path, relative=path.relative_to(tmp_path), uri=path.as_uri(), gps=GPS + second)
        for second, path in enumerate(frames)
    ]
    (tmp_path / name).write_text("\r\n".join(["# frames", *lines, "", ""]), encoding="utf-8-sig")
    index = find_strain(f"{tmp_path / name}#CLEAN")
    assert (index.files, index.skipped) == (frames, ())
    np.testing.assert_array_equal(index.read("H1", GPS, GPS + 2).samples, STRAIN.ravel())


def test_nested_and_cyclic_lists_and_a_missing_file(tmp_path, frames):
    (tmp_path / "all.ffl").write_text(f"my data/part.ffl {GPS} 2\nabsent.gwf {GPS + 2} 1 0 0\n")
    (tmp_path / "my data/part.ffl").write_text(f"{frames[0].name} {GPS} 1 0 0\n../all.ffl {GPS} 3\n")
    index = find_strain(f"{tmp_path}/all.ffl#CLEAN")
    assert list(index.spans("H1")) == [(GPS, GPS + 1)]
    assert "absent.gwf cannot be opened: No such file" in str(*index.skipped)


def test_a_path_may_be_relative_to_the_working_directory(tmp_path, frames, monkeypatch):
    monkeypatch.chdir(frames[0].parent)
    directory = tmp_path / os.fsdecode(b"caf\xe9")
    directory.mkdir()
    (directory / "a.ffl").write_text(f"{frames[0].name} {GPS} 1 0 0\n")
    np.testing.assert_array_equal(
        find_strain(f"{directory}/a.ffl#CLEAN").read("H1", GPS, GPS + 1).samples, STRAIN[0]
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"# nothing\n", "lists no files"),
        (b"\nH SIM 1 1 osdf:///frames/a.gwf\n", "in line 2, which is not a local file"),
        (b"caf\xe9.gwf 1 1 0 0\n", "is not UTF-8 text: it has the byte 0xe9"),
    ],
)
def test_an_unusable_list_is_reported_with_its_cause(tmp_path, content, message):
    (tmp_path / "a.lcf").write_bytes(content)
    with pytest.raises(DenoiseError, match=message):
        find_strain(tmp_path / "a.lcf")


def test_listed_directory_is_not_reported_as_damaged(tmp_path):
    (tmp_path / "frames").mkdir()
    (tmp_path / "a.ffl").write_text(f"frames {GPS} 1 0 0\n")
    with pytest.raises(DenoiseError, match="cannot be opened: Is a directory"):
        find_strain(tmp_path / "a.ffl")
