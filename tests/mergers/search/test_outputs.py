import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from full_disk import limit_file_size, read_tree

import denoise
from denoise.mergers.search import outputs
from experiments.simulated_strain import save_gwosc, simulate_strain


def test_job_files_survive_an_error_and_are_deleted_after_success(tmp_path):
    def fail_after_one_job():
        with outputs.open_job_directory(tmp_path / "out") as job_directory:
            (job_directory / "a.job").write_text("")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail_after_one_job()
    with outputs.open_job_directory(tmp_path / "out"):
        assert (tmp_path / "out/.unfinished-scan/a.job").exists()
    assert read_tree(tmp_path / "out") == {}


def test_a_second_scan_waits_for_the_first(tmp_path, monkeypatch):
    is_waiting = threading.Event()
    monkeypatch.setattr("denoise.runtime.locks.log.info", lambda *_: is_waiting.set())

    def run_second_scan():
        with outputs.open_job_directory(tmp_path / "out") as job_directory:
            return [path.name for path in job_directory.iterdir()]

    with ThreadPoolExecutor(1) as pool:
        with outputs.open_job_directory(tmp_path / "out") as job_directory:
            second = pool.submit(run_second_scan)
            assert is_waiting.wait(60)
            (job_directory / "a.job").write_text("")
        assert second.result() == [".lock"]


def test_a_full_disk_or_an_edited_table_keeps_the_previous_scan(tmp_path):
    for detector, samples in zip(("H1", "L1"), simulate_strain(8, 2048), strict=False):
        save_gwosc(tmp_path / f"{detector}.hdf5", detector, samples, 2048)
    result = denoise.scan(tmp_path, output=tmp_path, slides=2)
    before = read_tree(tmp_path)
    with limit_file_size(5000), pytest.raises(denoise.DenoiseError, match="File too large"):
        outputs.write_scan(tmp_path, result)
    assert read_tree(tmp_path) == before
    (tmp_path / "triggers.csv").write_bytes(before["triggers.csv"] + b"checked\n")
    with pytest.raises(denoise.DenoiseError, match=r"triggers\.csv was modified"):
        outputs.check_output_directory(tmp_path, [], has_injections=False)
