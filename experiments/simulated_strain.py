"""Write simulated strain in the formats that `predict`, `data.root` and `scan` read.

python experiments/simulated_strain.py g2net DIRECTORY --count 1000
python experiments/simulated_strain.py gwosc DIRECTORY --seconds 512 --glitches 20 --mergers 2
"""

from pathlib import Path

import h5py
import numpy as np
import torch
import typer
from scipy import fft

from denoise.mergers import constants
from denoise.mergers.data.injections import DesignNoise, Injections
from denoise.mergers.dsp.whitening import compute_whitening_gain
from denoise.mergers.io import g2net
from denoise.mergers.sim.detectors import NOISE_SEGMENT_SAMPLES, get_design_asd
from denoise.mergers.sim.glitches import draw_glitch
from denoise.mergers.sim.injection import draw_signals
from denoise.mergers.sim.populations import get_population
from denoise.mergers.sim.waveforms import get_waveform_bank

GPS_START = 1_400_000_000
CURVE = "aLIGOO3LowT1800545"
HELD_OUT_STREAM = 9
app = typer.Typer(help=__doc__, rich_markup_mode=None)


@app.command("g2net")
def write_g2net(directory: Path, count: int = 1000, seed: int = 0, loudness: float = 1.0) -> None:
    """Write a labeled dataset in Kaggle's layout."""
    source = Injections(DesignNoise(), "g2net", "IMRPhenomXAS", {"train": 1, "val": 1, "test": 512}, True)
    source.loudness = loudness
    rng = np.random.default_rng(seed)
    rows = []
    for indices in np.array_split(np.arange(count), -(-count // 128)):
        batch = source.load("test", indices % source.size("test"), constants.DETECTORS, rng)
        for strain, label in zip(batch["strain"].double().numpy(), batch["label"], strict=True):
            name = rng.bytes(5).hex()
            path = directory.joinpath("train", *name[:3], f"{name}.npy")
            path.parent.mkdir(parents=True, exist_ok=True)
            np.save(path, strain)
            rows.append(f"{name},{label:.0f}\n")
    (directory / g2net.LABELS_NAME).write_text("id,target\n" + "".join(sorted(rows)))


def simulate_strain(
    seconds: int,
    rate: int = 4096,
    glitches: int = 0,
    mergers: tuple[tuple[float, float], ...] = (),
    seed: int = 0,
) -> np.ndarray:
    """Simulate H1, L1 and V1 with one noise curve.

    Args:
        seconds: Duration.
        rate: Sample rate in Hz.
        glitches: Number of glitches at random times in each detector.
        mergers: Pairs of a time in seconds and an H1+L1 network SNR.

    Returns:
        Strain of shape (3, seconds × rate).
    """
    rng = np.random.default_rng(seed)
    curve = get_design_asd(CURVE)
    coarse = curve[:: NOISE_SEGMENT_SAMPLES // constants.G2NET_SAMPLES]
    frequency = fft.rfftfreq(seconds * constants.G2NET_RATE_HZ, 1 / constants.G2NET_RATE_HZ)
    coloring = np.interp(frequency, np.linspace(0, constants.G2NET_RATE_HZ / 2, len(curve)), curve) * np.sqrt(
        constants.G2NET_RATE_HZ / 2
    )
    strain = np.empty((3, seconds * constants.G2NET_RATE_HZ))
    time = np.arange(constants.G2NET_SAMPLES) / constants.G2NET_RATE_HZ
    gain = (compute_whitening_gain(coarse, constants.WINDOW_SECONDS) * coarse.max()).numpy()
    for row in strain:
        white = rng.standard_normal(len(row))
        for start in rng.integers(len(row) - len(time), size=glitches):
            white[start : start + len(time)] += draw_glitch(time - 1, gain, rng)
        row[:] = fft.irfft(fft.rfft(white) * coloring)
    population = get_population("wide")
    for index, (merger_time, snr) in enumerate(mergers):
        waveform = get_waveform_bank("wide", "IMRPhenomXAS", 64, HELD_OUT_STREAM)[[index % 64]]
        injection = draw_signals(
            waveform, population, torch.stack([coarse] * 3), constants.DETECTORS, 1.0, rng
        )
        first = round((merger_time - injection["merger_time"].item()) * constants.G2NET_RATE_HZ)
        tapered = injection["signal"][0].numpy() * np.minimum(1, time / 0.2)
        strain[:, first : first + len(time)] += tapered * snr / injection["snr"].item()
    return np.stack(
        [fft.irfft(fft.rfft(row), seconds * rate) * rate / constants.G2NET_RATE_HZ for row in strain]
    )


def save_gwosc(
    path: Path,
    detector: str,
    strain: np.ndarray,
    rate: int,
    start: float = GPS_START,
    mask: np.ndarray | None = None,
) -> Path:
    """Write `strain` at `rate` Hz from GPS `start` in GWOSC's HDF5 layout, with any quality `mask`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file["meta/Detector"], file["strain/Strain"] = detector, strain
        file["strain/Strain"].attrs.update(Xstart=start, Xspacing=1 / rate)
        if mask is not None:
            file["quality/simple/DQmask"] = mask
    return path


@app.command("gwosc")
def write_gwosc(
    directory: Path, seconds: int = 512, rate: int = 4096, glitches: int = 0, mergers: int = 0, seed: int = 0
) -> None:
    """Write H1.hdf5, L1.hdf5 and V1.hdf5 in GWOSC's layout, with evenly spaced mergers of SNR 15."""
    merger_list = tuple((seconds * (n + 1) / (mergers + 1), 15.0) for n in range(mergers))
    for detector, strain in zip(
        constants.DETECTORS, simulate_strain(seconds, rate, glitches, merger_list, seed), strict=True
    ):
        save_gwosc(directory / f"{detector}.hdf5", detector, strain, rate)


if __name__ == "__main__":
    app()
