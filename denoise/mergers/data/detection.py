"""Labelled samples for classifiers."""

from typing import Any

import numpy as np
import torch

from denoise.data.base import Batch, Split
from denoise.mergers.data.strain import StrainData


class LabelledStrain(StrainData):
    """Provides `input`, the preprocessed strain, and `label`.

    Attributes:
        cached_features: For each split, records with the fields `features` and `label`. They replace the
            strain until training ends. See `EffNetClassifier.cache_features`.
    """

    def __init__(self, **strain: Any) -> None:
        super().__init__(**strain)
        self.cached_features: dict[Split, np.ndarray] = {}

    def load(self, split: Split, indices: np.ndarray, rng: np.random.Generator) -> Batch:
        if split not in self.cached_features:
            return super().load(split, indices, rng)
        records = self.cached_features[split][indices]
        return {name: torch.from_numpy(records[name].copy()) for name in ("features", "label")}

    def transform(self, batch: Batch) -> Batch:
        if "features" in batch:
            return batch
        return {"input": self.preprocessing(batch["strain"]), "label": batch["label"]}

    def teardown(self, stage: str) -> None:
        self.cached_features = {}
