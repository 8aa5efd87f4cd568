import numpy as np
import torch

from denoise.series.cleaning import refinement
from denoise.series.models.refiner import Refiner


def test_chunked_pass_equals_a_single_pass(monkeypatch):
    torch.manual_seed(0)
    refiner = Refiner(width=4)
    torch.nn.init.normal_(refiner.network.head.weight)
    series = refinement.FilteredSeries(*np.random.default_rng(0).standard_normal((2, 9000)), np.ones(9000))
    refiner.fast_in_bfloat16 = False
    expected = refinement.refine_estimate(refiner, series)
    monkeypatch.setattr(refinement, "CHUNK_SAMPLES", 2048)
    np.testing.assert_allclose(refinement.refine_estimate(refiner, series), expected, atol=1e-4)
    assert np.std(expected - series.estimate) > 0.1
