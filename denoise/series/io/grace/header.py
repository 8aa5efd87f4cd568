"""Identification of GRACE and GRACE-FO files from their name, header and first row."""

import re
from dataclasses import dataclass

import numpy as np

from denoise.errors import DenoiseError
from denoise.series.io.base import NoRowsError

HEAD_BYTES = 1 << 18  # holds the header and the first row
END_OF_HEADER = re.compile(rb"(?<![^\r\n])(# End of YAML header|(# )?END OF HEADER)[ \t]*(\r\n?|\n|\Z)")
START_OF_HEADER = re.compile(rb"(\xef\xbb\xbf)?(header:\s+dimensions:|PRODUCER AGENCY)")
FILE_NAME = re.compile(r"([A-Z]{3}1[AB])_(\d{4}-\d\d-\d\d)_([A-Z])_")
EPOCH = np.datetime64("2000-01-01T12:00:00")
BINARY = re.compile(rb"FILE FORMAT 0=BINARY 1=ASCII *: *0")
BINARY_1B = re.compile(rb"FILE TYPE ipAC[CT]1BF")
RECORD_1B = np.dtype([("gps_time", ">i4"), ("GRACE_id", "S1"), ("values", ">f8", 9), ("qualflg", "u1")])
"""The 78 bytes of a binary ACC1B record: linear and angular accelerations and residuals, each x, y, z."""
ROW_1A = re.compile(rb"\s*\d+\s+\d+\s+[A-Z]\s+([A-D])\s+[01]{8}\s+[01]{32}\s")
ROW_1B = re.compile(rb"\s*\d+\s+([A-D])(\s+\S+){9}\s+[01]{8}(\s|\Z)")


@dataclass(frozen=True)
class Instrument:
    """A product, such as ACC1A, of one satellite, such as C."""

    product: str
    satellite: str

    @property
    def is_accelerometer(self) -> bool:
        return self.product.startswith("AC")

    def matches(self, product: str | None, satellite: str | None) -> bool:
        return self == Instrument((product or self.product).upper(), (satellite or self.satellite).upper())

    def __str__(self) -> str:
        return f"{self.product} of satellite {self.satellite}"


def is_grace(head: bytes) -> bool:
    may_end = b"END OF HEADER" in head or b"End of YAML header" in head  # far quicker than the pattern
    return bool(START_OF_HEADER.match(head) or (may_end and END_OF_HEADER.search(head, 0, HEAD_BYTES)))


def parse_instrument(name: str) -> Instrument | None:
    match = FILE_NAME.search(name)
    return Instrument(match[1], match[3]) if match else None


def parse_start_time(name: str) -> float:
    """Return the midnight of the date in a file name, in seconds since `EPOCH`."""
    match = FILE_NAME.search(name)
    return float((np.datetime64(match[2]) - EPOCH) / np.timedelta64(1, "s")) if match else 0.0


def is_binary(head: bytes, name: str) -> bool:
    """Return whether the header is followed by the binary records of the first GRACE mission."""
    start = find_data_start(head, name)
    # Some converters to text copy the header unchanged.
    is_text = ROW_1A.match(head, start) or ROW_1B.match(head, start)
    return BINARY.search(head, 0, start) is not None and not is_text


def has_rows(head: bytes, name: str) -> bool:
    start = find_data_start(head, name)
    return bool(head[start : start + HEAD_BYTES].strip())


def read_first_time(head: bytes, name: str) -> float:
    """Return the whole seconds since `EPOCH` of the first row of an identified file."""
    start = find_data_start(head, name)
    if is_binary(head, name):
        return float(np.frombuffer(head, RECORD_1B, 1, start)["gps_time"][0])
    return float(head[start:].split(maxsplit=1)[0])


def identify_instrument(head: bytes, name: str) -> Instrument:
    """Identify the instrument from the first row. Only the name or the header distinguishes ACT from ACC."""
    start = find_data_start(head, name)
    named = parse_instrument(name)
    if not has_rows(head, name):
        raise NoRowsError(name)
    if is_binary(head, name):
        return _identify_binary(head, start, name)
    for level, pattern in (("1A", ROW_1A), ("1B", ROW_1B)):
        if (row := pattern.match(head, start)) and (named is None or named.is_accelerometer):
            kind = named.product[:3] if named else "ACT" if b"Transformed" in head[:start] else "ACC"
            return Instrument(kind + level, row[1].decode())
    raise DenoiseError(
        f"{name}, line {len(head[:start].splitlines()) + 1}: this is not a row of accelerations. "
        "Give an ACC, ACT or ACH file of Level-1A or Level-1B."
    )


def _identify_binary(head: bytes, start: int, name: str) -> Instrument:
    named, satellite = parse_instrument(name), head[start + 4 : start + 5]
    is_1b = re.fullmatch("AC.1B", named.product) if named else BINARY_1B.search(head, 0, start)
    if not is_1b or len(head) < start + RECORD_1B.itemsize or satellite not in (b"A", b"B", b"C", b"D"):
        raise DenoiseError(
            f"{name} is a binary GRACE file, but holds no Level-1B accelerations. Give an ACC1B or ACT1B "
            "file, or convert Level-1A to text."
        )
    return Instrument(named.product if named else "ACC1B", satellite.decode())


def find_data_start(head: bytes, name: str) -> int:
    """Return the byte offset at which the header ends."""
    end = END_OF_HEADER.search(head, 0, HEAD_BYTES)
    if end is None:
        raise DenoiseError(
            f"{name}, line {len(head[:HEAD_BYTES].splitlines())}: found no line `# End of YAML header` or "
            "`END OF HEADER`. The file is truncated or edited: download it again."
        )
    return end.end()
