import copy

import pytest
import timm
import torch
from commands import OFFLINE
from configs import create_filter_stage, create_stage
from safetensors.torch import save_file
from torch import nn

from denoise.errors import DenoiseError
from denoise.mergers.models import DifferenceFilter, EffNetClassifier, TimmBackbone, UNet2D
from denoise.mergers.models.preprocessing import stack_three_channels
from denoise.training.fit import fit


def test_the_unet_is_that_of_appendix_b():
    with torch.device("meta"):
        network = UNet2D().network
    assert [block[2].out_channels for block in network.encoders] == [32, 64, 128, 256, 512, 1024]
    assert [layer.stride for layer in [*network.downs, *network.ups]] == [(2, 2)] * 10
    assert not any(isinstance(layer, nn.MaxPool2d) for layer in network.modules())


def test_the_unet_keeps_any_image_size():
    assert UNet2D(2, 4)(torch.rand(2, 1, 13, 30)).shape == (2, 1, 13, 30)


def test_each_noise2noise_network_learns_from_its_own_class_alone():
    model = DifferenceFilter({"kind": "unet2d", "width": 2, "levels": 2})
    images = torch.rand(4, 1, 8, 8)
    model.loss({"input": images, "target": images, "label": torch.ones(4)}).backward()
    assert model.network.network.output.bias.grad.any()
    assert not any(weight.grad.any() for weight in model.on_negatives.parameters())
    assert torch.equal(model(images), model.network(images) - model.on_negatives(images))


def test_the_third_channel_is_scaled_for_each_image():
    images = torch.tensor([[[[1.0, 2]], [[3, 1]]], [[[0, 0]], [[0, 0]]], [[[50, 0]], [[50, 0]]]])
    assert stack_three_channels(images)[:, 2, 0].tolist() == [[1.5, 1], [0, 0], [50, 0]]


@pytest.mark.parametrize(("layers", "moving"), [("last", {"head"}), ("all", {"head", "backbone"})])
def test_only_the_chosen_layers_change_batch_statistics_included(tmp_path, layers, moving):
    row = create_stage(f"n2c_effnet_{layers}", *OFFLINE)
    row.model.attach("filter", create_filter_stage("n2c_effnet_all").model)
    before = copy.deepcopy(row.model.state_dict())
    row.model.eval().cache_features(row.data, tmp_path, step_count=2)
    fit(row.model, row.data, {"max_epochs": 1, "enable_progress_bar": False})
    after = row.model.state_dict()
    assert {name.split(".")[0] for name in before if not torch.equal(before[name], after[name])} == moving


def test_a_filter_for_other_images_is_refused():
    other = create_filter_stage("n2c_effnet_all", "data.preprocessing.rows=8").model
    with pytest.raises(DenoiseError, match="rows=8, not 16"):
        create_stage("n2c_effnet_all", *OFFLINE).model.attach("filter", other)


def test_weights_load_from_a_file(tmp_path):
    source, path = TimmBackbone("test_efficientnet", None), tmp_path / "model.safetensors"
    save_file({name: value.contiguous() for name, value in source.network.state_dict().items()}, path)
    backbone = TimmBackbone("test_efficientnet", str(path))
    backbone.load_pretrained()
    images = torch.rand(2, 3, 16, 32)
    assert torch.equal(backbone.eval()(images), source.eval()(images))
    with pytest.raises(DenoiseError, match="does not hold timm's weights"):
        TimmBackbone("test_resnet", str(path)).load_pretrained()


@pytest.mark.parametrize("experiment", ["n2c_unet", "n2n_unet", "effnet_all"])
def test_paper_scale_builds_and_takes_a_step(experiment):
    few = "data.signals={train:64,val:24,test:24}", "data.batch_size=2"
    paper = create_stage(
        experiment, *few, *["model.backbone.weights=null"] * ("effnet" in experiment), scale="paper"
    )
    assert sum(weight.numel() for weight in paper.model.parameters()) > 30e6
    history = fit(
        paper.model, paper.data, {"max_steps": 1, "limit_val_batches": 0, "enable_progress_bar": False}
    )
    assert history[0]["step"] == 1


def test_paper_scale_follows_the_papers_protocol():
    n2c, n2n = (create_filter_stage(f"{name}_effnet_all", scale="paper") for name in ("n2c", "n2n"))
    assert (n2c.data.size("train"), n2c.data.size("val")) == (130_000, 10_000)
    assert n2c.data.source.population.median_snr * n2c.data.source.loudness == 10
    assert (n2n.config["data"]["fraction"], n2n.data.epoch_size, n2n.budget["max_epochs"]) == (1, None, 10)
    assert n2n.config["model"]["keep"] == "last"
    assert create_stage("n2n_effnet_all", scale="paper").config["data"]["fraction"] == 0.25


@pytest.mark.parametrize("size", [(32, 64), (16, 32), (80, 24)])
def test_depthwise_convolution_gradients_match_timm(size):
    torch.manual_seed(0)
    ours = TimmBackbone("efficientnet_b0", weights=None).network.double()
    theirs = timm.create_model("efficientnet_b0", num_classes=0).double()
    theirs.load_state_dict(ours.state_dict())
    assert {type(layer) for layer in ours.modules()} != {type(layer) for layer in theirs.modules()}
    images = torch.rand(3, 3, *size, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    gradients = [
        torch.autograd.grad(each(images).square().mean(), each.parameters()) for each in (ours, theirs)
    ]
    torch.testing.assert_close(*gradients)


def test_classifier_leaves_the_callers_filter_unchanged():
    unet = create_filter_stage("n2c_effnet_all").model
    attached = create_stage("n2c_effnet_all").model
    attached.attach("filter", unet)
    for classifier in attached, EffNetClassifier(attached.backbone, filter=unet):
        assert classifier.filter.spec == unet.spec
        assert not any(weight.requires_grad for weight in classifier.filter.parameters())
        torch.testing.assert_close(classifier.filter.network.state_dict(), unet.network.state_dict())
    assert unet.preprocessing is not None
    assert all(weight.requires_grad for weight in unet.parameters())
