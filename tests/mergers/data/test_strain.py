import shutil

import numpy as np
import pytest
import torch
from configs import create_filter_stage, create_stage
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import default_convert

from denoise.data.base import SPLITS, SteppedData
from denoise.errors import DenoiseError
from denoise.mergers.data.curriculum import Curriculum
from denoise.mergers.data.g2net import G2NetDataset
from denoise.mergers.io.g2net import Samples
from denoise.training.fit import fit


class Numbers(SteppedData):
    def __init__(self, count, **batching):
        super().__init__(**batching)
        self.count = count

    def size(self, split):
        return self.count

    def load(self, split, indices, rng):
        return {"index": torch.from_numpy(indices), "noise": torch.from_numpy(rng.random(len(indices)))}


@given(st.integers(1, 50), st.integers(1, 8), st.integers(1, 3), st.integers(0, 5))
def test_ranks_partition_each_step_and_epochs_cover_every_sample_with_new_noise(
    count, rank_batch_size, ranks, seed
):
    data = Numbers(count, batch_size=rank_batch_size * ranks, seed=seed)
    batches = [data.load_training_batch(step, rank, ranks) for step in range(count) for rank in range(ranks)]
    assert torch.cat([batch["index"] for batch in batches]).bincount().tolist() == [data.batch_size] * count
    assert len(torch.cat([batch["noise"] for batch in batches]).unique()) == count * data.batch_size


def test_held_out_samples_depend_on_no_seed_or_batch_size():
    one, other = (create_stage("effnet_all", f"seed={n}", f"data.batch_size={n + 4}").data for n in (0, 1))
    assert torch.equal(one.load_block("test", 0)["strain"], other.load_block("test", 0)["strain"])
    assert not torch.equal(one.load_block("test", 0)["strain"], one.load_block("val", 0)["strain"])


def test_an_ids_split_does_not_depend_on_the_fraction(g2net):
    whole, part = G2NetDataset(g2net, 1.0, False), G2NetDataset(g2net, 0.6, False)
    assert (
        sum(map(whole.size, SPLITS))
        == len({name for split in SPLITS for name in whole.samples[split].ids})
        == 160
    )
    assert 80 < sum(map(part.size, SPLITS)) < 112
    for split in SPLITS:
        assert set(part.samples[split].ids) <= set(whole.samples[split].ids)


@pytest.mark.parametrize("experiment", ["n2c_unet", "n2n_unet", "effnet_all", "coherent"])
def test_the_spectrum_and_training_batches_read_no_held_out_file(g2net, monkeypatch, experiment):
    read, original = set(), Samples.read
    monkeypatch.setattr(Samples, "read", lambda self, *args: read.update(self.ids) or original(self, *args))
    data, directory = create_stage(experiment, f"data.root={g2net}").data, G2NetDataset(g2net, 1.0, False)
    assert data.preprocessing.asd.max() < 1e-18
    assert read == set(directory.negatives["train"].ids)
    for step in range(20):
        data.load_training_batch(step)
    allowed = directory.negatives if experiment == "n2c_unet" else directory.samples
    assert read == set(allowed["train"].ids)


def test_simulation_and_files_give_the_same_images_up_to_the_edges(g2net):
    def noise_profile(*overrides):
        data = create_stage("effnet_all", "data.preprocessing.seconds=2", *overrides).data
        batch = data.load_block("train", 0)
        return data.preprocessing(batch["strain"][batch["label"] == 0]).square().mean((0, 1, 2))

    np.testing.assert_allclose(noise_profile(), noise_profile(f"data.root={g2net}"), atol=0.15)


def test_a_split_of_one_class_is_refused(g2net, tmp_path):
    (tmp_path / "train").symlink_to(g2net / "train")
    (tmp_path / "training_labels.csv").write_text(
        (g2net / "training_labels.csv").read_text().replace(",1", ",0")
    )
    with pytest.raises(DenoiseError, match=r"training_labels\.csv has 0 signals"):
        G2NetDataset(tmp_path, 1.0, False)


def test_fingerprint_depends_on_content_and_not_on_path(g2net, tmp_path):
    copy = shutil.copytree(g2net, tmp_path / "copy")
    assert G2NetDataset(copy, 1.0, False).fingerprint == G2NetDataset(g2net, 1.0, False).fingerprint
    path = next(copy.rglob("*.npy"))
    np.save(path, np.load(path) * np.where(np.arange(4096) == 2000, 2, 1))
    assert G2NetDataset(copy, 1.0, False).fingerprint != G2NetDataset(g2net, 1.0, False).fingerprint


def test_detector_pairs_come_in_both_orders_virgo_included():
    data = create_stage("n2n_unet", "data.pairs=[[H1,L1],[L1,V1]]", "data.batch_size=64").data
    batch = data.load_training_batch(0)
    assert set(map(tuple, batch["pair"].tolist())) == {(0, 1), (1, 0), (1, 2), (2, 1)}
    images, pairs = data.preprocessing(batch["strain"]), data.transform(batch)
    for column, key in enumerate(("input", "target")):
        assert torch.equal(pairs[key][:, 0], images[torch.arange(64), batch["pair"][:, column]])


def test_the_curriculum_lowers_the_snr_at_each_plateau_and_stops_when_filtering_fails():
    curriculum = Curriculum(loudness=1, factor=0.5, patience=2, min_progress=0.01, min_overlap=0.7)
    loudness = []
    for rmse, overlap in [(3, 0.9), (2, 0.9), (2, 0.9), (2, 0.9), (5, 0.5), (4, 0.6), (4, 0.6), (4, 0.6)]:
        assert not curriculum.failed
        curriculum.update(rmse, overlap)
        loudness.append(curriculum.loudness)
    assert loudness == [1, 1, 1, 0.5, 0.5, 0.5, 0.5, 0.5]
    assert curriculum.failed
    assert curriculum.get_selection_key(0.8) > [1, 0] > curriculum.get_selection_key(0.6)


def test_training_stops_with_the_curriculum():
    unet = create_stage("n2c_unet", "data.curriculum.min_progress=0.99", "data.curriculum.min_overlap=1")
    for _ in range(2):  # a new fit on the same data module restarts the curriculum
        assert len(fit(unet.model, unet.data, {"max_epochs": 9, "enable_progress_bar": False})) == 2


def test_frozen_features_of_files_are_computed_once_for_all_epochs(g2net, tmp_path):
    probe = create_stage("effnet_last", f"data.root={g2net}")
    model, data, batch_sizes = probe.model.eval(), probe.data, []
    model.backbone.register_forward_hook(lambda _, inputs, output: batch_sizes.append(len(output)))
    model.cache_features(data, tmp_path, step_count=100)
    fit(model, data, {"max_epochs": 6, "enable_progress_bar": False})
    assert sum(batch_sizes) == data.size("train") + data.size("val")


@pytest.mark.parametrize(("steps", "stored"), [(2, {"val"}), (100, {"train", "val"})])
def test_frozen_features_are_cached_only_if_samples_repeat(g2net, tmp_path, steps, stored):
    budget = "trainer.max_epochs=-1", f"trainer.max_steps={steps}"
    probe = create_stage("effnet_last", f"data.root={g2net}", *budget)
    probe.cache_features(tmp_path)
    assert {path.stem.removesuffix("-features") for path in tmp_path.glob("*.npy")} == stored


def test_a_filter_is_reused_only_for_the_same_settings_seed_and_data(g2net):
    def key(*overrides):
        return create_filter_stage("n2c_effnet_all", *overrides).cached_model_path

    assert (
        key()
        == key("model.lr=0.1", "data.workers=2", "trainer.devices=2")
        == create_stage("n2c_unet").cached_model_path
    )
    changes = "seed=1", "filter.model.width=8", "filter.trainer.max_epochs=3", "data.preprocessing.omega=6"
    assert len({key(), key(f"data.root={g2net}"), *map(key, changes)}) == 6


def test_a_filter_is_not_reused_after_its_source_changes(tmp_path):
    keys = set()
    for text in "a = 1", "a = 2":
        (tmp_path / "mine.py").write_text(text)
        keys.add(create_filter_stage("n2c_effnet_all", f"plugins=[{tmp_path}/mine.py]").cached_model_path)
    assert len(keys) == 2


def test_a_filter_takes_the_experiments_population_but_not_its_budget():
    config = create_filter_stage("n2c_effnet_all", "data.population=paper", "trainer.max_steps=5").config
    assert (config["data"]["population"], config["trainer"]["max_steps"]) == ("paper", -1)


def test_epoch_truncated_by_max_steps_is_validated():
    unet = create_stage("n2c_unet")
    history = fit(unet.model, unet.data, {"max_steps": 3, "enable_progress_bar": False})
    assert [(row["step"], "val/rmse" in row) for row in history] == [(2, True), (3, True)]


@pytest.mark.parametrize("experiment", ["n2n_unet", "coherent", "coherent_scan"])
def test_a_batch_synthesized_after_its_transfer_is_the_one_that_a_loader_would_synthesize(experiment):
    data = create_stage(experiment).data
    expected = data.transform(data.load_training_batch(3))
    data.synthesizes_on_device = lambda split: True
    deferred = default_convert(data.load_training_batch(3))
    assert not {"strain", "input"} & set(deferred)
    torch.testing.assert_close(data.on_after_batch_transfer(deferred, 0), expected, rtol=0, atol=0)
