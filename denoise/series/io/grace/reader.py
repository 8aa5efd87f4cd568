"""GRACE and GRACE-FO accelerometer days, Level-1A and Level-1B: read as text or binary, written as CSV."""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from denoise.errors import DenoiseError
from denoise.series.io.formats.text import encode_csv
from denoise.series.io.grace.header import identify_instrument, is_binary
from denoise.series.io.grace.rows import ANGULAR, COLUMNS, LINEAR, RESIDUALS, Block, map_blocks
from denoise.series.io.options import ReadOptions, find_columns
from denoise.series.io.sources import Source
from denoise.series.io.table import Changes, Column, Contents, Table, apply_changes

FRAMES = {"1A": ("AF", "accelerometer frame"), "1B": ("SRF", "science reference frame")}
RESIDUAL_OF = dict(zip(LINEAR, RESIDUALS, strict=True))


def read_grace(source: Source, options: ReadOptions) -> Contents:
    return parse_grace(source.read_blocks, source.name, options)


def parse_grace(open_blocks: Callable[[], Iterator[bytes]], name: str, options: ReadOptions) -> Contents:
    """Read one day. Only the times and the channels (by default, linear accelerations) stay in memory.

    Writing reads the file again and copies the other fields exactly. `open_blocks` yields the file in
    blocks of whole lines, the first with the header and a row.
    """
    blocks = open_blocks()
    head = next(blocks)
    instrument = identify_instrument(head, name)
    level = instrument.product[3:]
    frame, frame_name = FRAMES[level]
    unread = [Column(axis, pa.nulls(0), "label") for axis in LINEAR + ANGULAR]
    selected = find_columns(options.columns or LINEAR, unread, name, "--columns")
    channels = [column.name for column in unread if column in selected]
    row_kind = "record" if is_binary(head, name) else "line"
    present: set[str] = set()

    def extract(block: Block) -> tuple[np.ndarray, ...]:
        _check_satellite(block, instrument.satellite)
        present.update(block.positions)
        return block.line_numbers, block.get_times(), _read_unfiltered(block, channels)

    parts = map_blocks(extract, head, blocks, level, name)
    line_numbers, times, values = map(np.concatenate, zip(*parts, strict=True))
    if not present.intersection(channels):
        raise DenoiseError(
            f"{name}, line {line_numbers[0]}: prod_flag does not list {channels[0]}, here or later. "
            "Give an ACC or ACT file, or choose other --columns."
        )
    names = [column for column in COLUMNS[level] if column in present]
    columns = {axis: Column(axis, own, "sampled") for axis, own in zip(channels, values.T, strict=True)}

    def build_tables(changes: Changes) -> Iterator[pa.Table]:
        cleaned = [apply_changes(column, changes) for column in columns.values()]
        replaced = DenoiseError(f"{name} changed while it was being cleaned. Run the command again.")
        blocks, done = open_blocks(), 0
        for block in map_blocks(lambda block: block, next(blocks, b""), blocks, level, name):
            rows = slice(done, done := done + len(block))
            if not np.array_equal(block.get_times(), times[rows]):
                raise replaced
            table = {column: block.get_text(column) for column in names}
            for channel, before, whole in zip(channels, values[rows].T, cleaned, strict=True):
                after = whole[rows]
                table[channel] = pa.array(after, from_pandas=True)
                if RESIDUAL_OF.get(channel) in present:
                    table[RESIDUAL_OF[channel]] = pa.array(after - before, from_pandas=True)
            yield pa.table(table | {"frame": pa.repeat(frame, len(block))})
        if done != len(times):
            raise replaced

    notes = [f"{instrument}, with axes in the {frame_name} ({frame})."]
    if level == "1B":
        notes.append("The unfiltered values, lin_accl minus acl_res, were cleaned.")
    table = Table([columns.get(each.name, each) for each in unread], len(times), times=times, notes=notes)
    table.locate = lambda row: f"{name}, {row_kind} {line_numbers[row]}"
    return Contents([table], lambda changes, suffix: encode_csv(build_tables(changes), suffix))


def _read_unfiltered(block: Block, channels: list[str]) -> np.ndarray:
    """Return (rows, channels) values. Subtracting Level-1B's residuals undoes its 35 mHz low-pass."""
    values = np.stack([block.get_numbers(channel) for channel in channels], axis=1)
    for index, channel in enumerate(channels):
        if RESIDUAL_OF.get(channel) in block.positions:
            values[:, index] -= block.get_numbers(RESIDUAL_OF[channel])
    return values


def _check_satellite(block: Block, satellite: str) -> None:
    ids = block.get_text("GRACE_id")
    if ids.unique().to_pylist() != [satellite]:
        row = pc.index(pc.equal(ids, satellite), False).as_py()
        raise DenoiseError(f"{block.locate(row)}: the row is not from satellite {satellite}. Split the file.")
