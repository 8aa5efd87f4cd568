"""The coherent detector and denoiser as a trainable model."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from denoise.errors import DenoiseError
from denoise.mergers.models.classifier import compute_weighted_cross_entropy
from denoise.mergers.models.coherent.local_fit import LocalFit
from denoise.mergers.models.coherent.proposals import Proposer
from denoise.mergers.models.coherent.ranking import RankingStatistic
from denoise.mergers.models.coherent.trunk import Trunk
from denoise.mergers.models.coherent.waveform_network import Ranking, WaveformNetwork
from denoise.mergers.sim.populations import PopulationSpec, get_population
from denoise.registry import register
from denoise.training.model import Model

SAMPLES_PER_LOCAL_FIT = 6
"""The waveform loss is expensive, so it uses one in this many samples of a batch: the detected mergers first.
"""


@register("coherent")
class CoherentNetwork(WaveformNetwork):
    """Learned filters, beams and ranking statistic, trained end to end on 2 s samples.

    Args:
        population: Population whose templates initialize the filters.
        window: Merger times to search, in seconds from the start of the sample; `None` for the population's.
        filters: Number of filters for detection. `fit_filters` is that of the waveform head.
        beams: Number of beams for detection. `fit_beams` is that of the waveform head.
        seconds: Duration of the data that proposals are computed from, 1 to 2.
        peaks: Peaks in time that are proposed for each reference detector, each with `filters_per_peak`
            filters.
        hidden: Width of the ranking statistic's perceptron.
        rarity: See `compute_weighted_cross_entropy`.
    """

    scoring_batch_size = 256  # each call whitens the filters again

    def __init__(
        self,
        population: PopulationSpec = "g2net",
        window: Sequence[float] | None = None,
        filters: int = 64,
        beams: int = 256,
        fit_filters: int = 768,
        fit_beams: int = 2048,
        seconds: float = 1.0,
        peaks: int = 6,
        filters_per_peak: int = 4,
        hidden: int = 48,
        waveform_weight: float = 1.0,
        rarity: float = 1.0,
        **training: Any,
    ) -> None:
        super().__init__(waveform_weight, **training)
        start, end = window or get_population(population).window
        if not (1 <= seconds <= 2 and 1.2 <= start <= end - 0.1 and end <= min(1.98, start + 0.75 * seconds)):
            raise DenoiseError(
                "`model.window` must span 0.1 to 0.75 s of [1.2, 1.98], and `seconds` be 1 to 2."
            )
        self.window, self.rarity = (start, end), rarity
        self.trunk = Trunk(
            population, filters, beams, Proposer(self.window, seconds, peaks, filters_per_peak)
        )
        self.ranking_statistic = RankingStatistic(filters, hidden, self.window)
        self.local_fit = LocalFit(population, fit_filters, fit_beams)
        self.register_load_state_dict_pre_hook(_rename_format_1_weights)

    def attach(self, stage: str, earlier: Model) -> None:
        """Take the layers of the pretrained `earlier`, with their sizes. The search window and the ASD are
        kept.
        """
        proposer = self.trunk.proposer
        self._adopt_layers(stage, earlier, ("trunk", "ranking_statistic", "local_fit"))
        self.trunk.proposer, self.ranking_statistic.window = proposer, self.window

    @property
    def is_graph_safe(self) -> bool:
        return type(self) is CoherentNetwork

    def detect(self, series: Tensor, asd: Tensor | None = None) -> Ranking:
        with torch.autocast(series.device.type, enabled=False):  # phases need full precision
            return self.ranking_statistic(self.trunk(*self._prepare_spectra(series, asd)))

    def loss(self, batch: Mapping[str, Tensor]) -> Tensor:
        ranking = self.detect(batch["input"], batch.get("asd"))
        fitted = (batch["label"] + (ranking.logit > 0)).argsort(descending=True, stable=True)
        fitted = fitted[: max(1, len(fitted) // SAMPLES_PER_LOCAL_FIT)]
        waveform_loss = self._compute_waveform_loss(batch, fitted, ranking.merger_time)
        return compute_weighted_cross_entropy(ranking.logit, batch["label"], self.rarity) + waveform_loss


def _rename_format_1_weights(_: Model, weights: dict[str, Tensor], prefix: str, *__: Any) -> None:
    """Checkpoints of format 1 call the ranking statistic `judge`."""
    for name in [name for name in weights if name.startswith(f"{prefix}judge.")]:
        weights[name.replace("judge.", "ranking_statistic.", 1)] = weights.pop(name)
