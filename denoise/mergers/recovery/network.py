"""The search network's learned filters, as a template bank for a segment."""

from typing import cast

import numpy as np
import torch
from scipy import fft

from denoise import checkpoint
from denoise.mergers import shipped
from denoise.mergers.constants import WINDOW_SECONDS
from denoise.mergers.models.coherent.filters import FILTER_BINS
from denoise.mergers.models.search.network import SearchNetwork
from denoise.mergers.recovery.proposals import FilterBank
from denoise.mergers.recovery.segment import BAND_HZ, Segment
from denoise.runtime.devices import choose_device, use_full_precision

POSTMERGER_SECONDS = 0.3
"""Part of a periodic filter that follows its time 0."""


class NetworkFilters:
    """The unwhitened filters of the shipped search network, computed on `device`."""

    def __init__(self, device: str = "auto") -> None:
        torch_device = choose_device(device)
        model = cast(SearchNetwork, checkpoint.load(shipped.SCAN_CHECKPOINT)).to(torch_device)
        with torch.inference_mode(), use_full_precision():
            flat_noise = torch.ones(1, FILTER_BINS.stop, device=torch_device)
            self._shapes = model.filters(flat_noise)[0][0].cpu().numpy().conj()
            self._log_prior = model.log_prior.cpu().numpy()
            self._log_chirp_mass = model.log_chirp_mass.cpu().numpy()

    def build_bank(self, segment: Segment) -> FilterBank:
        """Zero-pad the filters to the duration of `segment`, and whiten them with its ASDs."""
        series = fft.ifft(self._shapes)
        rate = round(series.shape[1] / WINDOW_SECONDS)
        postmerger_samples = round(POSTMERGER_SECONDS * rate)
        padded = np.zeros((len(series), segment.seconds * rate), np.complex64)
        padded[:, np.arange(postmerger_samples - series.shape[1], postmerger_samples)] = np.roll(
            series, -postmerger_samples, 1
        )
        first_bin = round((FILTER_BINS.start / WINDOW_SECONDS - BAND_HZ[0]) * segment.seconds)
        shapes = np.pad(
            fft.fft(padded), ((0, 0), (first_bin, segment.signal_bins.stop - first_bin - padded.shape[1]))
        )
        return FilterBank(segment.whiten_templates(shapes), self._log_prior, self._log_chirp_mass)
