"""Translating GWOSC's masks, by the names of their bits, to the layout of the runs since O1."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

QUALITY_BITS = ("DATA", "CBC_CAT1", "CBC_CAT2", "CBC_CAT3", "BURST_CAT1", "BURST_CAT2", "BURST_CAT3")
INJECTION_BITS = tuple(f"NO_{kind}_HW_INJ" for kind in ("CBC", "BURST", "DETCHAR", "CW", "STOCH"))
"""In both layouts, a set bit is a test that the second passed."""
ANY_INJECTION = "HW"
"""S5 and S6 set this bit for every hardware injection, and another, such as `HW_CBC`, for its kind."""


@dataclass(frozen=True)
class TranslatedMask:
    """The samples of a mask, read by slicing, with the bits of `layout`. A bit that the file lacks is set."""

    samples: Any
    bits: Mapping[str, int]
    """The position of each bit in the file, by name."""
    layout: tuple[str, ...]

    def __getitem__(self, span: slice) -> np.ndarray:
        values = np.nan_to_num(self.samples[span]).astype(np.int64)
        flags = {name: values >> position & 1 == 1 for name, position in self.bits.items()}
        if ANY_INJECTION in flags:
            # An injection of no stated kind counts as a transient.
            kinds = [is_set for name, is_set in flags.items() if name.startswith("HW_")]
            flags["HW_DETCHAR"] = flags.get("HW_DETCHAR", False) | (flags[ANY_INJECTION] & ~np.any(kinds, 0))
        mask = np.full(len(values), 2 ** len(self.layout) - 1)
        for name, is_set in flags.items():
            standard_name, is_inverted = _standardize_name(name)
            if standard_name in self.layout:
                mask[is_set == is_inverted] &= ~(1 << self.layout.index(standard_name))
        return mask


def translate_mask(samples: Any, bits: Mapping[str, int], layout: tuple[str, ...]) -> Any:
    """Return `samples` in `layout`, or unchanged if they have it already or no name in `bits` is known.

    Args:
        samples: A mask that is read by slicing.
        bits: The position of each of its bits, by name.
        layout: `QUALITY_BITS` or `INJECTION_BITS`.
    """
    is_known = ANY_INJECTION in bits or any(_standardize_name(name)[0] in layout for name in bits)
    is_standard = all(bits.get(name) == position for position, name in enumerate(layout))
    return TranslatedMask(samples, bits, layout) if is_known and not is_standard else samples


def _standardize_name(name: str) -> tuple[str, bool]:
    """Return the name of a bit since O1, and whether its meaning is the opposite."""
    if name.startswith("HW_"):
        return f"NO_{name.removeprefix('HW_')}_HW_INJ", True
    # S5 and S6 have separate vetoes for high and low masses. A search here covers both, so both apply.
    return name.replace("CBCHIGH", "CBC").replace("CBCLOW", "CBC"), False
