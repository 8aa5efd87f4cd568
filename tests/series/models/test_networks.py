import numpy as np
import pytest
import torch
from torch import nn

from denoise.series.models.networks import CAE1D, SeriesWindows, UNet1D
from denoise.training.denoiser import Denoiser


@pytest.mark.parametrize("window", [1500, 77])
def test_networks_keep_the_shape_and_apply_dropout_only_in_training(window):
    x = torch.randn(2, 1, window)
    for model in UNet1D(width=4, dropout=0.5), CAE1D(window, width=4, hidden=8, dropout=0.5):
        assert model(x).shape == x.shape
        assert not torch.equal(model(x), model(x))
        assert torch.equal(model.eval()(x), model(x))


@pytest.mark.parametrize("centre_windows", [False, True])
def test_an_identity_network_returns_tiny_values_on_a_large_bias(centre_windows):
    values = -1e-5 + 1e-9 * np.random.default_rng(0).standard_normal(1000)
    windows = SeriesWindows(64, 1e-9, None, halves=False, centre_windows=centre_windows)
    np.testing.assert_allclose(windows.denoise(Denoiser(nn.Identity()), values), values, rtol=0, atol=1e-15)
