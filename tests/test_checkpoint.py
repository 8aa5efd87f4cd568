import os
from pathlib import Path

import pytest
import torch

from denoise import checkpoint
from denoise.errors import DenoiseError
from denoise.mergers.models.classifier import MergerClassifier
from denoise.training.checkpoint_file import read_checkpoint
from denoise.training.migration import FORMAT_VERSION

STORED = Path(__file__).parent / "fixtures/checkpoints"
STRAIN_KINDS = ("unet2d", "difference_filter", "effnet_classifier", "coherent")


def output_for_fixed_strain(model):
    time = torch.arange(4096) / 2048
    phase = 40 * time**3 + 30 * time + torch.arange(len(model.preprocessing.detectors))[:, None] / 7
    strain = (2e-22 * torch.sin(2 * torch.pi * phase.double())).float()[None]
    with torch.no_grad():
        if isinstance(model, MergerClassifier):
            return model(model.preprocess(strain)).item()
        return model(model.preprocessing(strain).transpose(0, 1)).mean().item()


@pytest.mark.parametrize("kind", STRAIN_KINDS)
def test_checkpoints_of_format_1_open_and_give_what_they_gave(kind):
    model = checkpoint.load(STORED / f"{kind}.ckpt")
    assert model.spec["kind"] == kind
    assert output_for_fixed_strain(model) == pytest.approx(model.provenance["output_when_stored"], rel=2e-3)


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    torch.save(
        read_checkpoint(STORED / "unet2d.ckpt") | {"version": FORMAT_VERSION + 1}, tmp_path / "new.ckpt"
    )
    with pytest.raises(DenoiseError, match="Upgrade denoise"):
        checkpoint.load(tmp_path / "new.ckpt")


def test_foreign_damaged_and_pickled_files_are_refused_and_run_nothing(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"format": "denoise", "version": 1, "model": Payload()}, tmp_path / "pickled")
    torch.save({"state_dict": {}}, tmp_path / "foreign")
    (tmp_path / "text").write_text("id,target\n")
    (tmp_path / "cut").write_bytes((STORED / "unet2d.ckpt").read_bytes()[:3000])
    for name in "pickled", "foreign", "text", "cut":
        with pytest.raises(DenoiseError, match="damaged or is not a denoise checkpoint"):
            checkpoint.load(tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_an_unknown_kind_asks_for_its_plugin(tmp_path):
    torch.save(
        read_checkpoint(STORED / "unet2d.ckpt") | {"model": {"kind": "theirs"}}, tmp_path / "theirs.ckpt"
    )
    with pytest.raises(DenoiseError, match=r"'theirs'.*--plugin"):
        checkpoint.load(tmp_path / "theirs.ckpt")
