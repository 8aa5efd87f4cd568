"""Scans of many jobs give one result, however they are run. Short chunks keep the tests fast."""

import os
import signal
from functools import partial

import h5py
import pytest
import torch
from commands import Command
from dask_cluster import dask_cluster

import denoise
from denoise.mergers import shipped
from denoise.mergers.search import job, plan, schedule
from denoise.mergers.search.job_result import JobResult
from experiments.simulated_strain import GPS_START, save_gwosc, simulate_strain

RATE, SECONDS, CHUNK_SECONDS, FILE_SECONDS = 1024, 96, 16, 12
MERGERS = ((4 * FILE_SECONDS + 0.05, 16.0), (70.0, 12.0))
OPTIONS = {"slides": 2, "inject": 6}
TABLES = ("triggers.csv", "background.csv", "injections.csv")


@pytest.fixture(scope="module", autouse=True)
def short_chunks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plan, "MAX_CHUNK_SECONDS", CHUNK_SECONDS)
        yield


def write_files(directory, seconds):
    for name, row in zip(("H1", "L1"), simulate_strain(SECONDS, RATE, 1, MERGERS), strict=False):
        for start in range(0, SECONDS, seconds):
            part = row[start * RATE : (start + seconds) * RATE]
            save_gwosc(directory / name / f"{start}.hdf5", name, part, RATE, GPS_START + start)
    return directory


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return write_files(tmp_path_factory.mktemp("strain"), FILE_SECONDS)


def read_tables(directory):
    return [(directory / name).read_text() for name in TABLES]


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    """From one file a detector."""
    directory = tmp_path_factory.mktemp("whole")
    denoise.scan(write_files(directory / "strain", SECONDS), output=directory / "output", **OPTIONS)
    return read_tables(directory / "output")


def kill_at_third_job():
    def save(result, path, original_save=JobResult.save):
        if len(list(path.parent.glob("*.job"))) == 2:
            os.kill(os.getpid(), signal.SIGKILL)
        original_save(result, path)

    plan.MAX_CHUNK_SECONDS, JobResult.save = CHUNK_SECONDS, save


def test_killed_scan_of_many_files_resumes_to_the_single_file_result(files, expected, tmp_path, monkeypatch):
    arguments = "scan", files, "-o", tmp_path, "--slides", 2, "--inject", 6
    install_kill = partial(exec, f"import runpy; runpy.run_path({__file__!r})['kill_at_third_job']()", {})
    assert Command("denoise", *arguments, before=install_kill).wait() == -signal.SIGKILL
    executed_jobs = []
    monkeypatch.setattr(
        schedule, "run_job", lambda task, run=schedule.run_job: executed_jobs.append(task) or run(task)
    )
    result = denoise.scan(files, output=tmp_path, **OPTIONS)
    assert len(executed_jobs) == SECONDS // CHUNK_SECONDS - 2
    assert read_tables(tmp_path) == expected
    assert not list(tmp_path.glob(".*"))
    assert sorted(result.triggers["gps_time"][:2] - GPS_START) == pytest.approx([48.05, 70], abs=0.02)


def test_a_cluster_that_loses_a_worker_gives_the_local_result(files, expected, tmp_path, monkeypatch):
    with dask_cluster(tmp_path) as (address, workers):

        def save(result, path, original_save=JobResult.save):
            workers[0].kill()
            original_save(result, path)

        monkeypatch.setattr(JobResult, "save", save)
        monkeypatch.chdir(files.parent)
        denoise.scan(f"{files.name}/*/*.hdf5", output=tmp_path / "output", scheduler=address, **OPTIONS)
    assert read_tables(tmp_path / "output") == expected


def test_damaged_files_are_reported_and_excluded_from_the_live_time(tmp_path):
    write_files(tmp_path, 32)
    truncated, corrupt = tmp_path / "L1/0.hdf5", tmp_path / "H1/32.hdf5"
    truncated.write_bytes(truncated.read_bytes()[:100_000])
    with h5py.File(corrupt, "r+") as file:
        samples, attributes = file["strain/Strain"][()], dict(file["strain/Strain"].attrs)
        del file["strain/Strain"]
        dataset = file.create_dataset("strain/Strain", data=samples, chunks=(RATE,), compression="gzip")
        dataset.attrs.update(attributes)
        dataset.id.write_direct_chunk((20 * RATE,), b"not gzip")
    result = denoise.scan(tmp_path, slides=0)
    assert str(truncated) in result.summary
    assert str(corrupt) in result.summary
    assert result.analysed == [pytest.approx((GPS_START + 64.45, GPS_START + 95.7), abs=0.01)]


def test_slide_count_is_raised_when_unflagged_data_is_missing():
    from pycbc.types import TimeSeries

    strain = simulate_strain(48, RATE)[:2]
    strain[0, 24 * RATE :] = float("nan")
    result = denoise.scan(*(TimeSeries(row, 1 / RATE, GPS_START) for row in strain), background=90 / 86400)
    assert result.analysed_seconds == pytest.approx(23.25, abs=0.01)
    assert 90 <= result.background_seconds < 90 + 23.25
    assert not result.notes


def test_job_files_of_another_format_are_ignored_and_removed(files, expected, tmp_path, monkeypatch):
    def save_unreadable_and_interrupt(_, path):
        path.write_bytes(b"a job file of another format")
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(schedule, "JOB_FORMAT_VERSION", schedule.JOB_FORMAT_VERSION - 1)
        patch.setattr(JobResult, "save", save_unreadable_and_interrupt)
        with pytest.raises(KeyboardInterrupt):
            denoise.scan(files, output=tmp_path, **OPTIONS)
    assert len(list(tmp_path.rglob("*.job"))) == 1
    denoise.scan(files, output=tmp_path, **OPTIONS)
    assert read_tables(tmp_path) == expected
    assert not list(tmp_path.rglob("*.job"))


def test_a_job_restores_the_callers_thread_count():
    task = job.JobConfig(job.SearchConfig(shipped.SCAN_CHECKPOINT, "", None, "cpu"), {}, 0, 0)
    original_count = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        job.run_job(task)
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(original_count)
