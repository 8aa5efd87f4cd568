import os
import runpy
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from dask_cluster import dask_cluster
from typer.testing import CliRunner

import denoise
from denoise import DenoiseError
from denoise.cli import app
from denoise.series.cleaning import batch, cleaner
from denoise.series.io.recording import read_recording
from denoise.training.reports.page import write_page

SIMULATED = runpy.run_path(str(Path(__file__).parents[2] / "experiments/simulated_grace.py"))
TIMES = np.arange(3000) / 50
TRUTH = np.sin(TIMES) + (TIMES > 30)
NOISY = TRUTH + 0.2 * np.random.default_rng(0).normal(size=3000)


def write_csv(path, times=TIMES, name="x"):
    pd.DataFrame({"Time (s)": times, name: NOISY}).to_csv(path, index=False)
    return path


@pytest.fixture
def learn_calls(monkeypatch):
    """The arguments of each call of `learn_cleaner`."""
    calls, learn_cleaner = [], cleaner.learn_cleaner

    def spy(channels, **options):
        calls.append({"channels": channels, **options})
        return learn_cleaner(channels, **options)

    monkeypatch.setattr(cleaner, "learn_cleaner", spy)
    return calls


def test_the_command_writes_the_rows_a_report_and_a_summary(tmp_path, learn_calls):
    source = write_csv(tmp_path / "my walk.csv", name="<b>$x$</b>")
    options = ["--method", "wavelet", "--period", "6.28", "--noise-from", "0.91:2.23", "--columns", "2"]
    result = CliRunner().invoke(app, ["clean", str(source), "-o", str(tmp_path / "out.csv"), *options])

    assert result.exit_code == 0, result.exception
    output = pd.read_csv(tmp_path / "out.csv")
    pd.testing.assert_series_equal(output["Time (s)"], pd.read_csv(source)["Time (s)"])
    assert np.std(output["<b>$x$</b>"] - TRUTH) < 0.1
    removed = np.sqrt(np.mean((output["<b>$x$</b>"] - NOISY) ** 2))
    assert f"method wavelet; removed {removed:.3g} rms" in result.output
    report = (tmp_path / "out.html").read_text(encoding="utf-8")
    assert ("<img" in report, "&lt;b&gt;" in report, "<b>" in report) == (True, True, False)
    assert learn_calls[0]["period"] == pytest.approx(314)
    np.testing.assert_array_equal(learn_calls[0]["noise_reference"]["<b>$x$</b>"][0], NOISY[46:112])


def test_array_keeps_its_shape_dtype_and_nans():
    array = np.array([NOISY, np.full(3000, 7), -NOISY], np.float32)
    array[0, 100:110] = np.nan
    original = array.copy()

    cleaned = denoise.clean(array, method="wavelet")

    np.testing.assert_array_equal(array, original)
    np.testing.assert_array_equal(np.isnan(cleaned), np.isnan(array))
    assert (cleaned.dtype, set(cleaned[1])) == (np.float32, {7})
    assert max(np.nanstd(cleaned[0] - TRUTH), np.std(cleaned[2] + TRUTH)) < 0.1


@pytest.mark.parametrize("values", [[1.5], [1.5, 0.5, 4.0], [2.0] * 50, [np.nan] * 5])
def test_tiny_or_constant_input_is_returned(values):
    np.testing.assert_array_equal(np.isnan(denoise.clean(values)), np.isnan(values))


def test_a_saved_model_is_applied_without_learning_but_not_at_another_rate(tmp_path, learn_calls):
    model = tmp_path / "model.ckpt"
    first = denoise.clean(NOISY, rate=50, method="wavelet", save_model=model)
    np.testing.assert_array_equal(denoise.clean(NOISY, rate=50, model=model), first)
    assert len(learn_calls) == 1
    with pytest.raises(DenoiseError, match="trained at 50 Hz"):
        denoise.clean(write_csv(tmp_path / "fast.csv", TIMES / 2), tmp_path / "out.csv", model=model)
    assert not (tmp_path / "out.csv").exists()


def test_days_share_one_model_a_satellite_and_get_one_output_each(tmp_path, learn_calls, monkeypatch):
    monkeypatch.setattr(cleaner, "MAX_TRAINING_SAMPLES", 4000)
    for day in (0, 1):
        with tarfile.open(tmp_path / f"{day}.tgz", "w:gz") as archive:
            for satellite in "CD"[: 2 - day]:
                path = SIMULATED["write_day"](tmp_path, day, satellite, seconds=300)
                archive.add(path, path.name)
    (tmp_path / "ACC1A_2023-06-03_C_04.txt").write_text("# End of YAML header\n")
    inputs = [tmp_path / name for name in ("1.tgz", "ACC1A_2023-06-03_C_04.txt", "0.tgz")]

    result = denoise.clean(inputs, tmp_path / "out", method="wavelet", columns=["lin_accl_y"])

    assert [path.name[6:-7] for path in result.outputs] == ["2023-06-01_C", "2023-06-02_C", "2023-06-01_D"]
    assert [sum(map(len, *call["channels"].values(), strict=True)) for call in learn_calls] == [4000, 3001]
    assert "Skipped ACC1A_2023-06-03_C_04.txt" in result.summary
    days = pd.concat(map(pd.read_csv, result.outputs[:2]))
    times = (days.rcvtime_intg + 1e-6 * days.rcvtime_frac).to_numpy()
    np.testing.assert_array_equal(
        times[:3001], read_recording(tmp_path / "0.tgz", satellite="C").timeline.times
    )
    error = days["lin_accl_y (m/s2)"].to_numpy() - SIMULATED["compute_truth"](times)[:, 1]
    assert np.abs(error[2900:3100]).max() < SIMULATED["NOISE_STDS"][1]


@pytest.mark.parametrize(
    ("source", "output", "options", "message"),
    [
        ("in.csv", "in.csv", {}, "would overwrite the input"),
        ("in.csv", ".", {}, "would overwrite the input"),
        ("in.csv", "link.csv", {}, "would overwrite the input"),
        ("page.html", "page.csv", {}, "would overwrite the input"),
        ("in.csv", "page.csv", {}, "page.html, which denoise did not write"),
        ("in.csv", "out.csv", {"time_unit": "weeks"}, "--time-unit is 'weeks'"),
        ("in.csv", "out.csv", {"time": "clock"}, "Give --time a name"),
        ("in.csv", "out.csv", {"save_model": "in.csv"}, "would overwrite the input"),
        ("in.csv", "out.csv", {"save_model": "out.csv"}, "both be written"),
        ("in.csv", "in.csv/out.csv", {}, "Cannot write"),
        ("in.csv", "out.xlsx", {}, "End the name in"),
        (["in.csv", "page.html"], "out.csv", {}, "Give -o a directory"),
        ("absent.csv", "out.csv", {}, "Cannot read absent.csv"),
        ("in.csv", None, {}, "Files need an output"),
        ("in.csv", "out.csv", {"method": "magic"}, "Unknown method"),
        ("in.csv", "out.csv", {"rate": 0}, "above zero"),
        ("in.csv", "out.csv", {"noise_from": (70, 80)}, "runs from 0 to 59.98 s"),
        ("in.csv", "out.csv", {"noise_from": (0, 0.2)}, "has 10 consecutive"),
        ("in.csv", "out.csv", {"model": "m.ckpt", "period": 3}, "applied as it was learned"),
    ],
)
def test_validation_precedes_training_and_writing(
    tmp_path, monkeypatch, learn_calls, source, output, options, message
):
    monkeypatch.chdir(tmp_path)
    write_csv(tmp_path / "page.html")
    (tmp_path / "link.csv").symlink_to(write_csv(tmp_path / "in.csv"))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(DenoiseError, match=message):
        denoise.clean(source, output, **options)
    assert ({path: path.read_bytes() for path in tmp_path.iterdir()}, learn_calls) == (before, [])


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "denoise", "clean", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "--noise-from" in result.stdout
    assert not imported & {"torch", "pandas", "scipy"}


def test_output_directory_replaces_only_previous_outputs(tmp_path):
    source, directory = write_csv(tmp_path / "in.csv"), tmp_path / "out"
    for _ in range(2):
        denoise.clean(source, directory, method="wavelet")
    (directory / "in.html").unlink()
    with pytest.raises(DenoiseError, match="no report of denoise beside it"):
        denoise.clean(source, directory, method="wavelet")


def test_the_commands_reading_options_reach_the_reader_and_each_sensor_gets_a_report(tmp_path):
    table = pd.DataFrame({"tick": np.repeat(np.arange(3000) * 20, 2), "sensor": ["a", "b"] * 3000})
    table.assign(x=np.c_[NOISY, -5 * NOISY].ravel()).to_csv(tmp_path / "in.csv", index=False)
    options = ["--method", "wavelet", "--by", "sensor", "--time", "tick", "--time-unit", "ms"]
    result = CliRunner().invoke(
        app, ["clean", str(tmp_path / "in.csv"), "-o", str(tmp_path / "out.tsv"), *options]
    )

    assert "in.csv, sensor b: 3,000 rows at 50 Hz" in result.output, result.exception
    output = pd.read_csv(tmp_path / "out.tsv", sep="\t")
    assert np.std(output.x.to_numpy().reshape(-1, 2) / [1, -5] - TRUTH[:, None], axis=0).max() < 0.1
    assert sorted(path.name for path in tmp_path.glob("*.html")) == ["out.html", "out.part2.html"]


def test_markers_holds_clipping_and_wrapping_do_not_affect_other_samples():
    marked, held = np.where(np.arange(3000) % 97 == 5, -9999, NOISY), NOISY.copy()
    held[1000:1900] = held[1000]
    frame = pd.DataFrame(
        {"marked": marked, "held": held, "clipped": NOISY.clip(-1, 1.8), "angle": NOISY % 360}
    )

    cleaned = denoise.clean(frame, method="wavelet")

    stay = frame.isin({"marked": [-9999], "held": [held[1000]], "clipped": [-1, 1.8]})
    pd.testing.assert_frame_equal(cleaned[stay], frame[stay])
    assert cleaned.angle.between(0, 360).all()
    errors = cleaned.assign(angle=(cleaned.angle + 180) % 360 - 180).sub(TRUTH, axis=0)
    assert errors.mask(stay).pow(2).mean().max() < 0.13**2


def test_noise_sample_accepts_any_input_type(tmp_path):
    coarse = np.rint(np.random.default_rng(1).normal(0, 0.3, 3000)).clip(-1, 1)
    frame, noise_reference = (pd.DataFrame({"time": TIMES, "x": values}) for values in (NOISY, coarse))
    noise_reference.to_parquet(tmp_path / "quiet.parquet")
    first, *others = (
        denoise.clean(frame, noise=noise, method="wavelet")
        for noise in (noise_reference, tmp_path / "quiet.parquet", coarse)
    )
    assert all(first.equals(other) for other in others)
    assert not first.equals(denoise.clean(frame, method="wavelet"))


def test_a_cluster_writes_what_a_local_run_writes(tmp_path, monkeypatch):
    monkeypatch.setattr(batch, "DAYS_PER_TASK", 2)
    (tmp_path / "data").mkdir()
    monkeypatch.chdir(tmp_path / "data")
    inputs = [SIMULATED["write_day"](Path(), day, "C", seconds=150) for day in range(3)]
    inputs.append(write_csv(Path("walk.csv")))
    options = {"method": "wavelet", "columns": "2"}
    local = denoise.clean(inputs, "local", **options)

    with dask_cluster(tmp_path) as (address, _):
        spread = denoise.clean(inputs, "spread", scheduler=address, **options)

    assert [path.name for path in spread.outputs] == [path.name for path in local.outputs]
    assert all(
        ours.read_bytes() == theirs.read_bytes()
        for ours, theirs in zip(local.outputs, spread.outputs, strict=True)
    )
    assert spread.summary.replace(str(Path("spread").absolute()), "local") == local.summary


@pytest.mark.parametrize(("subtype", "amplitude"), [("PCM_16", 4), ("ULAW", 9000)])
def test_summary_describes_the_rounded_output(tmp_path, subtype, amplitude):
    truth = amplitude * np.sin(TIMES)
    counts = np.rint(truth + amplitude * (NOISY - TRUTH) / 2).astype(np.int16)
    soundfile.write(tmp_path / "in.wav", counts, 50, subtype)

    (result,) = denoise.clean(tmp_path / "in.wav", tmp_path / "out.wav", method="wavelet").channels

    before, after = (32768 * soundfile.read(tmp_path / name)[0] for name in ("in.wav", "out.wav"))
    assert result.largest_change == np.abs(after - before).max()
    assert result.removed_rms == pytest.approx(np.sqrt(np.mean((after - before) ** 2)))
    assert result.error_after > 0.8 * np.std(after - truth)


def test_wav_noise_sample_is_relative_to_full_scale(tmp_path, learn_calls):
    soundfile.write(tmp_path / "in.wav", NOISY / 4, 50, "PCM_24")
    soundfile.write(noise := tmp_path / "noise.wav", (NOISY - TRUTH) / 4, 50, "PCM_16")
    denoise.clean(tmp_path / "in.wav", tmp_path / "out.wav", method="wavelet", noise=noise)
    np.testing.assert_allclose(
        learn_calls[0]["noise_reference"]["channel 1"][0], 2**21 * (NOISY - TRUTH), atol=257
    )


@pytest.mark.parametrize("method", ["classical", "wavelet"])
def test_model_saved_from_a_wav_applies_at_any_bit_depth(tmp_path, method, monkeypatch):
    monkeypatch.setattr(batch, "write_report", lambda path, *_: write_page(path, "", "", []))
    samples, model, results = np.round(NOISY * 2**13) / 2**15, tmp_path / "model.ckpt", []
    for subtype, full_scale in ("PCM_16", 2**15), ("PCM_24", 2**23), ("FLOAT", 1):
        soundfile.write(source := tmp_path / f"{subtype}.wav", samples, 50, subtype)
        options = {"model": model} if results else {"method": method, "save_model": model}
        result = denoise.clean(source, tmp_path / "out", **options)
        results.append((soundfile.read(result.outputs[0])[0], result.channels[0].error_after / full_scale))
    for cleaned, error in results[1:]:
        np.testing.assert_allclose(cleaned, results[0][0], atol=2**-14)
        assert error == pytest.approx(results[0][1], rel=0.01)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems require valid Unicode in file names")
def test_unreadable_archive_and_undecodable_name_do_not_stop_a_batch(tmp_path):
    source = write_csv(tmp_path / os.fsdecode(b"caf\xe9.csv"))
    (tmp_path / "day.tgz").write_bytes(b"\x1f\x8b")
    with pytest.raises(DenoiseError, match=r"day\.tgz"):
        denoise.clean([tmp_path / "day.tgz", source], tmp_path / "out", method="wavelet")
    assert sorted(os.listdir(bytes(tmp_path / "out"))) == [b"caf\xe9.csv", b"caf\xe9.html"]  # noqa: PTH208
