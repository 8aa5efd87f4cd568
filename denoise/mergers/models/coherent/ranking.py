"""The ranking statistic: a perceptron corrects each proposal's log-odds, and the odds are summed."""

import torch
from torch import Tensor, nn

from denoise.mergers.dsp.backend import compute_squared_magnitude
from denoise.mergers.models.coherent.proposals import LOG_ODDS_PER_POWER, PROPOSAL_RATE_HZ
from denoise.mergers.models.coherent.trunk import Activations
from denoise.mergers.models.coherent.waveform_network import Ranking

EMBEDDING_SIZE = 8
SCALAR_FEATURE_COUNT = 15
BEAM_OUTPUTS_PER_CPU_BATCH = 1 << 18


class RankingStatistic(nn.Module):
    """Scores the proposals of a trunk with `filters` filters, which searches `window` (in seconds)."""

    def __init__(self, filters: int, hidden: int, window: tuple[float, float]) -> None:
        super().__init__()
        self.window = window
        self.embedding = nn.Embedding(filters, EMBEDDING_SIZE)
        nn.init.normal_(self.embedding.weight, std=0.1)
        last = nn.Linear(hidden, 1)
        nn.init.zeros_(last.weight)
        nn.init.constant_(last.bias, -2.5)
        self.correction = nn.Sequential(
            nn.Linear(SCALAR_FEATURE_COUNT + EMBEDDING_SIZE, hidden),
            nn.SiLU(),
            nn.Linear(hidden, hidden),
            nn.SiLU(),
            last,
        )

    def forward(self, activations: Activations) -> Ranking:
        steering, proposals = activations.steering, activations.proposals
        batch_size = max(
            1, BEAM_OUTPUTS_PER_CPU_BATCH // (activations.chi_squared[0].numel() * len(steering.bias))
        )
        chunks = activations.lagged.split(
            batch_size if activations.lagged.is_cpu else len(activations.lagged)
        )
        evidence = torch.cat([steering.marginalize_over_sky(chunk) for chunk in chunks])
        evidence = evidence + activations.log_prior
        powers = [compute_squared_magnitude(output.detach()).amax(-1) for output in activations.outputs]
        logits = (
            _compress_log_odds(evidence)
            + 2 * self.correction(self._compute_features(activations, evidence, powers))[..., 0]
        )

        samples = torch.arange(len(logits), device=logits.device)
        # `torch.unravel_index` would copy the shape to the device, which synchronizes.
        index, (_, _, peaks, filters) = logits.flatten(1).argmax(1), logits.shape
        best = (samples, index // (peaks * filters), index // filters % peaks, index % filters)
        reference = best[1]
        reference_time = (proposals.step[best[:3]] + proposals.offset[best]) / PROPOSAL_RATE_HZ
        snr = torch.stack([powers[0][best], powers[1][best]], 1).sqrt()
        return Ranking(
            logits.logsumexp((1, 2, 3)),
            (reference_time + steering.estimate_delay_to_h1(activations.lagged[best], reference)).detach(),
            torch.where(reference[:, None] == 0, snr, snr.flip(1)),
        )

    def _compute_features(self, activations: Activations, evidence: Tensor, powers: list[Tensor]) -> Tensor:
        """Return the perceptron's input (..., features) for each proposal, scaled to about unit size."""
        start, end = self.window
        incoherent, time_evidence, window_evidence = activations.proposals.incoherent_evidence.unbind(-1)
        reference, partner, virgo = [*powers, torch.zeros_like(incoherent)][:3]
        relative_position = (2 * activations.proposals.step[..., None] / PROPOSAL_RATE_HZ - start - end) / (
            end - start
        )
        # Stored weights depend on this order.
        features = {
            "coherent_evidence": _compress_log_odds(evidence) / 4 - 1,
            "reference_power": (reference / 4).log1p() - 1,
            "partner_power": (partner / 4).log1p() - 1,
            "virgo_power": (virgo / 4).log1p() - 1,
            "evidence_beyond_reference": _compress_log_odds(evidence - LOG_ODDS_PER_POWER * reference) / 3
            + 2,
            "min_power": _compress_log_odds(torch.minimum(reference, partner) / 2) / 4 - 1,
            "chi_squared": activations.chi_squared.log1p() * 2 - 2,
            "chi_squared_over_power": (activations.chi_squared / (1 + reference / 50)).log1p() * 2 - 2,
            "coherent_over_incoherent": _compress_log_odds(evidence - incoherent) / 2,
            "other_filters_evidence": _compress_log_odds(time_evidence - incoherent),
            "other_times_evidence": _compress_log_odds(window_evidence - time_evidence) / 3,
            "window_evidence": _compress_log_odds(window_evidence) / 4 - 2,
            "edge_proximity": relative_position**8 * 3,
            "reference_sensitivity": (
                activations.sensitivity[:2] / activations.sensitivity[:2].flip(0)
            ).log()[:, None, None],
            "virgo_sensitivity": activations.sensitivity[2:].sum(),
        }
        stacked = torch.stack(torch.broadcast_tensors(*features.values()), -1)
        return torch.cat([stacked, self.embedding(activations.proposals.filter)], -1)


def _compress_log_odds(log_odds: Tensor) -> Tensor:
    """Compress large `log_odds` logarithmically, so that the perceptron's correction can outweigh a
    glitch."""
    return 12 * (log_odds / 12).asinh()
