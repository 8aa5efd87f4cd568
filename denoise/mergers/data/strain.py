"""The base of the data modules for 2 s strain samples: their source and their preprocessing."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from denoise.data.base import HELD_OUT_BATCH_SIZE, Batch, Split, SteppedData
from denoise.mergers.constants import DETECTORS, get_detector_indices
from denoise.mergers.data.g2net import G2NetDataset
from denoise.mergers.data.injections import DesignNoise, Draw, Injections
from denoise.mergers.sim.populations import PopulationSpec
from denoise.registry import Spec, build

PROVENANCE_ID_COUNT = 16
DEFAULT_SIGNAL_COUNTS = {"train": 4096, "val": 256, "test": 512}
PAPER_IMAGER_SPEC: Spec = {
    "kind": "chirp_imager",
    "detectors": list(DETECTORS[:2]),
    "rows": 64,
    "columns": 128,
    "seconds": 2,
    "omega": 8,
}


class StrainData(SteppedData):
    """Loads raw `strain` (batch, detectors, 4096) with a `label`, simulated or from a G2Net directory.

    On a GPU, loader processes only draw the parameters of simulated training batches, and the GPU synthesizes
    the strain. Held-out batches are always synthesized on the CPU, so that they do not depend on the device's
    random generator.

    Args:
        preprocessing: Spec of the module that whitens the strain and may compute its CWT. It names the
            detectors.
        population: Name or settings of the simulated mergers' population.
        approximant: Name of a LALSimulation model.
        signals: Number of simulated waveforms in each split.
        root: A G2Net directory; `None` for simulation.
        fraction: Fraction of that directory's samples to use.
        skip_missing: Whether to ignore labels that have no file.
        inject: Use only the directory's noise, and add simulated signals to it.
    """

    default_preprocessing: ClassVar[Spec] = PAPER_IMAGER_SPEC
    persistent_workers = True
    with_negatives = True

    def __init__(
        self,
        preprocessing: Spec | None = None,
        population: PopulationSpec = "g2net",
        approximant: str = "IMRPhenomXAS",
        signals: Mapping[str, int] = DEFAULT_SIGNAL_COUNTS,
        root: str | Path | None = None,
        fraction: float = 1.0,
        skip_missing: bool = False,
        inject: bool = False,
        **batching: Any,
    ) -> None:
        super().__init__(**batching)
        self.preprocessing_spec = preprocessing or self.default_preprocessing
        self.detectors = self.preprocessing_spec["detectors"]
        self.rows = get_detector_indices(self.detectors)
        files = None if root is None else G2NetDataset(Path(str(root)).expanduser(), fraction, skip_missing)
        self.files = files
        self.source: G2NetDataset | Injections
        if files and not inject:
            self.source = files
        else:
            self.source = Injections(
                files or DesignNoise(), population, approximant, signals, self.with_negatives
            )

    @cached_property
    def preprocessing(self) -> Any:
        module = build(self.preprocessing_spec)
        module.asd.copy_(self.source.asd[self.rows])
        return module

    def setup(self, stage: str) -> None:
        super().setup(stage)
        self.load_block("val", 0)  # builds the waveform banks here, rather than in each loader process

    def size(self, split: Split) -> int:
        return self.source.size(split)

    def load(self, split: Split, indices: np.ndarray, rng: np.random.Generator) -> Batch:
        if isinstance(self.source, G2NetDataset):
            return self.source.load(split, indices, self.detectors, rng)
        draw = self.draw(split, indices, rng)
        return {"draw": draw} if self.synthesizes_on_device(split) else self.synthesize(draw)  # type: ignore[dict-item]

    def synthesizes_on_device(self, split: Split) -> bool:
        return split == "train" and self.device.type != "cpu"

    def draw(self, split: Split, indices: np.ndarray, rng: np.random.Generator) -> Draw:
        """Make the random choices of a simulated batch, on the CPU."""
        assert isinstance(self.source, Injections)
        return self.source.draw(split, indices, self.detectors, rng)

    def synthesize(self, draw: Draw) -> Batch:
        """Return the batch that `draw` describes, on its device."""
        assert isinstance(self.source, Injections)
        return self.source.synthesize(draw, self.detectors)

    def on_after_batch_transfer(self, batch: dict[str, Any], dataloader_idx: int) -> Batch:
        if "draw" in batch:
            batch = self.synthesize(batch["draw"]) | {key: batch[key] for key in batch if key != "draw"}
        if "strain" in batch and self.preprocessing.asd.device != batch["strain"].device:
            self.preprocessing.to(
                batch["strain"].device
            )  # a loaded model has its own copy, and moves only that
        return super().on_after_batch_transfer(batch, dataloader_idx)

    def load_raw_examples(self, split: Split) -> Batch:
        """Return the first samples of a split as the source gives them, for figures."""
        indices = np.arange(min(self.size(split), HELD_OUT_BATCH_SIZE))
        return self.source.load(split, indices, self.detectors, np.random.default_rng(0))

    def get_provenance(self) -> dict[str, Any]:
        provenance = super().get_provenance()
        if self.files:
            # By these ids, `evaluate` recognizes the directory wherever it has been moved.
            provenance["trained_ids"] = self.files.negatives["train"].ids[:PROVENANCE_ID_COUNT].tolist()
        return provenance

    def describe(self) -> str:
        return self.source.describe()

    def fingerprint(self) -> str | None:
        return self.source.fingerprint
