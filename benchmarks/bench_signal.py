"""Benchmark of the CWT, whitening and injections against other libraries."""

from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pywt
import torch
from bench_timing import Row, Work, measure_rate
from pycbc import detector, noise, psd, types, waveform
from pycbc.filter import sigma
from scipy.signal.windows import tukey

from denoise.mergers.constants import DETECTORS, G2NET_RATE_HZ, G2NET_SAMPLES
from denoise.mergers.data.injections import DesignNoise, Injections
from denoise.mergers.models import ChirpImager, Whitener
from denoise.mergers.sim.detectors import DESIGN_CURVES, GPS_TIME
from denoise.mergers.sim.populations import POPULATIONS

MAX_PEER_ITEMS = 16
"""Number of samples on which libraries without batching are timed."""


def generate_rows(quick: bool, scratch: Path) -> Iterator[Row]:
    for count in (4,) if quick else (32, 1024):
        peer_count = min(count, MAX_PEER_ITEMS)
        peers = {"PyWavelets": measure_rate(_prepare_pywavelets, peer_count, peer_count)[0]}
        if find_spec("nnAudio"):
            peers["nnAudio CQT"] = measure_rate(_prepare_nnaudio, count, count)[0]
        fastest = max(peers, key=lambda name: peers[name])
        yield Row(
            f"CWT to 64×128, batch of {count}",
            "series/s",
            *measure_rate(_prepare_cwt, count, count),
            fastest,
            peers[fastest],
        )
        for name, prepare, prepare_peer in (
            ("Whitening", _prepare_whitening, _prepare_pycbc_whitening),
            ("Injection", _prepare_injection, _prepare_pycbc_injection),
        ):
            peer = measure_rate(prepare_peer, peer_count, peer_count)[0]
            yield Row(
                f"{name}, batch of {count}", "samples/s", *measure_rate(prepare, count, count), "PyCBC", peer
            )


def _prepare_cwt(count: int) -> Work:
    imager, series = ChirpImager(["H1"], 64, 128, 2, 8), torch.randn(count, G2NET_SAMPLES)
    return lambda: imager.compute_image(torch.fft.rfft(series)[:, :1025])


def _prepare_nnaudio(count: int) -> Work:
    from nnAudio.features import CQT1992v2

    transform = CQT1992v2(G2NET_RATE_HZ, hop_length=32, fmin=20, n_bins=64, bins_per_octave=14, verbose=False)
    return partial(transform, torch.randn(count, G2NET_SAMPLES))


def _prepare_pywavelets(count: int) -> Work:
    series, scales = (
        torch.randn(count, G2NET_SAMPLES).numpy(),
        1.27 * G2NET_RATE_HZ / np.geomspace(20, 500, 64),
    )
    return lambda: np.abs(pywt.cwt(series, scales, "cmor2.0-1.27", method="fft")[0][..., ::32])


def _prepare_whitening(count: int) -> Work:
    return partial(Whitener(DETECTORS), torch.randn(count, len(DETECTORS), G2NET_SAMPLES))


def _prepare_pycbc_whitening(count: int) -> Work:
    asd, window = types.FrequencySeries(np.ones(G2NET_SAMPLES // 2 + 1), 0.5), tukey(G2NET_SAMPLES, 0.2)
    series = np.random.default_rng(0).standard_normal((count * len(DETECTORS), G2NET_SAMPLES))
    return lambda: [
        (types.TimeSeries(row * window, 1 / G2NET_RATE_HZ).to_frequencyseries() / asd).to_timeseries()
        for row in series
    ]


def _prepare_injection(count: int) -> Work:
    source = Injections(DesignNoise(), "g2net", "IMRPhenomXAS", {"train": 64, "val": 24, "test": 24}, False)
    return partial(source.load, "train", np.arange(count) % 64, DETECTORS, np.random.default_rng(0))


def _prepare_pycbc_injection(count: int) -> Work:
    rng, span = np.random.default_rng(0), 4
    sites = [detector.Detector(name, reference_time=GPS_TIME) for name in DETECTORS]
    curves = [psd.from_string(name, span * G2NET_RATE_HZ // 2 + 1, 1 / span, 10) for name in DESIGN_CURVES]

    def simulate_sample() -> list[object]:
        binary = POPULATIONS["g2net"].draw_binary(rng, precessing=False)
        plus, cross = waveform.get_fd_waveform(
            approximant="IMRPhenomXAS", delta_f=1 / span, f_lower=20, **binary
        )
        sky, signals = (*rng.uniform(-1, 1, 3), GPS_TIME), []
        for site in sites:
            responses = site.antenna_pattern(*sky)
            signal = responses[0] * plus + responses[1] * cross
            signal.resize(len(curves[0]))
            signals.append(
                signal.cyclic_time_shift(1.6 + site.time_delay_from_earth_center(*sky[:2], GPS_TIME))
            )
        scale = 8 / np.linalg.norm([sigma(*pair, 20) for pair in zip(signals, curves, strict=True)])
        return [
            (noise.frequency_noise_from_psd(curve) + signal * scale).to_timeseries()[:G2NET_SAMPLES]
            for signal, curve in zip(signals, curves, strict=True)
        ]

    return lambda: [simulate_sample() for _ in range(count)]
