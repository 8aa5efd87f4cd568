import errno
import os
import shutil

import pytest
from commands import train
from safetensors.torch import save_file
from torch import ones

from denoise import checkpoint
from denoise.errors import DenoiseError
from denoise.mergers.models.backbone import fetch_weights
from denoise.training.checkpoint_file import read_checkpoint

BACKBONE = "efficientnet_b0.ra_in1k"


@pytest.fixture
def directory(finished_run, tmp_path):
    return shutil.copytree(finished_run("periodic_unet"), tmp_path / "run")


def truncate_file(path):
    os.truncate(path, path.stat().st_size // 2)


@pytest.mark.parametrize("content", ["", "{}", '{"version": 2, "id'])
def test_a_damaged_record_is_named_and_kept(directory, content):
    (directory / "run.json").write_text(content)
    assert "run.json is missing, empty or damaged" in train("periodic_unet", directory).is_refused()
    assert (directory / "run.json").read_text() == content


def test_the_advice_on_damaged_metrics_works(directory):
    original = (directory / "metrics.json").read_text()
    truncate_file(directory / "metrics.json")
    assert "Delete it and repeat" in train("periodic_unet", directory).is_refused()
    (directory / "metrics.json").unlink()
    train("periodic_unet", directory).succeeds()
    assert (directory / "metrics.json").read_text() == original


def test_the_advice_on_a_damaged_last_checkpoint_works(directory):
    truncate_file(directory / "last.ckpt")
    assert "delete it and repeat" in train("periodic_unet", directory, "trainer.max_epochs=3").is_refused()
    assert (directory / "metrics.json").exists()
    (directory / "last.ckpt").unlink()
    train("periodic_unet", directory, "trainer.max_epochs=3").succeeds()


def test_garbled_weights_are_not_loaded(directory):
    weights = max(
        read_checkpoint(directory / "model.ckpt")["state_dict"].values(), key=lambda each: each.numel()
    )
    content = (directory / "model.ckpt").read_bytes()
    (directory / "model.ckpt").write_bytes(content.replace(weights.numpy().tobytes()[:16], bytes(16)))
    with pytest.raises(DenoiseError, match="damaged"):
        checkpoint.load(directory / "model.ckpt")


def test_a_cache_with_every_entry_cut_short_is_made_again(tmp_path):
    env = {"DENOISE_CACHE": tmp_path / "cache"}
    train("n2c_effnet_last", tmp_path / "first", env=env).succeeds()
    entries = [*(tmp_path / "cache").rglob("*.np[yz]"), *(tmp_path / "cache").rglob("model.ckpt")]
    for path in entries:
        truncate_file(path)
    entries[-1].with_name("last.ckpt").write_text("damaged")
    assert train("n2c_effnet_last", tmp_path / "second", env=env).succeeds().count("made again") == len(
        entries
    )
    assert (tmp_path / "first/metrics.json").read_text() == (tmp_path / "second/metrics.json").read_text()


@pytest.mark.parametrize(
    "error",
    [
        OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)),
        RuntimeError("IO Error: No space left on device (os error 28)"),
    ],
)
def test_a_full_disk_is_not_taken_for_a_failed_download(monkeypatch, error):
    def download(*_, **__):
        raise error

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    with pytest.raises(DenoiseError, match=r"Cannot write the ImageNet weights into .*No space left"):
        fetch_weights(BACKBONE)


def test_weights_that_were_cut_short_are_downloaded_again(monkeypatch, tmp_path):
    cached = tmp_path / "cached"
    save_file({"weight": ones(100)}, cached)
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: str(cached))
    monkeypatch.setattr(
        "huggingface_hub.hf_hub_download", lambda *_, force_download, **__: force_download * "new"
    )
    assert fetch_weights(BACKBONE) == cached
    truncate_file(cached)
    assert fetch_weights(BACKBONE).name == "new"


def test_a_log_on_a_full_disk_does_not_stop_the_run(tmp_path):
    (tmp_path / "train.log").symlink_to("/dev/full")
    assert "Traceback" not in train("periodic_unet", tmp_path).succeeds()


@pytest.mark.parametrize("user_sets_hf_home", [False, True])
def test_weights_are_found_in_either_cache_and_downloaded_into_the_users(
    monkeypatch, tmp_path, user_sets_hf_home
):
    monkeypatch.setenv("DENOISE_CACHE", str(tmp_path / "own"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    for name in "HF_HOME", "HF_HUB_CACHE":
        monkeypatch.delenv(name, raising=False)
    if user_sets_hf_home:
        monkeypatch.setenv("HF_HOME", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, cache_dir, **__: cache_dir)
    assert fetch_weights(BACKBONE) == tmp_path / ("hub" if user_sets_hf_home else "own/pretrained")
    for cache in "hub", "own/pretrained":
        repository = tmp_path / cache / f"models--timm--{BACKBONE}"
        for part in "refs", "snapshots/abc":
            (repository / part).mkdir(parents=True)
        (repository / "refs/main").write_text("abc")
        save_file({"weight": ones(1)}, path := repository / "snapshots/abc/model.safetensors")
        assert fetch_weights(BACKBONE) == path
        path.unlink()
