"""Long-format tables, in which a column identifies the sensor of each row."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from denoise.errors import DenoiseError
from denoise.series.io.table import Column
from denoise.tabular.names import split_words
from denoise.tabular.timestamps import RowLocator

MAX_GROUPS = 64
SAMPLE_ROWS = 20_000
SENSOR_WORDS = {"sensor", "device", "node", "station", "channel", "axis", "variable"}
SOURCE_WORDS = SENSOR_WORDS | {"id", "source", "name", "type"}  # may change per packet, not per row
MAX_NOISE_RATIO = 2  # concatenated recordings whose noise differs by more cannot share a model


def split_rows(by: Sequence[Column], source: str) -> dict[str, np.ndarray]:
    """Return the row indices of each combination of values in `by`, keyed like `sensor_id 2`."""
    keys = pd.DataFrame({index: _get_labels(column, None) for index, column in enumerate(by)})
    groups = keys.groupby(list(keys), sort=False, dropna=False).indices
    if len(groups) > MAX_GROUPS:
        raise DenoiseError(
            f"--by splits {source} into {len(groups):,} series, and the limit is {MAX_GROUPS}. "
            "Name the column that identifies the sensor."
        )

    def format_name(row: int) -> str:
        cells = (str(cell).removesuffix(".0") for cell in keys.iloc[row])
        return ", ".join(f"{column.name} {cell}" for column, cell in zip(by, cells, strict=True))

    return {format_name(rows[0]): rows for rows in groups.values()}


def check_single_sensor(
    labels: list[Column], channels: Mapping[Column, np.ndarray], times: np.ndarray | None, locate: RowLocator
) -> None:
    """Raise `DenoiseError` if one of `labels` shows that a channel mixes the values of several sensors."""
    # The time restarts between concatenated recordings.
    restarts = np.flatnonzero(np.diff(times) < 0) + 1 if labels and times is not None else np.empty(0, int)
    for label in labels:
        name = split_words(label.base_name)
        names_sensors = bool(SENSOR_WORDS.intersection(name))
        whole_length = names_sensors or 0 < len(restarts) < MAX_GROUPS
        codes = pd.factorize(_get_labels(label, None if whole_length else SAMPLE_ROWS))[0]
        if not 0 < codes.max() < min(MAX_GROUPS, len(codes) / 4):
            continue
        switches = np.flatnonzero(np.diff(codes)) + 1
        is_interleaved = len(switches) >= len(codes) * (0.005 if SOURCE_WORDS.intersection(name) else 0.3)
        is_stacked = np.array_equal(switches, restarts) or (names_sensors and len(switches) == codes.max())
        for channel, values in channels.items():
            is_mixed = is_interleaved and _follows_label(values[: len(codes)], codes, switches)
            if is_mixed or (is_stacked and _noise_differs(np.split(values, switches))):
                raise DenoiseError(
                    f"{locate(int(switches[0]))}: {channel.name} seems to mix series that {label.name} "
                    f"identifies. Give --by {label.name!r} to separate them, or else --by none."
                )


def _get_labels(column: Column, rows: int | None) -> np.ndarray | pd.Series:
    values = column.values[:rows]
    return values if isinstance(values, np.ndarray) else values.to_pandas()


def _follows_label(values: np.ndarray, codes: np.ndarray, switches: np.ndarray) -> bool:
    """Test whether values after a switch are closer to their label's last value than to the previous row."""
    previous = pd.Series(values).groupby(codes).shift().to_numpy()
    margin = np.abs(values - np.roll(values, 1))[switches] - np.abs(values - previous)[switches]
    votes = np.sign(margin[np.isfinite(margin) & (margin != 0)])
    return bool(len(votes) and votes.mean() > max(0.1, 4 / np.sqrt(len(votes))))


def _noise_differs(segments: list[np.ndarray]) -> bool:
    steps = [np.abs(np.diff(segment[np.isfinite(segment)])) for segment in segments]
    sizes = [np.median(each) for each in steps if len(each) >= 32]
    return bool(len(sizes) > 1 and max(sizes) > MAX_NOISE_RATIO * min(sizes))
