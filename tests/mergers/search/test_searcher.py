import numpy as np
import pytest
import torch
from commands import ROOT

from denoise import DenoiseError, checkpoint
from denoise.mergers import shipped
from denoise.mergers.search import slides
from denoise.mergers.search.chunk import CONTEXT_SECONDS, Block
from denoise.mergers.search.migration import migrate_scan_window
from denoise.mergers.search.searcher import WindowSearcher, build_searcher
from denoise.mergers.sim.glitches import draw_glitch
from denoise.mergers.sim.observing_runs import draw_asd

START = 1.2e9


@pytest.fixture(scope="module")
def searcher():
    return build_searcher(checkpoint.load(shipped.SCAN_CHECKPOINT))


def simulate_blocks(lengths, detectors=2, seed=0):
    """Simulate blocks one minute apart, each with a different ASD."""
    rng = np.random.default_rng(seed)
    return [
        Block(
            START + 60 * index,
            seconds,
            rng.standard_normal((detectors, round((seconds + 2 * CONTEXT_SECONDS) * 1024)), np.float32),
            1e21 * draw_asd(rng)[:detectors, :1025].numpy(),
        )
        for index, seconds in enumerate(lengths)
    ]


def add_merger(searcher, block, seconds, snrs, chirp_mass=20):
    """Add one of the network's filters at `seconds` into `block`, with opposite signs in H1 and L1."""
    network = searcher.network
    index = (network.log_chirp_mass[:, 0] - np.log(chirp_mass)).abs().argmin()
    spectra = network.filters(torch.from_numpy(block.asd))[0][:, index].detach().conj().resolve_conj()
    waveforms = np.roll(np.fft.irfft(np.pad(spectra.numpy(), ((0, 0), (40, 217)))), -256, 1)
    for row, waveform, snr, sign in zip(block.series, waveforms, snrs, (1, -1), strict=False):
        row[round((CONTEXT_SECONDS + seconds - 1.75) * 1024) :][:2048] += (
            sign * snr * waveform / np.linalg.norm(waveform)
        )


@pytest.mark.parametrize("detectors", [2, 3])
@pytest.mark.parametrize("seconds", [0.004, 5.875, 13.19])
def test_stream_score_matches_the_window_score_at_any_offset(searcher, seconds, detectors):
    blocks = simulate_blocks([3, 13.2], detectors)
    add_merger(searcher, blocks[1], seconds, (7, 6))
    trigger = searcher.search(blocks, 0).triggers.iloc[0]
    start = round((seconds - 1.5) * 32) / 32
    inputs = map(torch.from_numpy, (blocks[1].extract_windows(np.array([start])), blocks[1].asd))
    with torch.no_grad():
        expected = searcher.network.find_candidates(*inputs)
    assert trigger["time"] - blocks[1].start == pytest.approx(seconds, abs=0.015)
    assert trigger["score"] == pytest.approx(expected.score.item(), abs=1)
    assert [trigger["snr_H1"], trigger["snr_L1"]] == pytest.approx(expected.snr[0, :2].tolist(), abs=0.15)
    assert trigger["chirp_mass"] == pytest.approx(20, rel=0.3)


def test_time_slide_matches_shifted_data(searcher):
    (block,) = simulate_blocks([20])
    shift = (slides.MIN_SHIFT_BINS + 12 * slides.SHIFT_STEP_BINS) / 96
    add_merger(searcher, block, 10, (6.5, 0))
    add_merger(searcher, block, 10 - shift, (0, 6.5))
    slide_trigger = searcher.search([block], 20).triggers.iloc[0]
    block.series[1] = np.roll(block.series[1], round(shift * 1024))
    shifted = searcher.search([block], 0).triggers.iloc[0]
    assert slide_trigger["slide"] == 13
    assert slide_trigger["time"] - slide_trigger["time_L1"] == pytest.approx(shift, abs=0.012)
    assert slide_trigger["snr"] == pytest.approx(shifted["snr"], abs=0.1)
    assert slide_trigger["time"] == pytest.approx(shifted["time"], abs=0.005, rel=0)


def test_screening_preserves_the_loud_triggers(searcher, monkeypatch):
    blocks, rng = simulate_blocks([12, 12], seed=1), np.random.default_rng(0)
    add_merger(searcher, blocks[0], 6, (6.5, 0))
    time = np.arange(2048) / 1024 - 1
    for block, row in zip(blocks, (1, 0), strict=True):
        block.series[row, 8000:10048] += draw_glitch(time, np.arange(1025) > 40, rng)
    screened = searcher.search(blocks, 60)
    monkeypatch.setattr(slides, "MIN_LEVEL_EXCESS", 4.0)
    full = searcher.search(blocks, 60, np.full(61, 2.0)).triggers
    screened = screened.triggers[screened.triggers["score"] >= 2]
    assert len(full) > 20
    np.testing.assert_allclose(screened[["slide", "score"]], full[["slide", "score"]], atol=1e-3)


@pytest.mark.parametrize("snrs", [(40, 4), (600, 500)])
def test_loud_merger_gives_one_trigger_at_its_time(searcher, snrs):
    (block,) = simulate_blocks([10])
    add_merger(searcher, block, 5, snrs, chirp_mass=12)
    triggers = searcher.search([block], 0).triggers
    assert triggers["time"][0] - START == pytest.approx(5, abs=0.01)
    assert triggers["snr_H1"][0] == pytest.approx(snrs[0], rel=0.1)
    assert (triggers["score"] > 5).sum() == 1


def test_window_classifier_searches_with_slides_and_estimated_times(searcher, finished_run):
    window_searcher = build_searcher(checkpoint.load(finished_run("resnet_scan") / "model.ckpt"))
    window_searcher.model.network.forward = lambda series: (
        series[..., 1331:1843].square().mean(2).amin(1) * 20 - 15
    )
    blocks = simulate_blocks([6, 6], detectors=3)
    add_merger(searcher, blocks[1], 0.3, (20, 20), chirp_mass=40)
    triggers = window_searcher.search(blocks, 3).triggers
    assert isinstance(window_searcher, WindowSearcher)
    assert set(triggers["slide"]) == {0, 1, 2, 3}
    assert triggers["time"][0] - blocks[1].start == pytest.approx(0.3, abs=0.01)
    assert triggers["snr"][0] == pytest.approx(28, rel=0.1)


def test_models_not_trained_for_real_strain_are_rejected():
    format_1_model = checkpoint.load(ROOT / "tests/fixtures/checkpoints/coherent.ckpt")
    for model in format_1_model, checkpoint.load(shipped.PREDICT_CHECKPOINT):
        migrate_scan_window(model)
        with pytest.raises(DenoiseError, match="not trained for real strain"):
            build_searcher(model)
    format_1_model.provenance["data"] += " Noise curves vary, and simulated glitches are added."
    migrate_scan_window(format_1_model)
    assert len(build_searcher(format_1_model).search(simulate_blocks([4]), 1).triggers)
    with pytest.raises(DenoiseError, match="Omit --masses"):
        build_searcher(format_1_model, (7, 50))


@pytest.mark.parametrize("chirp_mass", [8, 30, 90])
def test_waveform_norm_matches_the_snr_at_any_mass(searcher, chirp_mass):
    (block,) = simulate_blocks([4])
    add_merger(searcher, block, 2, (16, 12), chirp_mass)
    signal = searcher.recover_waveforms(block.extract_windows(np.array([0.45])), np.array([1.55]), block.asd)
    assert np.linalg.norm(signal) == pytest.approx(20, abs=2.5)
