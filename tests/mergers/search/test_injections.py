import igwn_segments as segments
import numpy as np
import pandas as pd
import pytest

from denoise.mergers.io.strain import Strain
from denoise.mergers.search import injections
from denoise.mergers.search.background import SCORE_GRID, Background
from denoise.mergers.search.conditioning import whiten_strain
from denoise.mergers.sim import waveforms
from experiments.simulated_strain import CURVE, GPS_START, simulate_strain

BINARY = {"mass1": 30.0, "mass2": 25.0, "inclination": 0.7, "coa_phase": 1.0}


def test_injections_have_their_stated_snr_and_time_and_match_pycbcs_sensitive_volume(monkeypatch):
    from pycbc import detector, filter, psd, waveform

    noise = simulate_strain(128, 1024)
    streams = [whiten_strain(Strain(name, GPS_START, 1024, noise[n])) for n, name in enumerate(("H1", "L1"))]
    stored = waveforms.generate_stored_waveform(injections.APPROXIMANT, BINARY)
    monkeypatch.setattr(injections.BinaryPrior, "draw_binary", lambda *_: BINARY)
    monkeypatch.setattr(waveforms, "generate_stored_waveform", lambda *_: stored)
    rng, time, rows = np.random.default_rng(0), GPS_START + 60.3, []
    window = segments.segment(time - 8, time + 8)
    for _ in range(300):
        copies = [stream.crop(window) for stream in streams]
        rows.append(injections.add_merger(copies, time, (7, 50), rng))
    added = [copy.series - stream.crop(window).series for copy, stream in zip(copies, streams, strict=True)]
    assert np.linalg.norm(added, axis=1) == pytest.approx([rows[-1]["snr_H1"], rows[-1]["snr_L1"]], rel=0.01)
    assert np.abs(added[0]).argmax() / 1024 == pytest.approx(8, abs=0.03)

    # A search that finds all above an SNR of 8, at any rate.
    table = pd.DataFrame(rows).assign(score=lambda table: table["snr"])
    background = Background(np.where(SCORE_GRID < 8, 10**12, 0), np.full(len(SCORE_GRID), 1e9))
    _, _, _, distance, error = injections.compute_sensitive_distances(table, background).iloc[-1]
    pair = waveform.get_fd_waveform(approximant=injections.APPROXIMANT, delta_f=0.125, f_lower=15, **BINARY)
    curve = psd.from_string(CURVE, len(pair[0]), 0.125, 15)
    sky = rng.uniform(0, 2 * np.pi, 5000), np.arcsin(rng.uniform(-1, 1, 5000)), rng.uniform(0, np.pi, 5000)
    squared_snrs = sum(
        response**2 * filter.sigmasq(wave, curve, 19, 420)
        for name in ("H1", "L1")
        for response, wave in zip(
            detector.Detector(name).antenna_pattern(*sky, 1187008882), pair, strict=True
        )
    )
    assert error < 0.04 * distance
    assert distance == pytest.approx(np.cbrt(np.mean(squared_snrs**1.5)) / 8, abs=2.5 * error)
