"""Single-detector classification of a trigger as a glitch or a merger, from the best filter's residual."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from denoise.mergers.dsp.backend import compute_squared_magnitude
from denoise.mergers.dsp.time_shift import compute_delay_phasors
from denoise.mergers.models.coherent.filters import FILTER_FREQUENCIES, build_smooth_basis
from denoise.mergers.models.search.snr_series import SNR_RATE_HZ, SNR_SAMPLE_COUNT, apply_filters
from denoise.runtime.devices import get_constant

BAND_COUNT = 16
PULSE_CENTERS_HZ = torch.logspace(math.log10(24), math.log10(340), 12)
PULSE_LOG_WIDTHS = torch.tensor([0.06, 0.16, 0.38, 0.8])
"""Standard deviations in ln(frequency): from narrowband scattered light to broadband blips."""
INTERVAL_EDGES_SECONDS = (-1.1, -0.3, -0.06, -0.015, 0.015, 0.06, 0.18)
"""Times from the trigger. The peak power of each pulse shape in each interval is a feature."""
TIME_OFFSETS_SECONDS = torch.linspace(-0.75, 0.75, 13) / SNR_RATE_HZ


class GlitchModel(nn.Module):
    """A perceptron of width `hidden` for the log-odds of a glitch against a merger, at equal priors."""

    bands: Tensor
    pulses: Tensor
    time_offsets: Tensor

    def __init__(self, hidden: int) -> None:
        super().__init__()
        distance = (FILTER_FREQUENCIES / PULSE_CENTERS_HZ[:, None, None]).log() / PULSE_LOG_WIDTHS[:, None]
        self.register_buffer(
            "pulses", (-distance.square() / 2).clamp_min(-20).exp().flatten(0, 1), persistent=False
        )
        self.register_buffer("bands", build_smooth_basis(BAND_COUNT), persistent=False)
        self.register_buffer("time_offsets", TIME_OFFSETS_SECONDS.clone(), persistent=False)
        features = 2 + 4 * BAND_COUNT + len(self.pulses) * len(INTERVAL_EDGES_SECONDS)
        self.perceptron = nn.Sequential(
            nn.Linear(features, hidden),
            nn.SiLU(),
            nn.Linear(hidden, hidden),
            nn.SiLU(),
            nn.Linear(hidden, hidden),
            nn.SiLU(),
            nn.Linear(hidden, 1),
        )

    def forward(self, spectra: Tensor, filters: Tensor, time: Tensor) -> Tensor:
        """Return the log-odds (n,) of n triggers.

        Args:
            spectra: Whitened spectra of 2 s windows, shape (n, bins).
            filters: Each trigger's conjugated unit-norm filter, shape (n, bins).
            time: Approximate peak time in seconds from the start of the window, shape (n,).
        """
        return self.perceptron(self._compute_features(spectra, filters, time))[:, 0]

    @torch.no_grad()
    def _compute_features(self, spectra: Tensor, filters: Tensor, time: Tensor) -> Tensor:
        """Return features (n, features) of about unit size that do not depend on the trigger's phase."""
        in_band = filters != 0
        frequencies = get_constant(FILTER_FREQUENCIES, time.device)
        aligned = spectra * in_band * compute_delay_phasors(frequencies, -time)
        phasors = compute_delay_phasors(frequencies, -self.time_offsets)
        outputs = (aligned * filters) @ phasors.T
        best = compute_squared_magnitude(outputs).argmax(1, keepdim=True)
        amplitude, data = outputs.gather(1, best), aligned * phasors[best[:, 0]]
        residual = data - amplitude * filters.conj()
        power = 2 * compute_squared_magnitude(amplitude)

        power_fractions = compute_squared_magnitude(filters) @ self.bands.T
        against_filter = torch.view_as_real(residual * filters * amplitude.sgn().conj())
        band_residuals = (self.bands @ against_filter) * (2 / (power_fractions + 1e-3)).sqrt()[..., None]
        pulses = self.pulses * in_band[:, None]
        pulses = pulses / pulses.norm(dim=-1, keepdim=True).clamp_min(1e-3)
        residual_power, data_power = (
            compute_squared_magnitude(apply_filters(each[:, None], pulses)) for each in (residual, data)
        )
        peak_powers = [
            _compute_peak_power(residual_power, *edges) for edges in pairwise(INTERVAL_EDGES_SECONDS)
        ]
        features = {
            "power": power.log() - 4,
            "excess_power": (
                (compute_squared_magnitude(residual).sum(1) - in_band.sum(1))[:, None] / 50
            ).asinh(),
            "filter_shape": 4 * power_fractions.sqrt() - 1,
            "filter_chirp": _compute_group_delay(filters, self.bands),
            "band_residuals": band_residuals.asinh().flatten(1),
            "residual_pulse_power": (torch.cat(peak_powers, 1) / 8).log1p(),
            # A blip can match a short filter well, but it matches a pulse better.
            "pulses_against_filter": ((_compute_peak_power(data_power, -0.06, 0.06) - power) / 10).asinh()
            / 2,
        }
        return torch.cat(list(features.values()), 1)


def _compute_peak_power(power: Tensor, start: float, end: float) -> Tensor:
    """Return the maximum from `start` to `end` seconds of a periodic series (..., samples) that starts at 0
    s.
    """
    indices = torch.arange(round(start * SNR_RATE_HZ), round(end * SNR_RATE_HZ), device=power.device)
    return power.index_select(-1, indices % SNR_SAMPLE_COUNT).amax(-1)


def _compute_group_delay(filters: Tensor, bands: Tensor) -> Tensor:
    """Return the compressed time before the merger at which the filter crosses each band, shape (n,
    bands)."""
    real, imaginary = (bands[:, 1:] @ torch.view_as_real(filters[:, 1:] * filters[:, :-1].conj())).unbind(-1)
    return (20 * torch.atan2(imaginary, real + 1e-4)).asinh() / 2
