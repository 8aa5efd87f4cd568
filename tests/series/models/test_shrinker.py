import numpy as np
import pytest
import torch

from denoise.series.data.pretraining import SyntheticSeriesDataModule, draw_example
from denoise.series.models.octaves import OctaveBank, get_level_sizes
from denoise.series.models.shrinker import BANKS, Shrinker


@pytest.mark.parametrize("length", [256, 384, 6144])
@pytest.mark.parametrize("shape", BANKS)
def test_bank_is_invertible_and_predicts_its_noise_variance(length, shape):
    bank = OctaveBank(length, *shape, torch.device("cpu"))
    noise = torch.randn(16, length, generator=torch.Generator().manual_seed(0))
    noise -= noise.mean(1, keepdim=True)
    coefficients = bank.analyze(noise)
    torch.testing.assert_close(bank.synthesize(coefficients), noise, atol=1e-5, rtol=0)
    top = coefficients[:, -get_level_sizes(length)[-1] :].abs().square().mean().item()
    assert top == pytest.approx(
        bank.compute_variances(torch.ones(1, length // 2 + 1))[0, -1].mean().item(), rel=0.1
    )


def test_synthetic_noise_has_unit_variance():
    rng = np.random.default_rng(0)
    examples = [draw_example(rng, 768) for _ in range(200)]
    assert all(np.isfinite(example["noisy"]).all() for example in examples)
    variances = [
        np.var(example["noisy"] - example["truth"]) for example in examples if not example["psd_uncertainty"]
    ]
    assert np.median(variances) == pytest.approx(1, abs=0.1)


def test_a_few_steps_lower_the_loss(monkeypatch):
    monkeypatch.setattr("denoise.series.data.pretraining.LENGTHS", (768,))
    torch.manual_seed(0)
    model, batch = Shrinker(width=8, lr=0.02), SyntheticSeriesDataModule(2, 10).load_training_batch(0)
    optimizer, losses = model.optimizer_factory(model.parameters(), lr=model.lr), []
    for _ in range(6):
        optimizer.zero_grad()
        losses.append(model.loss(batch))
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < losses[0] - 0.05
