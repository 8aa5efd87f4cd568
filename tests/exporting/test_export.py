import numpy as np
import onnxruntime
import pytest
import torch
from commands import ROOT
from torch import nn

import denoise
from denoise import DenoiseError, checkpoint
from denoise.mergers import shipped
from denoise.mergers.data.injections import DesignNoise, Injections
from denoise.mergers.models import Whitener
from denoise.mergers.models.classifier import MergerClassifier
from denoise.training.denoiser import Denoiser

STORED = ROOT / "tests/fixtures/checkpoints"


def run_exported(path, batch):
    if path.suffix == ".pt2":
        return torch.export.load(path).module()(batch).detach().numpy()
    session = onnxruntime.InferenceSession(path)
    return session.run(None, {session.get_inputs()[0].name: batch.numpy()})[0]


@pytest.mark.parametrize(
    ("experiment", "suffix"),
    [("n2n_unet", ".pt2"), ("n2c_effnet_all", ".onnx"), ("resnet_scan", ".onnx")],
)
def test_an_exported_strain_model_gives_the_outputs_of_the_original(
    finished_run, tmp_path, experiment, suffix
):
    source, output = finished_run(experiment) / "model.ckpt", tmp_path / f"model{suffix}"
    assert "whitened strain (batch, 2, 2048) of H1, L1" in denoise.export(source, output).summary
    model = checkpoint.load(source).requires_grad_(False)
    mergers = Injections(DesignNoise(), "g2net", "IMRPhenomXAS", {"train": 64, "val": 24, "test": 24}, True)
    strain = mergers.load("test", np.arange(5), ["H1", "L1"], np.random.default_rng(0))["strain"]
    if isinstance(model, MergerClassifier):
        expected = model(model.preprocess(strain))
    else:
        expected = torch.stack([model(images[:, None])[:, 0] for images in model.preprocessing(strain)])
    actual = run_exported(output, model.preprocessing.whiten(strain))
    np.testing.assert_allclose(actual, expected, rtol=0, atol=0.01 * expected.std())


@pytest.mark.parametrize(("kind", "suffix"), [("unet1d", ".pt2"), ("cae1d", ".onnx")])
def test_an_exported_series_model_takes_any_batch_size(tmp_path, kind, suffix):
    model, output = (
        checkpoint.load(STORED / f"{kind}.ckpt").requires_grad_(False),
        tmp_path / f"model{suffix}",
    )
    assert repr(model.preprocessing.scale) in denoise.export(STORED / f"{kind}.ckpt", output).description
    for batch_size in 1, 40:
        batch = torch.randn(batch_size, 1, model.preprocessing.window)
        np.testing.assert_allclose(run_exported(output, batch), model(batch), atol=1e-5)


@denoise.register("scores_with_offset")
class ScoresWithOffset(MergerClassifier):
    def forward(self, series):
        return series.mean((1, 2))

    def score(self, series, asd=None):
        return self(series) + 5 * asd.mean()


def test_a_classifiers_own_score_is_exported(tmp_path):
    model = ScoresWithOffset()
    model.preprocessing = Whitener(["H1", "L1"])
    checkpoint.save(model, tmp_path / "model.ckpt")
    denoise.export(tmp_path / "model.ckpt", tmp_path / "model.pt2")
    np.testing.assert_allclose(run_exported(tmp_path / "model.pt2", torch.ones(4, 2, 2048)), [6] * 4)


@denoise.register("counts_calls")
class CountsCalls(nn.Module):
    call_count = 0

    def forward(self, series):
        CountsCalls.call_count += 1
        return series * CountsCalls.call_count


@denoise.register("branches_on_values")
class BranchesOnValues(nn.Module):
    def forward(self, series):
        return series / 2 if series.max() > 10 else series


@pytest.mark.parametrize(
    ("network", "message"),
    [(CountsCalls, "differs from the original"), (BranchesOnValues, "cannot be exported")],
)
def test_an_incorrect_export_is_refused_and_keeps_the_earlier_file(tmp_path, network, message):
    model, output = Denoiser(network()), tmp_path / "model.pt2"
    model.preprocessing = checkpoint.load(STORED / "unet1d.ckpt").preprocessing
    checkpoint.save(model, tmp_path / "model.ckpt")
    output.write_text("earlier")
    with pytest.raises(DenoiseError, match=message):
        denoise.export(tmp_path / "model.ckpt", output)
    assert output.read_text() == "earlier"


@pytest.mark.parametrize(
    ("source", "name", "message"),
    [
        (shipped.SCAN_CHECKPOINT, "model.onnx", "coherent_search network cannot be exported"),
        (STORED / "cleaner.ckpt", "model.pt2", "cleaner model cannot be exported"),
        (STORED / "unet1d.ckpt", "model.pt", r"must end in \.onnx or \.pt2"),
    ],
)
def test_what_cannot_be_exported_is_named(tmp_path, source, name, message):
    with pytest.raises(DenoiseError, match=message):
        denoise.export(source, tmp_path / name)
    assert not list(tmp_path.iterdir())
