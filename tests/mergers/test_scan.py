from itertools import product

import h5py
import numpy as np
import pandas as pd
import pytest
from commands import denoise as command
from pycbc.frame import write_frame
from pycbc.types import TimeSeries
from scipy import fft, signal

import denoise
from denoise.mergers.search import searcher
from experiments.simulated_strain import GPS_START, save_gwosc, simulate_strain

RATE, MERGER = 2048, 20.3
EVENTS = {
    "GW150914": ("1126259446", 1126259462.42),
    "GW170104": ("1167559920", 1167559936.60),
    "GW200129": ("1264316101", 1264316116.42),
}
MIN_TEMPLATE_OVERLAP, TIME_TOLERANCE_SECONDS = 0.97, 0.015


@pytest.fixture(scope="module")
def strain():
    return simulate_strain(32, RATE, mergers=((MERGER, 14.0),))


def convert_to_series(strain, rate=RATE, start=GPS_START):
    return [TimeSeries(row, 1 / rate, epoch=start) for row in strain]


def generate_blip(samples, rate, blip_time, amplitude):
    time = np.arange(samples) / rate - blip_time
    return amplitude * np.exp(-((time / 0.005) ** 2)) * np.cos(2 * np.pi * 90 * time)


def find_top_trigger_time(*strains):
    return denoise.scan(*strains, slides=0).triggers["gps_time"][0]


def test_files_in_any_order_and_format_with_different_starts(strain, tmp_path):
    h1 = save_gwosc(tmp_path / "H <1>.hdf5", "H1", signal.resample(strain[0], 32 * 4096), 4096)
    v1 = save_gwosc(tmp_path / "v.hdf5", "V1", strain[2, 10 * RATE :], RATE, GPS_START + 10)
    write_frame(
        str(tmp_path / "l.gwf"),
        "L1:GWOSC-2KHZ_R1_STRAIN",
        convert_to_series(strain[:, 3 * RATE :], RATE, GPS_START + 3)[1],
    )
    l1 = (tmp_path / "l.gwf").rename(tmp_path / "L 1.gwf")
    output = command("scan", v1, l1, h1, "-o", tmp_path / "out", "--slides", 5).succeeds()
    assert "Analysed 28.2 s of H1+L1+V1, against 141 s" in output

    triggers = pd.read_csv(tmp_path / "out/triggers.csv")
    assert " ".join(triggers.columns) == (
        "gps_time score false_alarms_per_day upper_bound utc snr snr_H1 snr_L1 chirp_mass delay_ms flags"
    )
    best = triggers.iloc[0]
    assert best["gps_time"] - GPS_START == pytest.approx(MERGER, abs=0.02)
    assert best["utc"].startswith("2024-05-17T16:53:22.")
    in_ligo = np.hypot(best["snr_H1"], best["snr_L1"])
    assert in_ligo == pytest.approx(14, abs=3)
    assert best["snr"] > in_ligo + 1  # V1 is as sensitive here
    assert (best["false_alarms_per_day"], best["upper_bound"]) == (
        pytest.approx(86400 / 141.25, rel=1e-3),
        True,
    )
    assert triggers["score"].is_monotonic_decreasing
    with h5py.File(tmp_path / "out/waveforms.h5") as file:
        assert file["upper_bound"][0]
        assert np.linalg.norm(file["signal"][0, :2]) == pytest.approx(14, abs=3)
    with h5py.File(tmp_path / "out/events.hdf") as file:
        assert sorted(file["stat"]) == pytest.approx(
            sorted(triggers["score"][triggers["score"] > 0]), abs=1e-3
        )
        assert abs(file["time"][np.argmax(file["stat"])] - GPS_START - MERGER) < file["var"][0] <= 0.1
    curve = pd.read_csv(tmp_path / "out/background.csv")
    assert curve["false_alarms_per_day"].is_monotonic_decreasing
    assert curve["false_alarms_per_day"].iloc[-1] == pytest.approx(best["false_alarms_per_day"])
    report = (tmp_path / "out/report.html").read_text()
    assert "under 612" in report
    assert "H &lt;1&gt;.hdf5" in report
    assert "assumes that this is a merger" in report


def test_noise_gets_no_waveform_and_a_second_scan_replaces_the_first(tmp_path):
    for name, row in zip(("H1", "L1"), simulate_strain(8, RATE), strict=False):
        save_gwosc(tmp_path / f"{name}.hdf5", name, row, RATE)
    first = denoise.scan(tmp_path, output=tmp_path, background=30, inject=3)
    assert "The background has only" in first.summary
    assert len(pd.read_csv(tmp_path / "injections.csv")) == 3
    assert "not significant, so no waveform is drawn" in (tmp_path / "report.html").read_text()
    second = denoise.scan(tmp_path, output=tmp_path, slides=10**6)
    assert "of the 1,000,000 slides were possible" in second.summary
    assert not second.skipped
    assert first.triggers.equals(second.triggers)
    assert not (tmp_path / "injections.csv").exists()


def test_a_scan_with_no_trigger_still_writes_its_files(strain, tmp_path, monkeypatch):
    monkeypatch.setattr(searcher, "compute_slide_thresholds", lambda _, slides: np.full(slides + 1, 9.0))
    result = denoise.scan(*convert_to_series(strain[:2, : 8 * RATE]), output=tmp_path, slides=2)
    assert result.triggers.empty
    assert pd.read_csv(tmp_path / "triggers.csv").shape == (0, 11)
    assert "Confident: 0 of 0" in (tmp_path / "report.html").read_text()


def test_start_and_end_limit_the_search_but_not_the_psd_data(strain):
    result = denoise.scan(
        *convert_to_series(strain[:2]), start=GPS_START + 20, end=GPS_START + 20.5, slides=0
    )
    assert result.analysed == [(GPS_START + 20, GPS_START + 20.5)]
    assert result.triggers["gps_time"][0] - GPS_START == pytest.approx(MERGER, abs=0.02)


def test_a_merger_just_before_the_data_ends_is_found(strain):
    cut = convert_to_series(strain[:2, : round((MERGER + 0.4) * RATE)])
    assert find_top_trigger_time(*cut) - GPS_START == pytest.approx(MERGER, abs=0.02)


@pytest.mark.parametrize(
    ("quality", "injections", "flags"),
    [(3, 0b10111, "cat2_L1"), (127, 0b10110, "hardware_injection"), (127, 0b10111, "")],
)
def test_flagged_time_is_searched_and_reported(strain, tmp_path, quality, injections, flags):
    is_flagged = np.arange(32) == int(MERGER)
    save_gwosc(tmp_path / "h.hdf5", "H1", strain[0], RATE)
    with h5py.File(save_gwosc(tmp_path / "l.hdf5", "L1", strain[1], RATE), "r+") as file:
        file["quality/simple/DQmask"] = np.where(is_flagged, quality, 127)
        file["quality/injections/Injmask"] = np.where(is_flagged, injections, 0b10111)
    triggers = denoise.scan(tmp_path, slides=0).triggers
    assert (triggers["gps_time"][0] - GPS_START, triggers["flags"][0]) == (
        pytest.approx(MERGER, abs=0.02),
        flags,
    )
    assert not triggers["flags"][1:].str.contains("cat2|hardware").any()


def test_single_detector_trigger_is_flagged(strain):
    single_detector = convert_to_series([strain[0], simulate_strain(32, RATE, seed=1)[1]])
    triggers = denoise.scan(
        *single_detector, start=GPS_START + MERGER - 0.2, end=GPS_START + MERGER + 0.2
    ).triggers
    assert triggers["flags"].tolist() == ["single_detector_H1"]


@pytest.mark.parametrize(
    ("blip_time", "amplitude"), [(8, 6e-22), (8, 2e-21), (8, 1e-19), (MERGER + 0.25, 3e-20)]
)
def test_a_blip_in_one_detector_does_not_outrank_the_merger(strain, blip_time, amplitude):
    with_glitch = strain[0] + generate_blip(strain.shape[1], RATE, blip_time, amplitude), strain[1]
    assert find_top_trigger_time(*convert_to_series(with_glitch)) - GPS_START == pytest.approx(
        MERGER, abs=0.02
    )


@pytest.mark.parametrize("snr", [30, 150])
def test_a_loud_merger_is_not_gated(snr):
    result = denoise.scan(
        *convert_to_series(simulate_strain(32, RATE, mergers=((MERGER, snr),))[:2]), slides=0
    )
    assert not result.gates
    assert result.triggers["gps_time"][0] - GPS_START == pytest.approx(MERGER, abs=0.02)


def test_gwpy_series_are_assigned_by_channel_name(strain):
    from gwpy import timeseries  # late, as it restyles matplotlib

    named = [
        timeseries.TimeSeries(strain[n], sample_rate=RATE, t0=GPS_START, name=f"{'HL'[n]}1:STRAIN")
        for n in (1, 0)
    ]
    assert find_top_trigger_time(*named) == find_top_trigger_time(*convert_to_series(strain[:2]))


def test_invalid_inputs_and_options_are_rejected(strain, finished_run, tmp_path):
    h1, l1, v1 = (
        save_gwosc(tmp_path / name, name, row, RATE)
        for name, row in zip(("H1", "L1", "V1"), strain, strict=True)
    )
    write_frame(str(tmp_path / "whole.gwf"), "L1:STRAIN", convert_to_series(strain)[1])
    for source, cut in (l1, "cut.hdf5"), (tmp_path / "whole.gwf", "cut.gwf"):
        (tmp_path / cut).write_bytes(source.read_bytes()[:200_000])
    for files, message in [
        ([h1], "no strain of L1"),
        ([h1, v1], "no strain of L1"),
        ([h1, tmp_path / "absent"], "no file"),
        ([h1, tmp_path / "cut.hdf5"], "cut.hdf5 is truncated"),
        ([h1, tmp_path / "cut.gwf"], "cut.gwf is truncated"),
        ([h1, save_gwosc(tmp_path / "later", "L1", strain[1], RATE, GPS_START + 99)], "no time in common"),
        ([h1, save_gwosc(tmp_path / "short", "L1", strain[1, : 4 * RATE], RATE)], "too short"),
        ([h1, save_gwosc(tmp_path / "slow", "L1", strain[1], 512)], "1024 to 16384 Hz"),
        ([h1, save_gwosc(tmp_path / "nan", "L1", strain[1] * np.nan, RATE)], "no valid time"),
    ]:
        with pytest.raises(denoise.DenoiseError, match=message):
            denoise.scan(*files, output=tmp_path / "out")
    for options, message in [
        ({"slides": -1}, "cannot be negative"),
        ({"background": float("nan")}, "finite number"),
        ({"masses": "50:7"}, "LOW:HIGH"),
        ({"masses": "7"}, "LOW:HIGH"),
        ({"start": 5, "end": 5}, "before --end"),
        ({"end": 5}, "between --start and --end"),
        ({"device": "tpu"}, "no device"),
    ]:
        with pytest.raises(denoise.DenoiseError, match=message):
            denoise.scan(h1, l1, output=tmp_path / "out", **options)
    with pytest.raises(denoise.DenoiseError, match="units of strain"):
        denoise.scan(*convert_to_series(strain * 1e21), output=tmp_path / "out", inject=1)
    with pytest.raises(denoise.DenoiseError, match="effnet_classifier model was not trained for real strain"):
        denoise.scan(h1, l1, model=finished_run("effnet_all") / "model.ckpt")
    with pytest.raises(denoise.DenoiseError, match="not from an earlier scan"):
        denoise.scan(h1, l1, output=finished_run("effnet_all"))
    assert not (tmp_path / "out").exists()


def read_real_strain(real_data, event):
    files = sorted((real_data / "ligo").glob(f"*-{EVENTS[event][0]}-32.hdf5"))
    return files, np.stack([h5py.File(path)["strain/Strain"][()] for path in files])


@pytest.mark.parametrize("event", EVENTS)
def test_real_events_rank_first_in_files_short_segments_and_with_a_blip(real_data, event):
    (files, strain), (start, merger) = read_real_strain(real_data, event), EVENTS[event]
    inputs = [files] + [
        convert_to_series(strain[:, first * 4096 : (first + 8) * 4096], 4096, int(start) + first)
        for first in (9, 12, 14)
    ]
    for row, amplitude in product(np.eye(2)[..., None], (1e-21, 3e-21, 1e-19)):
        inputs.append(
            convert_to_series(strain + row * generate_blip(32 * 4096, 4096, 9, amplitude), 4096, int(start))
        )
    if frames := sorted((real_data / "ligo").glob(f"*-{start}-32.gwf")):
        inputs.append(frames)
    assert [find_top_trigger_time(*each) - merger for each in inputs] == pytest.approx(
        [0] * len(inputs), abs=TIME_TOLERANCE_SECONDS
    )


@pytest.mark.parametrize(
    ("method", "arguments", "note"),
    [
        ("bandpass", (35, 350), "and below 3"),
        ("highpass", (30,), "passband, above 3"),
        ("whiten", (4, 2), "whitened"),
    ],
)
def test_gw150914_scores_as_well_after_gwpys_filters(real_data, method, arguments, note):
    from gwpy.timeseries import TimeSeries

    raw = [TimeSeries.read(path, format="hdf5.gwosc") for path in read_real_strain(real_data, "GW150914")[0]]
    before = denoise.scan(*raw, slides=0)
    after = denoise.scan(*(getattr(series, method)(*arguments) for series in raw), slides=0)
    assert after.triggers["gps_time"][0] == pytest.approx(EVENTS["GW150914"][1], abs=TIME_TOLERANCE_SECONDS)
    assert after.triggers["score"][0] > 0.85 * before.triggers["score"][0]
    assert note in after.summary
    assert not before.notes


@pytest.mark.parametrize("event", ["GW150914", "GW170104"])
def test_waveform_matches_the_gwosc_template(real_data, event):
    files, strain = read_real_strain(real_data, event)
    template = h5py.File(real_data / f"ligo/{event}_4_template.hdf5")["template"][0]
    spectrum = fft.rfft(template * signal.windows.tukey(len(template), 1 / 8))[:16385]
    frequency = np.arange(16385) / 32
    for raw, recovered in zip(strain, denoise.scan(*files, slides=0).recoveries[0].signal, strict=True):
        expected = spectrum / np.sqrt(np.interp(frequency, *signal.welch(raw, 4096, nperseg=4 * 4096)))
        expected[(frequency < 20) | (frequency > 500)] = 0
        actual = fft.rfft(recovered, 32 * 1024)
        best = np.abs(fft.ifft(actual * expected.conj(), 1 << 18, norm="forward")).max()
        assert best / np.linalg.norm(actual) / np.linalg.norm(expected) > MIN_TEMPLATE_OVERLAP
