"""The search network as a trainable model, on 2 s windows. `Searcher` runs it over long strain."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from denoise.errors import DenoiseError
from denoise.mergers.constants import WINDOW_SECONDS
from denoise.mergers.dsp.backend import compute_squared_magnitude
from denoise.mergers.dsp.matched_filter import compute_coincident_power
from denoise.mergers.models.coherent.beams import Steering
from denoise.mergers.models.coherent.filters import Filters
from denoise.mergers.models.coherent.local_fit import LocalFit
from denoise.mergers.models.coherent.waveform_network import Ranking, WaveformNetwork
from denoise.mergers.models.search.coincidence import (
    NEARBY_BIN_OFFSETS,
    Coincidence,
    Evidence,
    get_snippet_offsets,
    select_filters,
)
from denoise.mergers.models.search.glitches import GlitchModel
from denoise.mergers.models.search.snr_series import (
    SAMPLES_PER_TIME_BIN,
    SNR_RATE_HZ,
    SNR_SAMPLE_COUNT,
    TIME_BIN_RATE_HZ,
    apply_filters,
    compute_binned_power,
    compute_clipping_gain,
)
from denoise.mergers.models.search.triggers import (
    LEVEL_OVER_EVIDENCE,
    MAX_GLITCH_LOG_ODDS,
    TRIGGER_LEVEL,
    TRIGGER_RADIUS_BINS,
    Candidates,
    DetectorState,
    FilterSelection,
    SingleDetectorTriggers,
    compute_ringing_log_odds,
)
from denoise.mergers.sim.populations import PopulationSpec, get_population
from denoise.mergers.sim.templates import get_template_bank
from denoise.registry import register
from denoise.runtime.devices import get_constant
from denoise.training.model import Model

OUTPUTS_PER_BATCH = {"cpu": 1 << 17, "cuda": 1 << 27}
SAMPLES_PER_LOCAL_FIT = 12
"""The waveform loss is expensive, so it uses one in this many samples of a batch."""


@register("coherent_search")
class SearchNetwork(WaveformNetwork):
    """Scores log p(data | merger) − Σ log p(detector's data | noise with glitches).

    The detectors' noise is independent, so glitches enter through one value per detector, which a time slide
    does not change. The merger model is fitted by maximum likelihood, and needs no noise samples.

    Args:
        population: Population whose templates initialize the filters.
        window: Merger times to search, in seconds from the start of a window; `None` for the population's.
        summed_filters: Number of best filters over which a candidate's likelihood is summed.
        hidden: Width of the glitch model.
        glitch_odds: Expected number of glitches in one detector in 0.5 s.
        mimic_share: Fraction of glitches that are indistinguishable from a merger. It bounds a
            single-detector score.
    """

    scoring_batch_size = 128
    log_chirp_mass: Tensor

    def __init__(
        self,
        population: PopulationSpec = "detectable",
        window: Sequence[float] | None = None,
        filters: int = 320,
        beams: int = 256,
        fit_filters: int = 768,
        fit_beams: int = 2048,
        summed_filters: int = 12,
        hidden: int = 192,
        glitch_odds: float = 0.004,
        mimic_share: float = 0.005,
        waveform_weight: float = 1.0,
        **training: Any,
    ) -> None:
        super().__init__(waveform_weight, **training)
        start, end = window or get_population(population).window
        if not 1.2 <= start <= end - 0.1 <= 1.88:
            raise DenoiseError("`model.window` must span at least 0.1 s of [1.2, 1.98].")
        self.window, self.summed_filters = (start, end), summed_filters
        self.glitch_odds, self.mimic_share = glitch_odds, mimic_share
        self.filters, self.coincidence = Filters(filters, population), Coincidence(beams)
        self.glitches, self.local_fit = GlitchModel(hidden), LocalFit(population, fit_filters, fit_beams)
        self.register_buffer("log_chirp_mass", torch.zeros(filters, 2))

    def load_pretrained(self) -> None:
        super().load_pretrained()
        self.log_chirp_mass.copy_(
            get_template_bank(self.filters.population, len(self.log_chirp_mass)).log_chirp_mass
        )

    def attach(self, stage: str, earlier: Model) -> None:
        """Take the layers of the pretrained `earlier`, with their sizes."""
        self._adopt_layers(
            stage, earlier, ("filters", "coincidence", "glitches", "local_fit", "log_chirp_mass")
        )

    @property
    def is_graph_safe(self) -> bool:
        return type(self) is SearchNetwork

    @property
    def log_prior(self) -> Tensor:
        return self.filters.log_prior.log_softmax(0)

    def detect(self, series: Tensor, asd: Tensor | None = None) -> Ranking:
        candidates = self.find_candidates(series, asd)
        return Ranking(candidates.score, candidates.time[:, 0], candidates.snr[:, :2])

    def find_candidates(self, series: Tensor, asd: Tensor | None = None) -> Candidates:
        """Return the best candidate in each window of `series`."""
        with torch.autocast(series.device.type, enabled=False):
            return self._search_windows(*self._prepare_spectra(series, asd))[0]

    def find_single_triggers(self, spectra: Tensor, filters: Tensor) -> SingleDetectorTriggers:
        """Return each detector's best trigger, for `spectra` (batch, detectors, bins) and the whitened
        `filters`.
        """
        return self._select_single_triggers(spectra, filters, self._compute_power(spectra, filters))

    def compute_glitch_log_odds(self, glitch_logit: Tensor) -> Tensor:
        """Return the term that converts a detector's evidence for a merger into its evidence for a glitch."""
        floor = glitch_logit.new_full((), self.mimic_share).log()
        return (glitch_logit.logaddexp(floor) + math.log(self.glitch_odds)).clamp(max=MAX_GLITCH_LOG_ODDS)

    def score_candidates(
        self,
        spectra: Tensor,
        filters: Tensor,
        selection: FilterSelection,
        state: DetectorState,
        steering: Steering,
    ) -> tuple[Candidates, Evidence]:
        """Score n candidates from whitened 2 s `spectra` (n, detectors, bins).

        `filters` (n, detectors, filters, bins) are those of `selection`, conjugated and of unit norm.
        """
        detectors = spectra.shape[1]
        snr = apply_filters((spectra * state.gain.sqrt()[..., None])[:, :, None], filters)
        indices = (
            selection.time_bin[..., None] * SAMPLES_PER_TIME_BIN
            + get_constant(get_snippet_offsets(detectors), spectra.device)
        ) % SNR_SAMPLE_COUNT
        snippets = snr.gather(-1, indices[:, None].expand(-1, detectors, -1, -1))
        evidence = self.coincidence(
            snippets, selection.reference, selection.log_prior, state.sensitivity, steering
        )
        middle = (
            selection.time_bin.gather(1, evidence.best[:, None]) * SAMPLES_PER_TIME_BIN
            + (SAMPLES_PER_TIME_BIN - 1) / 2
        ) / SNR_RATE_HZ
        for_glitch, for_merger = evidence.single + state.glitch, evidence.coherent
        if detectors > 2:  # a glitch in Virgo must not veto an H1-L1 coincidence
            for_merger = for_merger.logaddexp(evidence.without_virgo + for_glitch[:, 2])
        candidates = Candidates(
            for_merger - functional.softplus(for_glitch).sum(1),
            middle + evidence.arrival,
            evidence.snr / state.gain.sqrt(),
            (evidence.posterior * self.log_chirp_mass[selection.filter, 0]).sum(1).exp(),
        )
        return candidates, evidence

    def inspect_triggers(
        self, spectra: Tensor, filters: Tensor, time_bin: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the time in seconds, the SNR and the glitch logit of n `filters` (n, bins) that peak in
        `time_bin`.
        """
        with torch.no_grad():
            indices = time_bin[:, None] * SAMPLES_PER_TIME_BIN + torch.arange(
                SAMPLES_PER_TIME_BIN, device=time_bin.device
            )
            power, offset = compute_squared_magnitude(
                apply_filters(spectra, filters).gather(-1, indices)
            ).max(-1)
            time = (time_bin * SAMPLES_PER_TIME_BIN + offset) / SNR_RATE_HZ
        return time, power.sqrt(), self.glitches(spectra, filters, time)

    def loss(self, batch: Mapping[str, Tensor]) -> Tensor:
        if "signal" not in batch:
            raise DenoiseError("The search network learns from simulated mergers. Pass `data.inject=true`.")
        series, asd, label = batch["input"], batch.get("asd"), batch["label"]
        with torch.autocast(series.device.type, enabled=False):
            candidates, evidence, singles = self._search_windows(*self._prepare_spectra(series, asd))
        true_time = batch["merger_time"][:, None]
        is_found = label * _is_coincident(candidates.time[:, :1], true_time)[:, 0]
        merger_loss = -(evidence.coherent * is_found).sum() / label.sum().clamp_min(1)

        # Triggers that Gaussian noise explains are excluded, and so are glitches that overlap mergers.
        is_merger = _is_coincident(singles.time, true_time)
        classes = torch.stack([is_merger * label[:, None], (1 - label[:, None]).expand_as(is_merger)])
        weights = classes * (singles.level - LEVEL_OVER_EVIDENCE - 2).sigmoid()
        errors = functional.softplus(torch.stack([singles.glitch_logit, -singles.glitch_logit]))
        glitch_loss = ((weights * errors).sum((1, 2)) / (weights.sum((1, 2)) + 1)).sum()

        fitted = label.argsort(descending=True, stable=True)[: max(1, len(series) // SAMPLES_PER_LOCAL_FIT)]
        return (
            merger_loss + 10 * glitch_loss + self._compute_waveform_loss(batch, fitted, candidates.time[:, 0])
        )

    def _search_windows(
        self, spectra: Tensor, asd: Tensor
    ) -> tuple[Candidates, Evidence, SingleDetectorTriggers]:
        filters, sensitivity = self.filters(asd)
        count, detectors = spectra.shape[:2]
        rows, log_prior = torch.arange(count, device=spectra.device), self.log_prior
        power = self._compute_power(spectra, filters)
        singles = self._select_single_triggers(spectra, filters, power)
        with torch.no_grad():
            gain = compute_clipping_gain(power.amax((2, 3))[..., None])[..., 0]
            clipped = power[:, :2] * gain[:, :2, None, None]
            joint = compute_coincident_power(clipped, clipped.flip(1), 1) / 2 + log_prior[:, None]
            margin = len(NEARBY_BIN_OFFSETS) // 2
            inside = joint[..., margin - 1 : 1 - margin].amax((1, 2))
            time_bin = inside.argmax(1) + margin
            nearby = clipped[
                rows[:, None], :, :, time_bin[:, None] + get_constant(NEARBY_BIN_OFFSETS, time_bin.device)
            ].transpose(1, 2)
            reference = nearby.amax((2, 3)).argmax(1)
            selected, shift = select_filters(nearby, reference, log_prior, self.summed_filters)
            level = (power / 2 + log_prior[:, None]).amax(2)
            ringing = compute_ringing_log_odds(level)[rows, :, time_bin]
            time_bin += self._time_bins.start
            is_near = _is_coincident(singles.time, time_bin[:, None] / TIME_BIN_RATE_HZ) & (
                singles.level > TRIGGER_LEVEL
            )
            glitch = self.compute_glitch_log_odds(singles.glitch_logit).where(is_near, ringing)

        # Gradients are computed only for the selected filters.
        selected_filters = functional.embedding(
            selected, torch.view_as_real(filters).transpose(0, 1).flatten(1)
        )
        selected_filters = torch.view_as_complex(
            selected_filters.view(*selected.shape, detectors, -1, 2)
        ).transpose(1, 2)
        selection = FilterSelection(selected, log_prior[selected], time_bin[:, None] + shift, reference)
        state = DetectorState(sensitivity.expand(count, -1), gain, glitch)
        return *self.score_candidates(
            spectra, selected_filters, selection, state, self.coincidence.compute_steering()
        ), singles

    @property
    def _time_bins(self) -> slice:
        """The time bins of the search window, with the margin that its outermost candidates read."""
        start, end = (round(edge * TIME_BIN_RATE_HZ) for edge in self.window)
        return slice(
            start + int(NEARBY_BIN_OFFSETS[0]),
            min(end + int(NEARBY_BIN_OFFSETS[-1]), int(WINDOW_SECONDS * TIME_BIN_RATE_HZ)),
        )

    @torch.no_grad()
    def _compute_power(self, spectra: Tensor, filters: Tensor) -> Tensor:
        """Return the maximum squared SNR, shape (batch, detectors, filters, time bins)."""
        indices = slice(
            self._time_bins.start * SAMPLES_PER_TIME_BIN, self._time_bins.stop * SAMPLES_PER_TIME_BIN
        )
        size = math.ceil(OUTPUTS_PER_BATCH["cpu" if spectra.is_cpu else "cuda"] / filters.numel())
        parts = spectra.split(size)
        return torch.cat(
            [compute_binned_power(apply_filters(part[:, :, None], filters)[..., indices]) for part in parts]
        )

    def _select_single_triggers(
        self, spectra: Tensor, filters: Tensor, power: Tensor
    ) -> SingleDetectorTriggers:
        with torch.no_grad():
            level, flat_index = (power / 2 + self.log_prior[:, None]).flatten(2).max(-1)
            filter_index, time_bin = (
                flat_index // power.shape[-1],
                self._time_bins.start + flat_index % power.shape[-1],
            )
            best = filters[torch.arange(len(filters), device=filter_index.device), filter_index]
        inspected = self.inspect_triggers(spectra.flatten(0, 1), best.flatten(0, 1), time_bin.flatten())
        time, snr, glitch_logit = (each.view_as(level) for each in inspected)
        return SingleDetectorTriggers(level, time, filter_index, snr, glitch_logit)


def _is_coincident(time: Tensor, other: Tensor) -> Tensor:
    return (time - other).abs() <= TRIGGER_RADIUS_BINS / TIME_BIN_RATE_HZ
