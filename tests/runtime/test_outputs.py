import errno
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
from full_disk import limit_file_size, read_tree

from denoise import DenoiseError
from denoise.runtime.files import write_text
from denoise.runtime.hdf5 import write_hdf5
from denoise.runtime.locks import lock_temporary_directory
from denoise.runtime.outputs import OutputSet
from denoise.training.reports.page import write_page

FIRST_RELEASE_PAGE = Path(__file__).parents[1] / "fixtures" / "first_release_page.html"
NAMES = ("a.csv", "b.csv", "optional.csv")


@pytest.fixture
def outputs(tmp_path):
    return OutputSet("scan", tmp_path / "report.html", NAMES, optional_patterns=["optional.*"])


def write_result(outputs, content, names=NAMES):
    with outputs.replace() as staging:
        for name in (*names, "report.html"):
            write_text(staging / name, content)


def test_a_result_replaces_the_previous_one_and_keeps_other_files(outputs, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    write_result(outputs, "first")
    outputs.check()
    write_result(outputs, "second", NAMES[:2])
    tree = read_tree(tmp_path)
    assert tree.pop("report.html").startswith(b"second\n<!--")
    assert tree == {"a.csv": b"second", "b.csv": b"second", "notes.txt": b"mine"}


def test_a_copied_result_is_still_recognised(outputs, tmp_path_factory):
    write_result(outputs, "first")
    copy = shutil.copytree(outputs.directory, tmp_path_factory.mktemp("copy") / "result")
    write_result(replace(outputs, report=copy / "report.html"), "second")
    assert (copy / "a.csv").read_text() == "second"


@pytest.mark.parametrize("name", [*NAMES, "report.html"])
@pytest.mark.parametrize("edit", [lambda old: old + b"note", lambda old: old.replace(b"first", b"First")])
def test_a_modified_file_is_never_replaced(outputs, tmp_path, name, edit):
    write_result(outputs, "first")
    (tmp_path / name).write_bytes(edit((tmp_path / name).read_bytes()))
    before = read_tree(tmp_path)
    for attempt in (outputs.check, lambda: write_result(outputs, "second")):
        with pytest.raises(DenoiseError, match=f"{name} was modified after denoise wrote it"):
            attempt()
    assert read_tree(tmp_path) == before


def test_a_modified_optional_file_is_not_deleted(outputs, tmp_path):
    write_result(outputs, "first")
    (tmp_path / "optional.csv").write_text("mine")
    write_result(outputs, "second", NAMES[:2])
    assert (tmp_path / "optional.csv").read_text() == "mine"


def test_a_users_file_is_replaced_only_if_named(outputs, tmp_path):
    write_result(outputs, "first", ["a.csv"])
    (tmp_path / "b.csv").write_text("mine")
    with pytest.raises(DenoiseError, match=r"b\.csv, which denoise did not write"):
        write_result(outputs, "second")
    write_result(replace(outputs, named_by_user=["b.csv"]), "second")
    assert (tmp_path / "b.csv").read_text() == "second"


def test_another_command_that_finishes_first_keeps_its_report(outputs, tmp_path):
    recovery = OutputSet("recovery", outputs.report, ["event.json"])
    recovery.check()
    write_result(outputs, "scan")
    before = read_tree(tmp_path)
    with pytest.raises(DenoiseError, match="from an earlier scan, not from an earlier recovery"):
        write_result(recovery, "recovery", ["event.json"])
    assert read_tree(tmp_path) == before


def test_a_full_disk_keeps_the_previous_result_and_the_error_names_the_final_path(outputs, tmp_path):
    write_result(outputs, "first")
    before = read_tree(tmp_path)
    # The second limit fails only when the manifest is appended.
    for byte_count, name in [(500, "a.csv"), (1010, "report.html")]:
        with limit_file_size(byte_count), pytest.raises(DenoiseError, match=f"write {tmp_path / name}: File"):
            write_result(outputs, "x" * 1000)
        assert read_tree(tmp_path) == before


def test_a_failed_first_result_leaves_no_directory(outputs, tmp_path):
    with limit_file_size(10), pytest.raises(DenoiseError):
        write_result(replace(outputs, report=tmp_path / "new/result/report.html"), "x" * 1000)
    assert read_tree(tmp_path) == {}


@pytest.mark.parametrize("failing_call", range(8))
@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space"), KeyboardInterrupt()])
def test_an_interrupted_commit_is_rolled_back(outputs, tmp_path, monkeypatch, failing_call, error):
    write_result(outputs, "first")
    before, calls = read_tree(tmp_path), []

    def rename(source, destination, original=Path.rename):
        calls.append(source)
        if len(calls) == failing_call + 1:
            raise error
        original(source, destination)

    monkeypatch.setattr(Path, "rename", rename)
    with pytest.raises((DenoiseError, KeyboardInterrupt)):
        write_result(outputs, "second")
    assert read_tree(tmp_path) == before


def test_a_process_killed_in_the_commit_mixes_no_results_and_can_be_repeated(outputs, tmp_path, monkeypatch):
    outputs, snapshots = replace(outputs, report=tmp_path / "out/report.html"), []
    write_result(outputs, "first")

    def rename(source, destination, original=Path.rename):
        snapshots.append(shutil.copytree(outputs.directory, tmp_path / str(len(snapshots))))
        original(source, destination)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", rename)
        write_result(outputs, "second")
    assert len(snapshots) == 8
    for snapshot in snapshots:
        assert len({path.read_text()[:5] for path in snapshot.glob("[a-z]*")}) <= 1
        write_result(replace(outputs, report=snapshot / "report.html"), "third")
        assert set(read_tree(snapshot)) == {*NAMES, "report.html"}


def test_concurrent_writers_take_turns(outputs, tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: write_result(outputs, f"{number:05}"), range(12)))
    tree = read_tree(tmp_path)
    assert set(tree) == {*NAMES, "report.html"}
    assert len({content[:5] for content in tree.values()}) == 1


def test_a_temporary_lock_stays_exclusive_while_its_directory_comes_and_goes(tmp_path):
    holder = threading.Lock()

    def hold_lock(_):
        with lock_temporary_directory(tmp_path / "out/lock"):
            assert holder.acquire(blocking=False)
            write_text(tmp_path / "out/lock/file", "")
            (tmp_path / "out/lock/file").unlink()
            holder.release()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(hold_lock, range(100)))
    assert not (tmp_path / "out/lock").exists()


@pytest.mark.parametrize("release", ["0.1", "0.2"])
def test_a_result_without_checksums_is_backed_up_or_refused(outputs, tmp_path, release):
    write_page(outputs.report, "Scan from GPS 1126259446", "", [])
    if release == "0.1":
        outputs.report.write_bytes(FIRST_RELEASE_PAGE.read_bytes().replace(b"A title", b"Scan from GPS 1"))
    for name in NAMES:
        (tmp_path / name).write_text("old, and perhaps edited")
    before = read_tree(tmp_path)
    with pytest.raises(DenoiseError, match=r"from denoise 0\.1 or 0\.2 and has no checksums"):
        replace(outputs, backs_up_legacy_result=False).check()
    outputs.check()
    write_result(outputs, "new", NAMES[:2])
    (backup,) = tmp_path.glob("previous-scan-*")
    assert read_tree(backup) == before
    assert {path.name for path in tmp_path.iterdir()} == {"a.csv", "b.csv", "report.html", backup.name}


@pytest.mark.parametrize(
    "content", [b"", b"\xff\x00", b"[]", b"\n<!-- denoise-manifest {} -->\n", FIRST_RELEASE_PAGE.read_bytes()]
)
def test_another_page_is_not_taken_for_the_report(outputs, content):
    outputs.report.write_bytes(content)
    with pytest.raises(DenoiseError, match="which denoise did not write"):
        outputs.check()


def test_any_file_name_stays_inside_the_manifests_comment(outputs):
    names = ["--><script>.csv", os.fsdecode(b"caf\xe9.csv")]
    for content in ("first", "second"):
        write_result(outputs, content, names)
    assert outputs.report.read_text().count(">") == 1


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_hdf5_raises_an_error_wherever_the_disk_fills(tmp_path, capfd, compression):
    path, samples = tmp_path / "out.h5", np.random.default_rng(0).random(20_000)

    def write_file():
        with write_hdf5(path) as file:
            file["names"] = ["a", "b"]
            file.create_dataset("samples", data=samples, compression=compression).attrs["rate"] = 1

    write_file()
    with h5py.File(path) as file:
        np.testing.assert_array_equal(file["samples"], samples)
    for byte_count in np.linspace(0, path.stat().st_size - 1, 30).astype(int):
        with limit_file_size(byte_count), pytest.raises(OSError, match="File too large"):
            write_file()
    assert capfd.readouterr().err == ""


def test_hdf5_reads_zeros_where_a_write_was_discarded(tmp_path):
    """Uninitialized memory there crashes HDF5, which reads a dataset of strings before it writes one."""

    def write_and_read_back():
        with write_hdf5(tmp_path / "out.h5") as file:
            file["samples"], read_back = np.ones(100_000), np.full(100_000, np.nan)
            file["samples"].read_direct(read_back)
            results.append(read_back)

    results = []
    with limit_file_size(0), pytest.raises(OSError, match="File too large"):
        write_and_read_back()
    np.testing.assert_array_equal(results, np.zeros((1, 100_000)))
