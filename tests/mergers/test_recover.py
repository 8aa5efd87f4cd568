import json
import wave
from dataclasses import replace

import numpy as np
import pytest
from pycbc.types import TimeSeries, load_frequencyseries, load_timeseries
from scipy import fft, signal
from typer.testing import CliRunner

import denoise
from denoise.cli import app
from denoise.mergers.recovery import posterior
from denoise.runtime.manifest import read_manifest
from denoise.runtime.outputs import OutputSet
from experiments.recovery_trials import FREQUENCIES, GPS_TIME, RATE, create_trial
from experiments.simulated_strain import save_gwosc

BINARY = {"mass1": 38.0, "mass2": 27.0, "spin1x": 0.3, "spin1z": 0.2, "inclination": 0.6}


@pytest.fixture(autouse=True)
def fewer_draws(monkeypatch):
    monkeypatch.setattr(
        posterior,
        "PRECESSING_CONFIG",
        posterior.PRECESSING_CONFIG._replace(min_rounds=2, max_rounds=2, tempered_rounds=0),
    )


def build_trial(snr=0, detectors=("H1", "L1"), blip_snr=0):
    """Simulate Gaussian noise with a merger of `snr`, and a blip 20 ms before it in the first detector."""
    rng = np.random.default_rng(4)
    trial = create_trial(None, detectors, rng)
    if snr:
        trial.add_binary(BINARY, snr, rng)
    if blip_snr:
        time = np.arange(trial.noise.shape[1]) / RATE - trial.time + 0.02
        trial.glitch[0] = np.exp(-((time / 0.004) ** 2)) * np.cos(2 * np.pi * 110 * time)
        trial.glitch *= blip_snr / np.linalg.norm(trial.whiten(trial.glitch))
    return trial


def recover_trial(trial, offset_seconds=0.0, **options):
    return denoise.recover(trial.to_series(), at=GPS_TIME + trial.time + offset_seconds, **options)


def stack_series(event, name):
    return np.array([event[detector].series[name].values for detector in event.detectors])


def test_command_separates_a_merger_from_a_glitch_and_writes_files_that_pycbc_loads(tmp_path):
    trial, directory = build_trial(22, blip_snr=40), tmp_path / "event"
    paths = [
        save_gwosc(tmp_path / f"{n}.hdf5", n, s.numpy(), RATE, GPS_TIME) for n, s in trial.to_series().items()
    ]
    at = GPS_TIME + trial.time + 0.15
    result = CliRunner().invoke(app, ["recover", *map(str, paths), "--at", str(at), "-o", str(directory)])
    assert result.output.startswith("A merger is detected"), result.exception
    record = json.loads((directory / "event.json").read_text(encoding="utf-8"))
    assert record["detected"] is True
    assert record["gps_time"] == pytest.approx(GPS_TIME + trial.time, abs=0.01)
    assert record["snr"] == pytest.approx(22, abs=3)
    assert record["chirp_mass"] == pytest.approx([trial.truth["chirp_mass"]] * 3, rel=0.1)

    def load_series(name):
        return [
            load_timeseries(str(directory / "event.hdf"), f"{detector}/{name}")
            for detector in trial.detectors
        ]

    assert trial.compute_overlap(np.array(load_series("signal"))) > 0.96
    glitch, recorded = np.array(load_series("glitch")), trial.noise + trial.signal + trial.glitch
    assert np.linalg.norm(trial.whiten(glitch - trial.glitch)) < 8
    np.testing.assert_array_equal(load_series("cleaned"), recorded - glitch)
    assert not glitch[1].any()
    assert np.abs(np.flatnonzero(glitch[0]) / RATE - trial.time).max() < 0.5

    asd = load_frequencyseries(str(directory / "event.hdf"), "L1/asd")
    whitened = load_series("whitened_signal")[1]
    gain = (FREQUENCIES >= 20) / np.interp(FREQUENCIES, asd.sample_frequencies, asd) * np.sqrt(2 / RATE)
    rewhitened = fft.irfft(fft.rfft(load_series("signal")[1].numpy()) * gain)
    first = round(float(whitened.start_time - GPS_TIME) * RATE)
    assert np.linalg.norm(rewhitened[first:][: len(whitened)] - whitened.numpy()) < 0.03 * np.linalg.norm(
        whitened
    )
    assert (load_series("whitened_lower")[1].numpy() < load_series("whitened_upper")[1].numpy()).all()
    assert load_series("whitened_data")[1].numpy().std() == pytest.approx(1, abs=0.07)
    assert read_manifest(directory / "report.html").kind == "recovery"
    with wave.open(str(directory / "signal.wav")) as sound:
        assert (sound.getnchannels(), sound.getnframes() / sound.getframerate()) == (2, 4)


def test_noise_gives_no_merger_and_replaces_only_an_earlier_result(tmp_path):
    trial = build_trial()
    (tmp_path / "event.h5").write_text("mine")
    with pytest.raises(denoise.DenoiseError, match="would be lost"):
        recover_trial(trial, output=tmp_path)
    assert (tmp_path / "event.h5").read_text() == "mine"

    (tmp_path / "event.h5").unlink()
    with OutputSet("recovery", tmp_path / "report.html", []).replace() as staging:
        for name in ("posterior.csv", "report.html"):
            (staging / name).write_text("of an earlier merger")
    event = recover_trial(trial, output=tmp_path)
    record = json.loads((tmp_path / "event.json").read_text(encoding="utf-8"))
    assert (record["detected"], record["chirp_mass"], event.snr) == (False, None, None)
    assert not stack_series(event, "signal").any()
    assert not stack_series(event, "whitened_upper").any()
    np.testing.assert_array_equal(stack_series(event, "cleaned"), trial.noise)
    assert '"lead">No merger is detected' in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert not (tmp_path / "posterior.csv").exists()


@pytest.mark.parametrize("detectors", [("H1", "L1"), ("L1",)])
def test_isolated_glitch_is_subtracted_without_a_detection(detectors):
    trial = build_trial(detectors=detectors, blip_snr=25)
    event = recover_trial(trial)
    assert not event.detected
    assert np.linalg.norm(trial.whiten(stack_series(event, "cleaned") - trial.noise)) < 6


def test_merger_outside_the_time_window_is_reported_and_kept():
    trial = build_trial(20)
    event = recover_trial(trial, offset_seconds=0.5)
    assert not event.detected
    assert f"There is a merger at GPS {GPS_TIME + trial.time:.1f}"[:-2] in event.summary
    assert not stack_series(event, "glitch").any()


def test_three_detectors_with_different_rates_and_fractional_starts():
    trial = build_trial(25, ("H1", "L1", "V1"))
    series = trial.to_series()
    upsampled = signal.resample(series["L1"].numpy(), 2 * trial.noise.shape[1])
    series["L1"] = TimeSeries(upsampled[3:], 1 / (2 * RATE), GPS_TIME + 3 / (2 * RATE))
    series["V1"] = series["V1"][round((trial.time - 2) * RATE) :]
    event = denoise.recover(series, at=GPS_TIME + trial.time)
    estimate = np.zeros_like(trial.signal)
    estimate[0], estimate[1, 2:] = event["H1"].signal, event["L1"].signal.values[1::2]
    estimate[2, -len(series["V1"]) :] = event["V1"].signal
    assert trial.compute_overlap(estimate) > 0.97

    cleaned = event["L1"].cleaned
    assert cleaned.to_pycbc() == series["L1"]
    assert (cleaned.to_gwpy().t0.value, cleaned.to_gwpy().name) == (cleaned.start_time, "L1:CLEANED")


def test_filtered_and_scaled_strain_gives_its_signal_in_its_own_units():
    trial = build_trial(20, ("H1",))
    bandpassed = signal.sosfiltfilt(
        signal.butter(8, [35, 350], "bandpass", fs=RATE, output="sos"), trial.noise + trial.signal
    )
    event = recover_trial(replace(trial, noise=bandpassed * 1e21, signal=0 * bandpassed))
    assert trial.compute_overlap(stack_series(event, "signal")) > 0.95
    assert np.linalg.norm(trial.whiten(stack_series(event, "signal"))) == pytest.approx(20e21, rel=0.15)
    assert "filtered" in event.summary


@pytest.mark.parametrize(
    ("at", "gap_value", "message"),
    [
        (40, None, "nearest are GPS 1187008882"),
        (0.5, None, "0.5 s of contiguous data before"),
        (16, np.nan, "missing, NaN or zero-filled"),
        (16, 0.0, "missing, NaN or zero-filled"),
        (np.nan, None, "not a GPS time"),
    ],
)
def test_times_without_data_are_rejected(at, gap_value, message):
    trial = build_trial()
    if gap_value is not None:
        trial.noise[:, 15 * RATE : 17 * RATE] = gap_value
    with pytest.raises(denoise.DenoiseError, match=message):
        denoise.recover(trial.to_series(), at=GPS_TIME + at)


def test_detector_without_data_is_skipped():
    trial = build_trial()
    trial.noise[0] = np.nan
    event = recover_trial(trial)
    assert event.detectors == ("L1",)
    assert "H1 has no data" in event.summary


@pytest.mark.parametrize(
    ("pattern", "at", "chirp_mass"),
    [
        ("*1126259446*.hdf5", 1126259462.4, 31.2),
        ("L*1167559920*", 1167559936.6, 25.7),
        ("H*1264316101*", 1264316116.4, 32.1),
    ],
)
def test_real_chirp_masses_match_gwtc(real_data, pattern, at, chirp_mass):
    event = denoise.recover(real_data / "ligo" / pattern, at=at)
    assert event.chirp_mass.lower < chirp_mass < event.chirp_mass.upper


def test_missing_data_marker_is_a_gap():
    marked, gapped = build_trial(), build_trial()
    marked.noise[0, 2 * RATE], gapped.noise[0, 2 * RATE] = -999.0, np.nan
    np.testing.assert_array_equal(
        *(stack_series(recover_trial(each), "whitened_data") for each in (marked, gapped))
    )


def test_strain_without_a_usable_band_is_rejected():
    trial = build_trial()
    spectrum = np.fft.rfft(trial.noise)
    bandpassed = np.fft.rfftfreq(trial.noise.shape[1], 1 / RATE) > 600
    trial.noise[:] = np.fft.irfft(spectrum * np.where(bandpassed, 1, 1e-7))
    with pytest.raises(denoise.DenoiseError, match="no usable band"):
        recover_trial(trial)
