"""Every experiment on a GPU, compared with the CPU."""

import copy
import json

import pytest
import torch
from configs import EXPERIMENTS, compose_config, create_stage
from lightning.pytorch.callbacks import LambdaCallback
from omegaconf import OmegaConf
from torch.nn.utils import parameters_to_vector

from denoise import checkpoint
from denoise.evaluation.base import evaluate_split
from denoise.runtime.devices import use_full_precision
from denoise.train import train
from denoise.training.callbacks import CudaGraphs
from denoise.training.fit import fit

GPU = torch.device("cuda", 0)
ONE_OF_EACH_MODEL = [
    "n2c_unet",
    "n2n_unet",
    "effnet_all",
    "coherent",
    "coherent_scan",
    "resnet_scan",
    "taiji",
]


def compute_loss_and_gradient(model, batch, device):
    model = copy.deepcopy(model).to(device).eval()
    with use_full_precision():
        loss = model.loss({key: value.to(device) for key, value in batch.items()})
        trainable = [each for each in model.parameters() if each.requires_grad]
        gradients = torch.autograd.grad(loss, trainable, materialize_grads=True)
    return loss.item(), torch.cat([each.flatten() for each in gradients]).cpu()


@pytest.mark.parametrize("experiment", EXPERIMENTS)
def test_an_experiment_trains_on_the_gpu_and_its_model_agrees_with_the_cpu(experiment, tmp_path):
    config = compose_config(experiment, "trainer.accelerator=cuda", "data.workers=1")
    train(OmegaConf.create(config), tmp_path)
    model, data = checkpoint.load(tmp_path / "model.ckpt"), create_stage(experiment).data
    reported = json.loads((tmp_path / "metrics.json").read_text())[f"val/{model.monitor}"]
    # One swapped pair among the 24 × 24 of the smoke scale moves an AUC by 0.002.
    assert reported == pytest.approx(
        evaluate_split(model, data, "val")[model.monitor], rel=1e-4, abs=0.002 * (model.monitor == "auc")
    )

    batch = data.transform(data.load_training_batch(0))
    (loss, gradient), (gpu_loss, gpu_gradient) = (
        compute_loss_and_gradient(model, batch, each) for each in ("cpu", GPU)
    )
    assert gpu_loss == pytest.approx(loss, rel=1e-3)
    assert (gpu_gradient - gradient).norm() < 0.01 * gradient.norm()


@pytest.mark.parametrize("experiment", ["n2c_unet", "coherent_scan"])
def test_the_gpu_synthesizes_the_same_signals_in_equally_loud_noise(experiment):
    data = create_stage(experiment, "data.batch_size=256").data
    expected = data.transform(data.load_training_batch(3))
    data.synthesizes_on_device = lambda split: True
    actual = data.on_after_batch_transfer(
        data.transfer_batch_to_device(data.load_training_batch(3), GPU, 0), 0
    )
    key = "target" if "target" in actual else "signal"
    torch.testing.assert_close(
        actual[key].cpu(), expected[key], rtol=0, atol=1e-3 * expected[key].abs().max()
    )
    assert actual["input"].abs().median().item() == pytest.approx(
        expected["input"].abs().median().item(), rel=0.02
    )


@pytest.mark.parametrize("experiment", ONE_OF_EACH_MODEL)
def test_a_training_step_does_not_synchronize_with_the_host(experiment):
    stage, checked = create_stage(experiment, "data.epoch_size=128"), []

    def set_debug_mode(trainer, *_):
        checked.append(2 <= trainer.global_step < 5)
        torch.cuda.set_sync_debug_mode("error" if checked[-1] else "default")

    settings = stage.config["trainer"] | {"max_steps": 6, "limit_val_batches": 0}
    try:
        fit(stage.model, stage.data, settings, callbacks=[LambdaCallback(on_train_batch_end=set_debug_mode)])
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert sum(checked) == 3


@pytest.mark.parametrize("experiment", [*ONE_OF_EACH_MODEL[:5], "periodic_unet"])
def test_cuda_graphs_make_the_same_updates_as_eager_steps(experiment):
    def train_with(*callbacks):
        stage = create_stage(
            experiment,
            "optimizer=sgd",
            "++model.keep=last",
            *["model.dropout=0"] * ("periodic" in experiment),
        )
        before = parameters_to_vector(each.contiguous() for each in stage.model.parameters()).detach()
        with use_full_precision():
            rows = fit(
                stage.model,
                stage.data,
                stage.config["trainer"] | {"precision": "32-true"},
                callbacks=callbacks,
            )
        update = parameters_to_vector(each.contiguous() for each in stage.model.parameters()) - before
        return update, dict(stage.model.named_buffers()), [row["train/loss"] for row in rows]

    graphs, graph_counts = CudaGraphs(), []
    counter = LambdaCallback(on_train_end=lambda *_: graph_counts.append(len(graphs._graphs)))
    (update, buffers, losses), (graphed_update, graphed_buffers, graphed_losses) = (
        train_with(),
        train_with(graphs, counter),
    )
    assert graph_counts[0] > 0
    assert graphed_losses == pytest.approx(losses, rel=1e-3)
    assert (graphed_update - update).norm() < 0.01 * update.norm()
    torch.testing.assert_close(graphed_buffers, buffers, rtol=1e-3, atol=1e-4)
