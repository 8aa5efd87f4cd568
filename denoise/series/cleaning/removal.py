"""The components that `--remove` adds to the noise model."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from denoise.errors import DenoiseError

KINDS = ("background", "tones", "drift", "spikes")


@dataclass(frozen=True)
class RemovalConfig:
    """The parsed value of `--remove`."""

    background: bool = False
    tones: bool = False
    drift: bool = False
    spikes: bool = False
    lines: tuple[float, ...] = ()
    """Frequencies to remove with their harmonics: in Hz, or in cycles per sample if the rate is unknown."""

    @classmethod
    def parse(cls, items: str | float | Iterable[str | float] | None) -> RemovalConfig:
        """Parse a value such as `"drift,50"`, `["drift", 50]` or `50`."""
        if items is None:
            return cls()
        listed = items if isinstance(items, Iterable) and not isinstance(items, str) else [items]
        words = [word.strip().lower() for item in listed for word in str(item).split(",") if word.strip()]
        lines = tuple(_parse_frequency(word) for word in words if word not in KINDS)
        return cls(**{kind: kind in words for kind in KINDS}, lines=lines)

    def __bool__(self) -> bool:
        return self != RemovalConfig()


def _parse_frequency(word: str) -> float:
    message = f"--remove does not know {word!r}. Give {', '.join(KINDS)}, or a frequency in Hz such as 50."
    try:
        frequency = float(word.removesuffix("hz"))
    except ValueError as error:
        raise DenoiseError(message) from error
    if not 0 < frequency < math.inf:
        raise DenoiseError(message)
    return frequency
