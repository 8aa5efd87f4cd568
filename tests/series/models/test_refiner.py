import torch

from denoise.series.models.muon import Muon
from denoise.series.models.refiner import FEATURE_COUNT, Refiner


def test_untrained_refiner_outputs_zero():
    refiner = Refiner()
    assert torch.equal(refiner(torch.randn(2, 2 * refiner.stride, FEATURE_COUNT)), torch.zeros(2, 128))


def test_muon_matches_torch():
    torch.manual_seed(0)
    start, gradients = torch.randn(8, 24), torch.randn(3, 8, 24)
    actual, expected = (torch.nn.Parameter(start.clone()) for _ in range(2))
    optimizers = (
        Muon([actual], 0.1),
        torch.optim.Muon([expected], 0.1, weight_decay=0, momentum=Muon.MOMENTUM),
    )
    for gradient in gradients:
        actual.grad, expected.grad = gradient.clone(), gradient.clone()
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(actual, expected, atol=0.01, rtol=0)  # torch iterates in bfloat16
