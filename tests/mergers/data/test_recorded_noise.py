import shutil

import h5py
import numpy as np
import pytest
import torch
from commands import train
from scipy import signal

from denoise import DenoiseError, checkpoint, scan
from denoise.mergers import shipped
from denoise.mergers.constants import DETECTORS
from denoise.mergers.data.recorded_noise import RecordedNoise
from denoise.mergers.io.catalogue import find_strain
from denoise.mergers.search.conditioning import whiten_strain
from denoise.mergers.sim.detectors import get_design_asd
from experiments.simulated_strain import CURVE, GPS_START, save_gwosc, simulate_strain

RATE, SECONDS = 2048, 140


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """H1 and L1 record the very same noise, in two files each, with an injection in second 30."""
    directory, noise = tmp_path_factory.mktemp("strain"), simulate_strain(SECONDS, RATE)[0]
    for name in DETECTORS[:2]:
        save_gwosc(directory / f"{name}-b.hdf5", name, noise[60 * RATE :], RATE, GPS_START + 60)
        with h5py.File(save_gwosc(directory / f"{name}-a.hdf5", name, noise[: 60 * RATE], RATE), "a") as file:
            file["quality/injections/Injmask"] = np.where(np.arange(60) == 30, 0b10110, 0b10111)
    return directory


def test_windows_match_scan_whitening_and_are_split_by_time_and_noncoincident(directory):
    source, rng = RecordedNoise(str(directory)), np.random.default_rng(0)
    stream = whiten_strain(find_strain(directory).read("H1", GPS_START, GPS_START + SECONDS)).series
    times = {}
    for split, count in ("train", 120), ("val", 30), ("test", 30):
        windows = source.draw_noise(split, count, ("H1", "L1"), rng)[0].flatten(0, 1).numpy()
        overlaps = signal.fftconvolve(stream[None], windows[:, ::-1], "valid", axes=1)
        assert (overlaps.max(1) / np.square(windows).sum(1)).min() > 0.9
        times[split] = overlaps.argmax(1).reshape(-1, 2) / 1024
        assert np.abs(np.diff(times[split])).min() >= 0.5
    assert times["train"].max() + 2 <= times["val"].min() < times["val"].max() + 2 <= times["test"].min()
    assert times["val"].min() == pytest.approx(0.8 * SECONDS, abs=2)
    assert not ((times["train"] > 28) & (times["train"] < 31)).any()


def test_noise_is_white_exactly_in_the_passband_of_its_asd(directory):
    source = RecordedNoise([str(directory / "H1*"), str(directory / "L1*")])
    series, asd = source.draw_noise("train", 200, DETECTORS, np.random.default_rng(0))
    assert (series.shape, series.dtype, asd.shape) == ((200, 3, 2048), torch.float32, (3, 2049))
    assert asd.isfinite().all()
    power = torch.fft.rfft(series * torch.hann_window(2048), norm="ortho").abs().square().mean(0) / 0.375
    assert power[:, 60:800].mean(1).tolist() == pytest.approx([1, 1, 1], abs=0.05)
    ratio = get_design_asd(CURVE)[::8] / asd[0]
    assert ratio[60:800].median() == pytest.approx(1, abs=0.05)
    assert max(power[0, 920:].max(), ratio[920:1024].max()) < 0.01
    assert "138 s of H1, 138 s of L1; any V1 is simulated" in source.describe_noise()
    assert torch.equal(series, source.draw_noise("train", 200, DETECTORS, np.random.default_rng(0))[0])


def test_fingerprint_depends_on_the_strain_and_a_damaged_file_is_reported(directory, tmp_path, caplog):
    copy = shutil.copytree(directory, tmp_path / "copy", copy_function=shutil.copyfile)
    (copy / "H1-c.hdf5").write_bytes((copy / "H1-a.hdf5").read_bytes()[:5000])
    before = RecordedNoise(str(copy)).fingerprint
    assert "H1-c.hdf5 is truncated" in caplog.text
    with h5py.File(copy / "L1-b.hdf5", "a") as file:
        file["strain/Strain"][9] = 0
    assert RecordedNoise(str(directory)).fingerprint == before != RecordedNoise(str(copy)).fingerprint


def test_the_shipped_network_is_fine_tuned_on_it_and_then_scans(directory, tmp_path):
    train("scan_finetune", tmp_path, f"data.root={directory}").succeeds()
    tuned, original = (checkpoint.load(path) for path in (tmp_path / "model.ckpt", shipped.SCAN_CHECKPOINT))
    assert f"noise recorded in {directory}" in tuned.provenance["data"]
    assert tuned.provenance["from_files"]
    before, after = (torch.nn.utils.parameters_to_vector(each.parameters()) for each in (original, tuned))
    assert 0 < (after - before).abs().max() < 0.05
    assert scan(directory, model=tmp_path / "model.ckpt", end=GPS_START + 12, slides=0).analysed


def test_too_little_strain_is_refused(directory):
    with pytest.raises(DenoiseError, match="no strain of L1"):
        RecordedNoise(str(directory / "H1*"))
    with pytest.raises(DenoiseError, match="Training needs at least 100 s"):
        RecordedNoise(str(directory / "*-b.hdf5")).describe_noise()
