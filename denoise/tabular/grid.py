"""An index of the cells of delimited text, for replacing cells while keeping every other byte."""

import re
from collections.abc import Mapping
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

BYTE_ORDER_MARK = b"\xef\xbb\xbf"
PADDING = ' \t\r\n"'
LINE_FEED, RETURN, QUOTE, SPACE, TAB = b'\n\r" \t'
SERIAL_MONITOR_PREFIX = re.compile(rb"(?m)^[\d:.]+ -> ")  # its arrow acts as a separator


class Grid:
    """The cells of UTF-8 `content`. Line indices start at 0, and a quoted line break does not count."""

    def __init__(self, content: bytes, separator: str) -> None:
        self.content, self.separator = content, separator
        text = content if content.endswith((b"\n", b"\r")) else content + b"\n"
        if text.startswith(BYTE_ORDER_MARK):
            text = b"   " + text[len(BYTE_ORDER_MARK) :]
        if SERIAL_MONITOR_PREFIX.search(text, 0, 1 << 16):
            text = text.replace(b" -> ", f"{separator}   ".encode())
        for terminator in {";", ","} - {separator}:  # a row terminator counts as padding
            if terminator.encode() in text:
                text = re.sub(rb"%b(?=[ \t]*[\r\n])" % terminator.encode(), b" ", text)
        self._text = text
        characters = np.frombuffer(text, np.uint8).copy()
        ends_line, ends_cell = self._find_delimiters(characters)
        ends = np.flatnonzero(ends_cell)
        last_cells = np.flatnonzero(ends_line[ends])
        characters[ends] = SPACE
        self._starts = np.concatenate([[0], ends + 1]).astype(np.int32)
        self._cells = _view_strings(pa.string(), self._starts, characters)
        self.counts = np.diff(last_cells, prepend=-1)  # cells per line
        self._firsts = last_cells + 1 - self.counts

    def _find_delimiters(self, characters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ends_line = characters == LINE_FEED
        if b"\r" in self._text:
            ends_line |= (characters == RETURN) & ~np.append(ends_line[1:], False)
        if self.separator == " ":
            ends_cell = (characters == SPACE) | (characters == TAB)
            ends_cell &= np.append(False, characters[:-1] > SPACE)
        else:
            ends_cell = characters == ord(self.separator)
        ends_cell |= ends_line
        if b'"' in self._text:
            edge = re.escape(self.separator).encode() + rb"\r\n"
            quoted = re.compile(rb'"(?<![^%b ]")(?:[^"]++|"")*+"(?= *[%b])' % (edge, edge))
            change = np.zeros(len(characters) + 1, np.int8)
            spans = np.array([match.span() for match in quoted.finditer(self._text)], int).reshape(-1, 2)
            change[spans[:, 0]], change[spans[:, 1]] = 1, -1
            ends_cell &= np.cumsum(change[:-1], dtype=np.int8) == 0
        return ends_line, ends_cell

    def __len__(self) -> int:
        return len(self.counts)

    def get_line(self, line: int) -> str:
        """Return the text of a line, with its line ending."""
        start, stop = self._starts[[self._firsts[line], self._firsts[line] + self.counts[line]]]
        return self._text[start:stop].decode()

    def get_cells(self, line: int) -> list[str]:
        """Return the cells of a line, without padding and quotes."""
        edges = self._starts[self._firsts[line] : self._firsts[line] + self.counts[line] + 1].tolist()
        cells = (self._text[start : stop - 1] for start, stop in pairwise(edges))
        return [cell.decode().strip(PADDING).strip() for cell in cells]

    def get_line_number(self, line: int) -> int:
        """Return the 1-based line number that an editor shows."""
        return len(self._text[: self._starts[self._firsts[line]] + 1].splitlines())

    def get_column(self, position: int, lines: np.ndarray) -> pa.Array:
        """Return the unpadded, unquoted cells at `position` of `lines`, empty where a line is too short."""
        absent = self.counts[lines] <= position
        indices = pa.array(self._firsts[lines] + position, mask=absent if absent.any() else None)
        return pc.ascii_trim(self._cells.take(indices), PADDING).fill_null("")

    def replace_cells(self, span: range, new: Mapping[int, tuple[np.ndarray, pa.Array]]) -> pa.Buffer | bytes:
        """Return the lines in `span` with cells replaced. `new` maps a position to (lines, new cells)."""
        begin = self._starts[self._firsts[span.start]]
        end = self._starts[self._firsts[span.stop]] if span.stop < len(self) else len(self.content)
        if not any(len(lines) for lines, _ in new.values()):
            return self.content[begin:end]
        indices = np.concatenate([self._firsts[lines] + position for position, (lines, _) in new.items()])
        texts = pa.concat_arrays([cells for _, cells in new.values()])
        order = np.argsort(indices, kind="stable")
        old = self._cells.take(indices[order])
        from_first = pc.ascii_ltrim(old, PADDING)
        starts = self._starts[indices[order] + 1] - pc.binary_length(from_first).to_numpy()
        stops = starts + pc.binary_length(pc.ascii_rtrim(from_first, PADDING)).to_numpy()
        texts = texts.take(order)
        needs_quotes = pc.match_substring(texts, self.separator).to_numpy(zero_copy_only=False)
        if needs_quotes.any():
            needs_quotes = needs_quotes & (np.frombuffer(self.content, np.uint8)[starts - 1] != QUOTE)
            texts = pc.if_else(needs_quotes, pc.binary_join_element_wise('"', texts, '"', ""), texts)

        # Interleave the unchanged byte ranges with the new cells.
        edges = np.r_[begin, np.column_stack([starts, stops]).ravel(), end]
        pieces = _view_strings(pa.binary(), edges.astype(np.int32), self.content)
        selection = np.arange(len(pieces))
        selection[1::2] = len(pieces) + np.arange(len(texts))
        joined = pa.concat_arrays([pieces, texts.cast(pa.binary())]).take(selection)
        return joined.buffers()[2][: pc.sum(pc.binary_length(joined)).as_py()]


def _view_strings(kind: pa.DataType, offsets: np.ndarray, characters: np.ndarray | bytes) -> pa.Array:
    return pa.Array.from_buffers(kind, len(offsets) - 1, [None, *map(pa.py_buffer, (offsets, characters))])
