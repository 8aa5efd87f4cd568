"""Parsing of the text rows and binary records of GRACE accelerometer files."""

import re
from collections.abc import Callable, Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from denoise.errors import DenoiseError
from denoise.runtime.threads import map_in_order
from denoise.series.io.grace.header import RECORD_1B, find_data_start, is_binary

MAX_THREADS = 4
LINEAR = [f"lin_accl_{axis} (m/s2)" for axis in "xyz"]
ANGULAR = [f"ang_accl_{axis} (rad/s2)" for axis in "xyz"]
RESIDUALS = [f"acl_{axis}_res (m/s2)" for axis in "xyz"]
TAGS_1A = ["rcvtime_intg", "rcvtime_frac", "time_ref", "GRACE_id", "qualflg", "prod_flag"]
BY_FLAG_BIT = [
    *LINEAR,
    *ANGULAR,
    *["bias_vol", "vd", "x1_out", "x2_out", "x3_out", "y1_out", "y2_out", "z1_out", "tesu", "taicu", "tisu"],
    *["v15picu", "v15micu", "vr5picu", "tcicu", "v15psu", "v15msu", "v48psu", "v48msu", "status"],
    *["icu_blk_nr", "tenhz_count", "mhz_count", "bit_29", "bit_30", "bit_31"],
]
COLUMNS_1B = ["gps_time", "GRACE_id", *LINEAR, *ANGULAR, *RESIDUALS, "qualflg"]
COLUMNS = {"1A": TAGS_1A + BY_FLAG_BIT, "1B": COLUMNS_1B}


class RowBlock:
    """Consecutive text rows. The constructor validates the field count of each."""

    def __init__(self, text: bytes, level: str, name: str, first_line: int) -> None:
        self._name = name
        if not text.isascii() or b"," in text or b'"' in text:
            valid_part = re.split(rb'[^\0-\x7f]|[,"]', text, maxsplit=1)[0]
            raise self._make_row_error(first_line + valid_part.count(b"\n"))
        self._fields = Fields(text)
        self.line_numbers = first_line + self._fields.lines
        self.positions: dict[str, int | np.ndarray] = {}  # field indices; negative where a row omits one
        if len(self):
            is_valid = self._index_level_1a() if level == "1A" else self._index_level_1b()
            if not is_valid.all():
                raise self._make_row_error(self.line_numbers[np.argmin(is_valid)])

    def __len__(self) -> int:
        return len(self.line_numbers)

    def locate(self, row: int) -> str:
        return f"{self._name}, line {self.line_numbers[row]}"

    def get_text(self, column: str) -> pa.Array:
        """Return a column's text, null where omitted."""
        return self._fields.get_column(self.positions.get(column, -1))

    def get_numbers(self, column: str) -> np.ndarray:
        """Return a column as float64, NaN where omitted."""
        cells = self.get_text(column)
        try:
            values = cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid as error:
            plain = pc.match_substring_regex(cells, r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf)$")
            row = pc.index(plain, False).as_py()
            raise DenoiseError(
                f"{self.locate(row)}: {cells[row].as_py()!r} is not a number. Correct or delete the row."
            ) from error
        return np.where(np.isfinite(values), values, np.nan)

    def get_times(self) -> np.ndarray:
        """Return seconds since 2000-01-01 12:00:00, to 0.1 µs."""
        if "gps_time" in self.positions:
            times = self.get_numbers("gps_time")
        else:
            times = self.get_numbers("rcvtime_intg") + 1e-6 * self.get_numbers("rcvtime_frac")
        if np.isnan(times).any():
            raise self._make_row_error(self.line_numbers[np.argmax(np.isnan(times))])
        return times

    def _index_level_1b(self) -> np.ndarray:
        self.positions = {column: index for index, column in enumerate(COLUMNS_1B)}
        complete = pc.binary_length(self.get_text("qualflg")).to_numpy() == 8
        return complete & (self._fields.counts == len(COLUMNS_1B))

    def _index_level_1a(self) -> np.ndarray:
        """A row has one value for each set bit of its own prod_flag, bit 0 rightmost."""
        self.positions = {column: index for index, column in enumerate(TAGS_1A)}
        flags = self.get_text("prod_flag").dictionary_encode()
        kind, spellings = flags.indices.to_numpy(), flags.dictionary.to_pylist()
        valid = np.array([re.fullmatch("[01]{32}", flag) is not None for flag in spellings])
        bits = np.array([[digit == "1" for digit in flag.zfill(32)[:-33:-1]] for flag in spellings])
        positions = np.where(bits, len(TAGS_1A) + bits.cumsum(axis=1) - 1, -1)
        for bit in np.flatnonzero(bits.any(axis=0)):
            self.positions[BY_FLAG_BIT[bit]] = positions[kind if len(spellings) > 1 else 0, bit]
        return valid[kind] & (self._fields.counts == len(TAGS_1A) + bits.sum(axis=1)[kind])

    def _make_row_error(self, line: int | np.integer) -> DenoiseError:
        return DenoiseError(
            f"{self._name}, line {line}: the row does not have the fields of its format. "
            "Delete the row, or download the file again."
        )


class RecordBlock:
    """A day of binary Level-1B records, with the interface of `RowBlock`."""

    def __init__(self, content: bytes, name: str) -> None:
        self._name = name
        start = find_data_start(content, name)
        count, rest = divmod(len(content) - start, RECORD_1B.itemsize)
        if rest:
            raise DenoiseError(
                f"{name} ends within record {count + 1}: it is truncated, or its records are not the "
                f"{RECORD_1B.itemsize} bytes of ACC1B. Download it again."
            )
        self._records = np.frombuffer(content, RECORD_1B, offset=start)
        self.line_numbers = np.arange(1, count + 1)
        self.positions = {column: index for index, column in enumerate(COLUMNS_1B)}

    def __len__(self) -> int:
        return len(self._records)

    def locate(self, row: int) -> str:
        return f"{self._name}, record {row + 1}"

    def get_text(self, column: str) -> pa.Array:
        """Return a column in the notation of the mission's binary-to-text converter."""
        if column == "qualflg":
            return pa.array([f"{flags:08b}" for flags in range(256)]).take(self._records[column].copy())
        if column == "GRACE_id":
            return pa.array(list(map(chr, range(256)))).take(self._records[column].copy().view(np.uint8))
        is_time = column == "gps_time"
        return pa.array(self._records[column].astype(np.int64) if is_time else self.get_numbers(column))

    def get_numbers(self, column: str) -> np.ndarray:
        return self._records["values"][:, COLUMNS_1B[2:-1].index(column)].astype(np.float64)

    def get_times(self) -> np.ndarray:
        return self._records["gps_time"].astype(np.float64)


Block = RowBlock | RecordBlock


def map_blocks[R](
    function: Callable[[Block], R], head: bytes, rest: Iterator[bytes], level: str, name: str
) -> Iterator[R]:
    """Apply `function` to blocks of whole lines in parallel, in order. `head` starts with the header."""
    if is_binary(head, name):
        return iter([function(RecordBlock(head + b"".join(rest), name))])
    start = find_data_start(head, name)

    def number_blocks() -> Iterator[tuple[bytes, int]]:
        line = len(head[:start].splitlines()) + 1
        for text in map(normalize_newlines, chain([head[start:]], rest)):
            yield text, line
            line += int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))

    def parse(piece: tuple[bytes, int]) -> list[R]:
        block = RowBlock(piece[0], level, name, piece[1])
        return [function(block)] if len(block) else []

    return chain.from_iterable(map_in_order(parse, number_blocks(), min(MAX_THREADS, pa.cpu_count())))


def normalize_newlines(block: bytes) -> bytes:
    """Return `block` with each line terminated by one line feed."""
    if b"\r" in block:
        block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return block if block.endswith(b"\n") or not block else block + b"\n"


class Fields:
    """The fields of a block of ASCII lines, each ended by a line feed. Blank lines are not rows."""

    def __init__(self, block: bytes) -> None:
        characters = np.frombuffer(block, np.uint8)
        blank = np.ones(len(block) + 1, bool)
        np.less_equal(characters, ord(" "), out=blank[1:])
        edges = np.flatnonzero(blank[1:] != blank[:-1]).astype(np.int32)
        # A view of the block in which fields alternate with the spaces between them.
        offsets = edges if len(edges) else np.zeros(1, np.int32)
        self._pieces = pa.StringArray.from_buffers(len(offsets) - 1, *map(pa.py_buffer, (offsets, block)))
        line_ends = np.flatnonzero(characters == ord("\n")).astype(np.int32)
        ends = np.searchsorted(edges, line_ends, "right") // 2
        counts = np.diff(ends, prepend=0)  # fields per row

        self.lines = np.flatnonzero(counts)  # each row's line index within the block
        self.counts = counts[self.lines]
        """Each row's number of fields."""
        self._firsts = ends[self.lines] - self.counts
        self._min_count = self.counts.min(initial=len(edges))

    def get_column(self, position: np.ndarray | int) -> pa.Array:
        """Return each row's field at `position`: null if that is negative, the last field if too large."""
        if isinstance(position, int | np.integer) and 0 <= position < self._min_count:
            return self._pieces.take(2 * (self._firsts + position))
        position = np.minimum(position, self.counts - 1)
        return self._pieces.take(pa.array(2 * (self._firsts + position), mask=position < 0))
