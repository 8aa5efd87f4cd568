"""The models and data modules under a plain `lightning.Trainer`, as a notebook uses them."""

import logging
import pickle

import pytest
import torch
from commands import ROOT
from lightning import Trainer
from lightning.pytorch.callbacks import EarlyStopping, LambdaCallback, ModelCheckpoint
from sklearn.metrics import roc_auc_score
from torch import nn

from denoise import checkpoint, register
from denoise.errors import DenoiseError
from denoise.evaluation.base import evaluate_split
from denoise.mergers import models
from denoise.mergers.data.detection import LabelledStrain
from denoise.mergers.data.glitch_augmented import GlitchAugmentedDataModule
from denoise.mergers.data.image_pairs import DetectorPairs, NoisyCleanPairs
from denoise.mergers.data.strain import PAPER_IMAGER_SPEC
from denoise.mergers.data.whitened import WhitenedStrain
from denoise.series.data.pairs import CleanPairs, OddEvenPairs, PeriodicPairs
from denoise.series.data.pretraining import SyntheticSeriesDataModule
from denoise.series.models.networks import CAE1D, UNet1D
from denoise.series.models.shrinker import Shrinker
from denoise.training.denoiser import Denoiser
from denoise.training.fit import fit
from denoise.training.model import Model

pytestmark = pytest.mark.filterwarnings("ignore::lightning.fabric.utilities.warnings.PossibleUserWarning")
STRAIN = {"signals": {"train": 64, "val": 24, "test": 24}, "batch_size": 8, "epoch_size": 16}
IMAGES = STRAIN | {"preprocessing": PAPER_IMAGER_SPEC | {"rows": 16, "columns": 32, "seconds": 1}}
SERIES = {"samples": 30_000, "window": 100, "batch_size": 4, "epoch_size": 8}
BANKS = {"filters": 8, "beams": 16, "fit_filters": 12, "fit_beams": 16}
BACKBONE = {"kind": "timm", "name": "test_efficientnet", "weights": None}
QUIET = {"max_epochs": 1, "enable_progress_bar": False}


class SmallSyntheticSeries(SyntheticSeriesDataModule):
    def size(self, split):
        return 2


PAIRS = {
    "n2c": lambda: (models.UNet2D(4, 2), NoisyCleanPairs(**IMAGES)),
    "n2n": lambda: (
        models.DifferenceFilter({"kind": "unet2d", "width": 4, "levels": 2}),
        DetectorPairs(**IMAGES),
    ),
    "effnet": lambda: (
        models.EffNetClassifier(BACKBONE, filter=models.UNet2D(4, 2)),
        LabelledStrain(**IMAGES),
    ),
    "coherent": lambda: (models.CoherentNetwork(**BANKS), WhitenedStrain(**STRAIN)),
    "search": lambda: (models.SearchNetwork(**BANKS), GlitchAugmentedDataModule(**STRAIN)),
    "resnet": lambda: (models.StrainClassifier(models.ResNet1D(3, [4])), GlitchAugmentedDataModule(**STRAIN)),
    "periodic": lambda: (UNet1D(4, 2), PeriodicPairs(**SERIES)),
    "oddeven": lambda: (CAE1D(100, 4, 2, hidden=8), OddEvenPairs(**SERIES)),
    "clean": lambda: (UNet1D(4, 2), CleanPairs(**SERIES)),
    "shrinker": lambda: (Shrinker(8), SmallSyntheticSeries(2)),
}


@pytest.fixture
def create_trainer(tmp_path):
    quiet = {"enable_progress_bar": False, "enable_model_summary": False}
    return lambda **settings: Trainer(default_root_dir=tmp_path, **quiet | settings)


def zero_weights(layer):
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)


def assert_same_weights(model, other):
    torch.testing.assert_close(model.state_dict(), other.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("name", PAIRS)
def test_every_pair_fits_validates_tests_predicts_and_reloads(name, create_trainer, tmp_path):
    model, data = PAIRS[name]()
    key = f"val/{model.monitor}"
    best = ModelCheckpoint(monitor=key, mode=model.monitor_mode)
    trainer = create_trainer(max_epochs=2, callbacks=[best, EarlyStopping(key, mode=model.monitor_mode)])
    trainer.fit(model, data)
    (validated,), (tested,) = (
        trainer.validate(model, data, verbose=False),
        trainer.test(model, data, verbose=False),
    )
    for split, logged in ("val", validated), ("test", tested):
        expected = {
            f"{split}/{metric}": value for metric, value in evaluate_split(model.eval(), data, split).items()
        }
        assert logged == pytest.approx(expected, rel=1e-5)
    predictions = torch.cat(trainer.predict(model, data))
    assert len(predictions) == data.size("test") * (2 if name == "n2c" else 1)

    checkpoint.save(model, str(tmp_path / "model.ckpt"))
    for loaded in (
        checkpoint.load(tmp_path / "model.ckpt"),
        type(model).load_from_checkpoint(tmp_path / "model.ckpt"),
    ):
        assert_same_weights(loaded, model)
        assert loaded.provenance["data"] == data.describe()
    loaded = type(model).load_from_checkpoint(best.best_model_path)
    assert_same_weights(loaded, checkpoint.load(best.best_model_path))
    (revalidated,) = create_trainer().validate(
        loaded, type(data).load_from_checkpoint(best.best_model_path), verbose=False
    )
    assert revalidated[key] == pytest.approx(best.best_model_score.item(), rel=1e-5)
    assert_same_weights(pickle.loads(pickle.dumps(loaded)), loaded)


def test_the_logged_auc_is_scikit_learns_even_for_saturated_scores(create_trainer):
    model, data = PAIRS["resnet"]()
    nn.init.constant_(model.network.head.bias, 40)
    trainer = create_trainer()
    labels = torch.cat([batch["label"] for batch in data.iterate_blocks("test", model.device)])
    expected = roc_auc_score(labels, torch.cat(trainer.predict(model, data)))
    assert expected != 0.5
    assert trainer.test(model, data, verbose=False)[0]["test/auc"] == pytest.approx(expected)


@pytest.mark.parametrize("workers", [0, 1])
def test_each_epoch_has_new_batches_also_after_a_resume(create_trainer, tmp_path, workers):
    def collect_batches(epochs, data=None, **fitting):
        seen = []
        spy = LambdaCallback(
            on_train_batch_start=lambda _, __, batch, ___: seen.append(batch["input"].sum().item())
        )
        trainer = create_trainer(max_epochs=epochs, callbacks=[spy])
        trainer.fit(UNet1D(4, 2), data or PeriodicPairs(**SERIES, workers=workers), **fitting)
        trainer.save_checkpoint(tmp_path / f"{epochs}.ckpt")
        return seen

    data = PeriodicPairs(**SERIES, workers=workers)
    uninterrupted = collect_batches(3, data)
    assert len(set(uninterrupted)) == 6
    assert collect_batches(1, data) == uninterrupted[:2]
    assert collect_batches(3, ckpt_path=tmp_path / "1.ckpt") == uninterrupted[2:]


def test_overfit_batches_repeats_one_batch(create_trainer):
    seen = []
    spy = LambdaCallback(
        on_train_batch_start=lambda _, __, batch, ___: seen.append(batch["input"].sum().item())
    )
    create_trainer(max_epochs=3, overfit_batches=1, callbacks=[spy]).fit(
        UNet1D(4, 2), PeriodicPairs(**SERIES)
    )
    assert seen == seen[:1] * 3


def test_the_curriculum_advances_without_any_callback_from_the_user(create_trainer):
    curriculum = {"loudness": 2.0, "factor": 0.5, "patience": 1, "min_progress": 0.99, "min_overlap": -1}
    data, trainer = NoisyCleanPairs(curriculum, **IMAGES), create_trainer(max_epochs=3)
    trainer.fit(models.UNet2D(4, 2), data)
    assert trainer.callback_metrics["train/snr"] == pytest.approx(data.source.population.median_snr)
    assert (data.curriculum.level, data.source.loudness) == (1, 1)


def test_published_weights_are_loaded_once_and_never_over_trained_ones(create_trainer, tmp_path):
    @register("counts_loads")
    class CountsLoads(nn.Conv1d):
        load_count = 0

        def __init__(self):
            super().__init__(1, 1, 1)

        def load_pretrained(self):
            type(self).load_count += 1

    model, data = Denoiser(CountsLoads()), PeriodicPairs(**SERIES)
    for _ in range(2):
        create_trainer(max_epochs=1).fit(model, data)
    checkpoint.save(model, tmp_path / "model.ckpt")
    create_trainer(max_epochs=1).fit(checkpoint.load(tmp_path / "model.ckpt"), data)
    create_trainer(max_epochs=1).fit(Denoiser(model.network), data)
    given_weights = Denoiser(CountsLoads())
    given_weights.network.load_state_dict(model.network.state_dict())
    create_trainer(max_epochs=1).fit(given_weights, data)
    assert CountsLoads.load_count == 1


def test_an_unregistered_network_reloads_the_lightning_way(create_trainer, tmp_path):
    model, trainer = Denoiser(nn.Conv1d(1, 1, 1), lr=0.02), create_trainer(max_epochs=1)
    trainer.fit(model, PeriodicPairs(**SERIES))
    loaded = Denoiser.load_from_checkpoint(
        trainer.checkpoint_callback.best_model_path, network=nn.Conv1d(1, 1, 1)
    )
    assert loaded.lr == 0.02
    assert_same_weights(loaded, model)
    with pytest.raises(DenoiseError, match=r"denoise\.register"):
        checkpoint.save(model, tmp_path / "model.ckpt")


@pytest.mark.parametrize(
    "name", ["checkpoints/effnet_classifier", "runs/coherent/model", "runs/0.2/search/last"]
)
def test_load_from_checkpoint_opens_earlier_releases(name):
    path = ROOT / f"tests/fixtures/{name}.ckpt"
    assert_same_weights(Model.load_from_checkpoint(path), checkpoint.load(path))
    with pytest.raises(DenoiseError, match="not a UNet1D"):
        UNet1D.load_from_checkpoint(path)


def test_accumulating_gradients_does_not_scale_the_logged_loss():
    def get_loss(**settings):
        data = PeriodicPairs(**SERIES | {"epoch_size": 32})
        return fit(Denoiser(nn.Conv1d(1, 1, 1).apply(zero_weights), lr=0), data, QUIET | settings)[0][
            "train/loss"
        ]

    assert get_loss(accumulate_grad_batches=4) == pytest.approx(get_loss())


def test_each_validation_within_an_epoch_is_scored_alone_and_the_best_is_kept():
    torch.manual_seed(0)
    model, data, scores = UNet1D(4, 2, lr=0.3), PeriodicPairs(**SERIES | {"epoch_size": 32}), []
    model.scheduler_factory = None
    spy = LambdaCallback(
        on_validation_end=lambda *_: scores.append(evaluate_split(model.eval(), data, "val")["rmse"])
    )
    (row,) = fit(model, data, QUIET | {"val_check_interval": 0.25}, callbacks=[spy])
    assert len(set(scores)) == 4
    assert row["val/rmse"] == pytest.approx(scores[-1])
    assert evaluate_split(model, data, "val")["rmse"] == pytest.approx(min(scores))


def test_fit_leaves_the_callers_log_level_and_allocator_alone(monkeypatch, caplog):
    monkeypatch.setattr("denoise.runtime.startup.ctypes", None)  # a call of mallopt would raise
    with caplog.at_level(logging.DEBUG, "lightning.pytorch"):
        fit(UNet1D(4, 2), PeriodicPairs(**SERIES), QUIET)
        assert logging.getLogger("lightning.pytorch").level == logging.DEBUG


def test_synthetic_series_has_one_example_for_each_index_of_a_rank():
    data = SyntheticSeriesDataModule(batch_size=6)
    assert [len(data.load_training_batch(step, 1, 2)["noisy"]) for step in range(4)] == [3] * 4
