"""The last step of the local fit: a smooth correction of a waveform's amplitude and phase, fitted to the
data.
"""

import torch
from torch import Tensor, nn

from denoise.mergers.dsp.backend import compute_squared_magnitude
from denoise.mergers.models.coherent.filters import build_smooth_basis

KNOT_COUNT = 24
HIDDEN_SIZE = 64


class WaveformRefiner(nn.Module):
    """Computes the posterior mean of `estimate * (1 + change(f))`, under a learned Gaussian prior on
    `change`.

    `change` is the sum of a term common to all detectors and one for each. A perceptron sets the prior from
    the estimate's power spectrum.
    """

    basis: Tensor
    products: Tensor

    def __init__(self) -> None:
        super().__init__()
        basis = build_smooth_basis(KNOT_COUNT)
        self.register_buffer("basis", basis, persistent=False)
        products = (basis[:, None] * basis).flatten(0, 1)
        self.register_buffer("products", products * (products > 1e-9), persistent=False)
        distance = (torch.arange(KNOT_COUNT) - torch.arange(KNOT_COUNT)[:, None]).float()
        smooth = torch.stack([torch.exp(-((distance / width) ** 2)) for width in (2.0, 8.0)])
        # Square roots of the covariances, by (amplitude, phase) and (shared, per detector).
        self.roots = nn.Parameter((smooth / smooth.norm(dim=-1, keepdim=True)).repeat(2, 1, 1, 1))
        self.adapt = nn.Sequential(
            nn.Linear(KNOT_COUNT + 1, HIDDEN_SIZE), nn.SiLU(), nn.Linear(HIDDEN_SIZE, 5 * KNOT_COUNT)
        )
        nn.init.zeros_(self.adapt[-1].weight)  # type: ignore[arg-type]
        nn.init.zeros_(self.adapt[-1].bias)  # type: ignore[arg-type]

    def forward(self, estimate: Tensor, data: Tensor) -> Tensor:
        """Return the corrected `estimate`. All spectra are whitened to unit noise power: (batch, detectors,
        bins).
        """
        detectors = estimate.shape[1]
        power = compute_squared_magnitude(estimate)
        profile = power.detach().sum(1) @ self.basis.T
        total = profile.sum(1, keepdim=True) + 1e-6
        prior_parameters = self.adapt(
            torch.cat([4 * (profile / total).sqrt(), total.log1p() - 3], 1)
        ).unflatten(1, (5, -1))
        scaled = 0.25 * prior_parameters[:, :4].clamp(max=3).exp().view(-1, 2, 2, KNOT_COUNT, 1) * self.roots
        shared, per_detector = (scaled @ scaled.mT).unbind(2)
        same_detector = torch.eye(detectors, device=data.device)[:, None, :, None]
        prior = shared[:, :, None, :, None] + same_detector * per_detector[:, :, None, :, None]

        precision = 2 * (power @ self.products.T).unflatten(-1, (KNOT_COUNT, KNOT_COUNT))
        gradient = 2 * torch.view_as_real((data - estimate) * estimate.conj()).movedim(-1, 1) @ self.basis.T
        size = detectors * KNOT_COUNT
        system = (precision[:, None] @ prior.flatten(-2)).flatten(2, 3) + torch.eye(size, device=data.device)
        # The system is never singular, and the check in `solve` would synchronize a GPU with the host.
        solution = torch.linalg.solve_ex(system, gradient.reshape(-1, 2, size, 1)).result
        change = prior.flatten(-2).flatten(2, 3) @ solution
        amplitude, phase = (change.view(-1, 2, detectors, KNOT_COUNT) @ self.basis).unbind(1)
        gain = (0.3 * prior_parameters[:, 4:] @ self.basis).exp()
        return estimate * torch.complex(1 + amplitude, phase) * gain
