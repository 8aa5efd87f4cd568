"""The complex SNR of the proposed filters at a few lags in each detector, and the adjoint operation.

Lags are short, so each product of data and filter is first summed over groups of adjacent bins. Spectra are
stored as (bin in group, group), which makes that sum fast. A time shift then factors into one phasor for the
bin and one for the group.
"""

import math
from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional

from denoise.mergers.constants import WINDOW_SECONDS
from denoise.mergers.dsp.backend import compute_squared_magnitude
from denoise.mergers.dsp.time_shift import compute_delay_phasors
from denoise.mergers.models.coherent.beams import DETECTOR_ORDERS, LAG_SECONDS
from denoise.mergers.models.coherent.filters import FILTER_FREQUENCIES
from denoise.mergers.models.coherent.kernels import apply_real_matrix, convert_to_real_matrix
from denoise.mergers.models.coherent.proposals import PROPOSAL_RATE_HZ, Proposals

BINS_PER_GROUP = 8
GROUP_FREQUENCIES = FILTER_FREQUENCIES.view(-1, BINS_PER_GROUP).mean(1)
LOW_GROUP_COUNT = 32
"""Above these groups (148 Hz), a chirp is so short that its filter is nearly constant within a group."""
BAND_COUNT = 10
SUBDIVISIONS_PER_SAMPLE = 16
FILTERS_PER_CPU_BATCH = 2400


class Readout(nn.Module):
    """Tensors of proposals have shape (batch, 2 references, peaks, filters, ...).

    Detectors are in the order of `DETECTOR_ORDERS`.
    """

    bin_phasors: Tensor
    group_phasors: Tensor
    subsample_phasors: Tensor
    bands: Tensor
    order: Tensor
    """Detector indices, shape (position in the order, references)."""

    def __init__(self) -> None:
        super().__init__()
        steps = torch.arange(int(WINDOW_SECONDS * PROPOSAL_RATE_HZ)) / PROPOSAL_RATE_HZ
        offsets = torch.linspace(-1, 1, 2 * SUBDIVISIONS_PER_SAMPLE + 1) / PROPOSAL_RATE_HZ
        edges = torch.logspace(math.log10(25), math.log10(300), BAND_COUNT + 1)[1:-1]
        bands = functional.one_hot(torch.bucketize(GROUP_FREQUENCIES, edges)).float()
        # The reference detector has one lag, and its output is split by band instead.
        matrices = [
            bands.T.to(torch.complex64),
            *(_compute_advance_phasors(lags, GROUP_FREQUENCIES) for lags in LAG_SECONDS[1:]),
        ]
        tables = {
            "bin_phasors": _compute_advance_phasors(
                steps, FILTER_FREQUENCIES[:BINS_PER_GROUP] - GROUP_FREQUENCIES[0]
            ),
            "group_phasors": _compute_advance_phasors(steps, GROUP_FREQUENCIES),
            "subsample_phasors": _compute_advance_phasors(offsets, GROUP_FREQUENCIES),
            "bands": bands,
            "order": torch.tensor(DETECTOR_ORDERS).T,
        }
        for order_index, matrix in enumerate(matrices):
            tables[f"lag_matrix{order_index}"] = convert_to_real_matrix(math.sqrt(2) * matrix).flatten(0, 1)
        for name, table in tables.items():
            # Stored as pairs of reals, which every device and DDP backend supports.
            real = torch.view_as_real(table) if table.is_complex() else table
            self.register_buffer(name, real.contiguous(), persistent=False)

    def forward(self, spectra: Tensor, filters: Tensor, proposals: Proposals) -> tuple[list[Tensor], Tensor]:
        """Filter `spectra` (batch, detectors, bins) with the proposed `filters` (detectors, count, bins).

        Returns:
            Each detector's complex SNR (..., lags), with a mean square of 2 in noise, and the reference
            detector's χ²: the mean over bands of the squared deviation of the band's SNR from its expected
            fraction.
        """
        table, rows = self._build_filter_table(filters, proposals)
        low, high = table[:, :, :LOW_GROUP_COUNT].contiguous(), table[:, :, LOW_GROUP_COUNT:].mean(1)
        batch_outputs = [
            self._compute_outputs(low, high, *batch)
            for batch in _split_into_batches(rows, spectra, proposals)
        ]
        parts, *outputs = map(torch.cat, zip(*batch_outputs, strict=True))
        outputs.insert(0, parts.sum(-1, keepdim=True))
        with torch.no_grad():
            by_group = compute_squared_magnitude(torch.view_as_complex(table)).sum(1)
            power_fractions = functional.embedding(rows[0], by_group @ self.bands)
            chi_squared = (
                compute_squared_magnitude(parts - power_fractions * outputs[0]) / (power_fractions + 1e-3)
            ).mean(-1)
        return outputs, chi_squared

    def apply_adjoint(self, outputs: Tensor, filters: Tensor, proposals: Proposals) -> Tensor:
        """Apply the adjoint of `forward` to its concatenated `outputs`. Return spectra (batch, detectors,
        bins).
        """
        table, rows = self._build_filter_table(filters, proposals)
        by_reference = torch.cat(
            [
                self._apply_batch_adjoint(table, *batch)
                for batch in _split_into_batches(rows, outputs, proposals)
            ],
            1,
        )
        # Each permutation in `DETECTOR_ORDERS` is its own inverse.
        spectra = by_reference[:, :, 0] + by_reference[self.order[: len(filters), 1], :, 1]
        return spectra.transpose(0, 1).mT.flatten(-2).conj().resolve_conj()

    def _compute_outputs(
        self, low: Tensor, high: Tensor, rows: Tensor, spectra: Tensor, step: Tensor, offset: Tensor
    ) -> list[Tensor]:
        """Return the reference detector's SNR for each band, and the other detectors' for each lag."""
        by_detector = torch.view_as_real(_group_bins(spectra.transpose(0, 1)))
        data = _select_rows(by_detector, self.order[: len(rows)]).transpose(1, 2)
        phasor = _select_rows(self.bin_phasors, step)
        shifted_low = phasor[..., None] * data[..., None, :, :LOW_GROUP_COUNT]
        sums = [
            _select_rows(low, rows).mul_(shifted_low[..., None, :, :]).sum(-2),
            _select_rows(high, rows).mul_((phasor @ data[..., LOW_GROUP_COUNT:])[..., None, :]),
        ]
        by_order = torch.cat(sums, -1).mul_(self._compute_group_phasors(step, offset))
        return [
            apply_real_matrix(groups, self._get_lag_matrix(order_index))
            for order_index, groups in enumerate(by_order)
        ]

    def _apply_batch_adjoint(
        self, table: Tensor, rows: Tensor, outputs: Tensor, step: Tensor, offset: Tensor
    ) -> Tensor:
        """Return the conjugated adjoint of `_compute_outputs`: (detectors, batch, references, bin in group,
        group).
        """
        reference, *others = outputs.split([len(lags) for lags in LAG_SECONDS[: len(rows)]], -1)
        by_order = enumerate([reference.expand(*reference.shape[:-1], BAND_COUNT).contiguous(), *others])
        groups = torch.stack(
            [apply_real_matrix(each, self._get_lag_matrix(order_index).mT) for order_index, each in by_order]
        ).conj()
        at_peaks = (
            _select_rows(table, rows)
            .mul_((groups * self._compute_group_phasors(step, offset))[..., None, :])
            .sum(4)
        )
        return (at_peaks * _select_rows(self.bin_phasors, step)[..., None]).sum(3)

    def _build_filter_table(self, filters: Tensor, proposals: Proposals) -> tuple[Tensor, Tensor]:
        """Return all detectors' filters as one table, and row indices (detectors, batch, references, peaks,
        filters).
        """
        detectors, count = filters.shape[:2]
        rows = proposals.filter + count * self.order[:detectors, None, :, None, None]
        return torch.view_as_real(_group_bins(filters)).flatten(0, 1), rows

    def _compute_group_phasors(self, step: Tensor, offset: Tensor) -> Tensor:
        subsample_index = ((offset + 1) * SUBDIVISIONS_PER_SAMPLE).round().long()
        return (
            _select_rows(self.subsample_phasors, subsample_index)
            * _select_rows(self.group_phasors, step)[..., None, :]
        )

    def _get_lag_matrix(self, order_index: int) -> Tensor:
        return self.get_buffer(f"lag_matrix{order_index}")


def _split_into_batches(rows: Tensor, values: Tensor, proposals: Proposals) -> Iterator[tuple[Tensor, ...]]:
    """Split `rows`, `values` and the proposals' steps and offsets into batches that fit a CPU's cache."""
    is_one_batch = not values.is_cpu or torch.is_grad_enabled()
    size = len(values) if is_one_batch else max(1, FILTERS_PER_CPU_BATCH // rows[:, 0].numel())
    by_sample = (each.split(size) for each in (values, proposals.step, proposals.offset))
    return zip(rows.split(size, 1), *by_sample, strict=True)


def _group_bins(spectra: Tensor) -> Tensor:
    """Reshape `spectra` (..., bins) to (..., bin in group, group)."""
    return spectra.unflatten(-1, (-1, BINS_PER_GROUP)).mT.contiguous()


def _compute_advance_phasors(times: Tensor, frequencies: Tensor) -> Tensor:
    """Return the phasors (times, frequencies) that advance a filter's output by `times` seconds."""
    return compute_delay_phasors(frequencies.double(), -times.double())


def _select_rows(table: Tensor, rows: Tensor) -> Tensor:
    """Return complex `rows` of a `table` of real pairs. It is much faster than indexing, also in backward."""
    selected = functional.embedding(rows, table.flatten(1))
    return torch.view_as_complex(selected.unflatten(-1, table.shape[1:]))
