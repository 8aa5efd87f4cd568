"""Pairs of CWT images for training filters: noisy and clean, or noisy in two detectors."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch
from lightning import Callback

from denoise.data.base import Batch, Split
from denoise.errors import DenoiseError
from denoise.mergers.constants import get_detector_indices
from denoise.mergers.data.curriculum import AdvanceCurriculum, Curriculum
from denoise.mergers.data.injections import Injections
from denoise.mergers.data.strain import StrainData
from denoise.registry import Spec
from denoise.runtime.arguments import construct_checked


class NoisyCleanPairs(StrainData):
    """Noise2Clean: each detector's image of a merger in noise, and of the merger alone.

    Args:
        curriculum: Fields of `Curriculum`, which lowers the SNR during training.
    """

    persistent_workers = False  # they would keep the SNR of their first epoch
    with_negatives = False
    source: Injections

    def __init__(self, curriculum: Mapping[str, Any] | None = None, **strain: Any) -> None:
        super().__init__(**strain, inject=True)
        self.curriculum = construct_checked(Curriculum, curriculum or {}, "`data.curriculum`")
        self._initial_curriculum = replace(self.curriculum)

    def transform(self, batch: Batch) -> Batch:
        noisy, clean = (self.preprocessing(batch[key]).flatten(0, 1)[:, None] for key in ("strain", "signal"))
        return {"input": noisy, "target": clean}

    def configure_callbacks(self) -> list[Callback]:
        return [AdvanceCurriculum(self)]

    def get_selection_key(self, metrics: Mapping[str, float]) -> list[float]:
        return self.curriculum.get_selection_key(metrics["val/median_overlap"])

    def apply_curriculum(self) -> None:
        """Use the curriculum's SNR while fitting. Other results are comparable only at the population's."""
        is_fitting = self.trainer is not None and self.trainer.state.fn == "fit"
        self.source.loudness = self.curriculum.loudness if is_fitting else 1.0

    def setup(self, stage: str) -> None:
        super().setup(stage)
        if stage == "fit" and self.trainer is not None and self.trainer.global_step == 0:
            # A new fit starts at the initial SNR. A checkpoint's state is restored after `setup`.
            self.curriculum = replace(self._initial_curriculum)
        self.apply_curriculum()

    def teardown(self, stage: str) -> None:
        self.source.loudness = 1.0

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"curriculum": asdict(self.curriculum)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self.curriculum = Curriculum(**state_dict["curriculum"])
        self.apply_curriculum()


class DetectorPairs(StrainData):
    """Noise2Noise: one detector's image and another's of the same sample, with its `label`.

    As in the paper, it takes all samples of a directory, whatever `fraction` is.

    Args:
        pairs: Detector pairs. Each sample takes one at random, in a random order.
    """

    def __init__(
        self,
        pairs: Sequence[Sequence[str]] = (("H1", "L1"),),
        preprocessing: Spec | None = None,
        **strain: Any,
    ) -> None:
        if not pairs or any(isinstance(pair, str) or len(get_detector_indices(pair)) != 2 for pair in pairs):
            raise DenoiseError(f"`data.pairs` is {pairs}; write it like [[H1,L1],[L1,V1]].")
        detectors = sorted({name for pair in pairs for name in pair})
        strain["fraction"] = 1.0
        super().__init__({**(preprocessing or self.default_preprocessing), "detectors": detectors}, **strain)
        ordered = [[detectors.index(name) for name in pair] for pair in pairs]
        self.orders = np.array(ordered + [pair[::-1] for pair in ordered])

    def load(self, split: Split, indices: np.ndarray, rng: np.random.Generator) -> Batch:
        batch = super().load(split, indices, rng)
        return batch | {"pair": torch.from_numpy(rng.choice(self.orders, len(indices)))}

    def transform(self, batch: Batch) -> Batch:
        images = self.preprocessing(batch["strain"]).take_along_dim(batch["pair"][..., None, None], 1)
        return {"input": images[:, :1], "target": images[:, 1:], "label": batch["label"]}
