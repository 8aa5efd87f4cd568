"""The functions behind the file commands, beside their peers."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import torch
from bench_inputs import noisy_steps, write_g2net_inputs, write_grace_input, write_gwosc_inputs
from bench_timing import Row, Work, measure_rate
from pycbc import psd, types
from pycbc.filter import highpass, matched_filter_core, resample_to_delta_t

from denoise import checkpoint, clean, predict, scan
from denoise.mergers import shipped
from denoise.mergers.io.g2net import find_samples
from denoise.mergers.search.matched_filter import MatchedFilter
from denoise.mergers.sim.templates import get_template_bank
from denoise.series.io.recording import read_recording

TEMPLATES = 600
PEER_SAMPLES, PEER_SECONDS = 64, 256
"""The matched filters take time in proportion to their input, and are timed on no more than this."""


def generate_rows(quick: bool, scratch: Path) -> Iterator[Row]:
    size = 8 if quick else TEMPLATES
    for count in (8,) if quick else (1000, 10_000):
        directory, peer_count = write_g2net_inputs(scratch, count), min(count, PEER_SAMPLES)
        measurement = measure_rate(_prepare_predict, count, directory, None)
        for peer, shortlist in ("matched filter", False), ("our matched filter", True):
            # Its rate differs twofold from one process to the next, so it gets the best of several.
            attempts = range(1 if quick else 3)
            peer_rate = max(
                measure_rate(_prepare_matched_filter, peer_count, directory, size, shortlist)[0]
                for _ in attempts
            )
            yield Row(f"predict, {count} files", "samples/s", *measurement, peer, peer_rate)
        with_waveforms = measure_rate(_prepare_predict, count, directory, scratch / "waves.h5")
        yield Row(f"predict, {count} files, waveforms", "samples/s", *with_waveforms)
    for seconds in (16,) if quick else (400, 4096):
        files = write_gwosc_inputs(scratch, seconds)
        # PyCBC filters on one core. It is credited with all that torch uses, as separate jobs would give it.
        one_core = measure_rate(_prepare_pycbc_search, min(seconds, PEER_SECONDS), files, size)[0]
        measurement = measure_rate(_prepare_scan, seconds, files)
        yield Row(
            f"scan, {seconds} s, no slides",
            "× real",
            *measurement,
            "PyCBC",
            one_core * torch.get_num_threads(),
        )
    for count in (300,) if quick else (15_000, 150_000):
        yield Row(f"clean, {count} samples", "samples/s", *measure_rate(_prepare_clean, count, count))
    for seconds in (200,) if quick else (8640, 86400):
        day, count = write_grace_input(scratch, seconds), 10 * seconds
        measurement, peer_rate = (
            measure_rate(_prepare_read, count, day),
            measure_rate(_prepare_pandas, count, day)[0],
        )
        yield Row(f"Reading {seconds} s of GRACE-FO", "rows/s", *measurement, "pandas", peer_rate)


def _prepare_predict(directory: Path, waveforms: Path | None) -> Work:
    return partial(predict, directory, directory / "scores.csv", waveforms=waveforms)


def _prepare_matched_filter(directory: Path, size: int, shortlist: bool) -> Work:
    """On samples already read and whitened. Without the shortlist, all templates run at the full rate."""
    model = checkpoint.load(shipped.PREDICT_CHECKPOINT)
    series = model.preprocessing(torch.from_numpy(find_samples(directory)[:PEER_SAMPLES].read()))[:, :2]
    search = MatchedFilter(get_template_bank("g2net", size), model.preprocessing.asd, (1.49, 1.81))
    if shortlist:
        return partial(search, series)
    return lambda: [
        search.find_coincident_power(search.compute_snr(sample, slice(None)), 1)[2].max().item()
        for sample in series
    ]


def _prepare_scan(files: list[Path]) -> Work:
    return partial(scan, *files, output=files[0].with_name("found"), slides=0)


def _prepare_pycbc_search(files: list[Path], size: int) -> Work:
    """Conditioning, then each template's loudest SNR in each detector. Making templates is not timed."""
    with h5py.File(files[0]) as file:
        samples = min(len(file["strain/Strain"]), PEER_SECONDS * 4096)
    padded = np.zeros((size, samples // 4), np.float32)
    padded[:, -2048:] = torch.fft.irfft(get_template_bank("g2net", size).spectra).numpy()
    bank = [types.TimeSeries(row, 1 / 1024).to_frequencyseries() for row in padded]

    def search(path: Path) -> list[object]:
        with h5py.File(path) as file:
            raw = types.TimeSeries(file["strain/Strain"][:samples] * 1e21, 1 / 4096)
        strain = resample_to_delta_t(highpass(raw, 15), 1 / 1024).astype(np.float32)
        data = strain.to_frequencyseries()
        spectrum = psd.inverse_spectrum_truncation(
            psd.interpolate(strain.psd(4), data.delta_f), 4096, low_frequency_cutoff=15
        )
        data /= spectrum.astype(np.float32)
        buffers = {name: types.zeros(len(strain), np.complex64) for name in ("out", "corr_out")}
        return [
            matched_filter_core(each, data, None, 20, h_norm=1, **buffers)[0].abs_max_loc() for each in bank
        ]

    return lambda: list(map(search, files))


def _prepare_clean(count: int) -> Work:
    return partial(clean, noisy_steps(count))


def _prepare_read(day: Path) -> Work:
    return partial(read_recording, day)


def _prepare_pandas(day: Path) -> Work:
    with day.open() as file:
        header = next(number for number, line in enumerate(file, 1) if line.startswith("# End of YAML"))
    return partial(pd.read_csv, day, sep=r"\s+", skiprows=header, header=None)
