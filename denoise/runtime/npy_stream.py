"""Writing a .npy file that need not fit in memory."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np


def write_in_parts(path: Path, rows: int, parts: Iterable[np.ndarray]) -> None:
    """Write the concatenation of `parts`, which has that many `rows`.

    A memory map would count towards the process's memory, and crash it on a full disk.
    """
    with path.open("wb") as file:
        for part in map(np.ascontiguousarray, parts):
            if not file.tell():
                header = np.lib.format.header_data_from_array_1_0(part) | {"shape": (rows, *part.shape[1:])}
                np.lib.format.write_array_header_1_0(file, header)
            file.write(part.data)
