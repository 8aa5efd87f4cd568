"""Whitened time series for the coherent network."""

from typing import ClassVar

from denoise.data.base import Batch
from denoise.mergers.constants import DETECTORS
from denoise.mergers.data.strain import StrainData
from denoise.registry import Spec


class WhitenedStrain(StrainData):
    """Provides the whitened `input` (batch, detectors, 2048), the `asd` that whitened it, and `label`.

    Where signals are simulated, it also provides the whitened `signal`, its `snr` and its `merger_time`.
    """

    default_preprocessing: ClassVar[Spec] = {"kind": "whitener", "detectors": list(DETECTORS)}

    def transform(self, batch: Batch) -> Batch:
        whitened = {"input": self.preprocessing(batch["strain"]), "asd": self.preprocessing.asd}
        if "signal" in batch:
            whitened["signal"] = self.preprocessing(batch["signal"])
        return {key: value for key, value in batch.items() if key != "strain"} | whitened
