"""Reading the channels of a GWF file (the frame format, LIGO-T970130), versions 6 to 9.

The file is parsed here because LALFrame and gwframe do not read version 9, and
hold a whole frame in memory. The tests compare this reader with gwframe.
"""

import re
import struct
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from denoise.mergers.io.channels import Channel, DecodedSamples, UnusableFileError, open_bytes
from denoise.mergers.io.frame_vectors import Payload, compute_crc, decode_payload

MAGIC = b"IGWD"
FILE_HEADER_BYTES, STRUCTURE_HEADER_BYTES, CHECKSUM_BYTES = 40, 14, 4
VERSIONS = range(6, 10)
DICTIONARY_CLASS = 1
"""The structures of this class (FrSH) assign the numbers of the other classes."""
VECTOR_TYPES = {1: "i2", 2: "f8", 3: "f4", 4: "i4", 5: "i8", 9: "u2", 10: "u4", 11: "u8", 12: "u1"}
"""NumPy's names of the real types of FrVect."""
FIELDS_BEFORE_TIME_OFFSET = {"FrProcData": "sHH", "FrAdcData": "sIIIffsd", "FrSimData": "sd"}
"""For each class of channel, the fields between its name and its offset from the frame's start."""
BIT_NAME = re.compile(r"(\d+):(\w+)")
"""GWOSC names a mask's bits in its unit: `0:DATA 1:CBC_CAT1`."""


@dataclass(frozen=True)
class _Vector:
    """The samples of one channel in one frame."""

    start: float
    spacing: float
    unit: str
    samples: Payload
    invalid_flags: Payload | None
    """Version 9's `dataValid`: one byte per equal part of the samples, which is 0 if they are valid."""
    checksum_range: tuple[int, int] | None = None
    """The offset and length of the bytes that the CRC after them covers, if the writer computed one."""


class _FieldReader:
    """Reads the fields of structures in the file's byte order."""

    def __init__(self, file: IO[bytes], byte_order: str) -> None:
        self.file, self.byte_order = file, byte_order

    def read(self, codes: str) -> list[Any]:
        """Return one value per code of the `struct` module. The code `s` is a string after its length."""
        return [self._read_string() if code == "s" else self._read_number(code) for code in codes]

    def skip(self, byte_count: int) -> int:
        """Skip `byte_count` bytes, and return their offset in the file."""
        offset = self.file.tell()
        self.file.seek(offset + byte_count)
        return offset

    def _read_string(self) -> str:
        return self._read_bytes(self._read_number("H")).rstrip(b"\0").decode(errors="backslashreplace")

    def _read_number(self, code: str) -> Any:
        layout = struct.Struct(self.byte_order + code)
        return layout.unpack(self._read_bytes(layout.size))[0]

    def _read_bytes(self, count: int) -> bytes:
        if len(content := self.file.read(count)) < count:
            raise EOFError("unexpected end of file")
        return content


def read_frame_channels(path: Path) -> list[Channel]:
    """Return each contiguous segment of each channel in a GWF file, without decoding the samples."""
    with open_bytes(path) as file:
        header = file.read(FILE_HEADER_BYTES)
        if len(header) < FILE_HEADER_BYTES:
            raise EOFError("unexpected end of file")
        version, byte_order = header[5], "<" if header[12:14] == b"\x34\x12" else ">"
        if version not in VERSIONS:
            raise UnusableFileError(
                f"is in version {version} of the frame format. Convert it to HDF5 with GWpy."
            )
        vectors_by_name = _index_vectors(_FieldReader(file, byte_order), version)
    channels: list[Channel] = []
    for name, vectors in vectors_by_name.items():
        samples, first = DecodedSamples(path, name, partial(_decode_vectors, byte_order, vectors)), 0
        for vector in vectors:
            size, dtype = vector.samples.sample_count, vector.samples.dtype
            if first and _is_continuation(vector, channels[-1]):
                channels[-1] = replace(channels[-1], size=channels[-1].size + size)
            else:
                channel = Channel(name, vector.start, vector.spacing, samples, size, dtype, first)
                bits = {bit_name: int(bit) for bit, bit_name in BIT_NAME.findall(vector.unit)}
                channels.append(replace(channel, bits=bits))
            first += size
    return channels


def _is_continuation(vector: _Vector, channel: Any) -> bool:
    end = channel.start + channel.size * channel.spacing
    return vector.spacing == channel.spacing and abs(vector.start - end) < vector.spacing / 10


def _index_vectors(fields: _FieldReader, version: int) -> dict[str, list[_Vector]]:
    """Return the vectors by channel name. A channel's samples are the first vector after its structure."""
    vectors_by_name = defaultdict(list)
    class_names: dict[int, str] = {}
    offset, frame_start, channel, start = FILE_HEADER_BYTES, 0.0, None, 0.0
    while True:
        fields.file.seek(offset)
        length, *checksum_type, class_number, _ = fields.read("QBBI" if version >= 8 else "QHI")
        if length < STRUCTURE_HEADER_BYTES:
            raise ValueError(f"a structure has a length of {length} bytes")
        class_name = class_names.get(class_number)
        if class_number == DICTIONARY_CLASS:
            name, number = fields.read("sH")
            class_names[number] = name
        elif class_name == "FrameH":
            *_, seconds, nanoseconds = fields.read("siIIII")
            frame_start = seconds + nanoseconds / 1e9
        elif class_name in FIELDS_BEFORE_TIME_OFFSET:
            channel, *_, time_offset = fields.read(f"s{FIELDS_BEFORE_TIME_OFFSET[class_name]}d")
            start = frame_start + time_offset
        elif class_name == "FrVect" and channel is not None:
            if vector := _read_vector(fields, version, start):
                checksum_range = (offset, length - CHECKSUM_BYTES) if any(checksum_type) else None
                vectors_by_name[channel].append(replace(vector, checksum_range=checksum_range))
            channel = None
        elif class_name == "FrEndOfFile":
            return vectors_by_name
        offset += length


def _read_vector(fields: _FieldReader, version: int, channel_start: float) -> _Vector | None:
    """Parse the fields of a FrVect. Return None unless it is a one-dimensional array of real numbers."""
    _, compression, type_code, sample_count, byte_count = fields.read("sHHQQ")
    offset = fields.skip(byte_count)
    if fields.read("I") != [1] or type_code not in VECTOR_TYPES:
        return None
    dtype = np.dtype(fields.byte_order + VECTOR_TYPES[type_code])
    samples, flags = Payload(offset, byte_count, sample_count, dtype, compression, version), None
    _, spacing, time_offset, _, unit = fields.read("Qddss")
    if version >= 9:
        flag_count, compression, byte_count = fields.read("QHQ")
        if flag_count:
            flags = Payload(
                fields.skip(byte_count), byte_count, flag_count, np.dtype("u1"), compression, version
            )
    return _Vector(channel_start + time_offset, spacing, unit, samples, flags)


def _decode_vectors(byte_order: str, vectors: Sequence[_Vector], path: Path) -> Iterator[np.ndarray]:
    """Yield the samples of `vectors` in blocks, with NaN where the file flags them as invalid."""
    with open_bytes(path) as file:
        for vector in vectors:
            if vector.checksum_range:
                crc = compute_crc(file, *vector.checksum_range)
                if _FieldReader(file, byte_order).read("I") != [crc]:
                    raise ValueError("a vector does not match its checksum")
            if vector.invalid_flags is None:
                yield from decode_payload(file, vector.samples)
                continue
            flags, first = np.concatenate(list(decode_payload(file, vector.invalid_flags))), 0
            for block in decode_payload(file, vector.samples):
                indices = np.arange(first, first + len(block)) * len(flags) // vector.samples.sample_count
                yield np.where(flags[indices], np.nan, block)
                first += len(block)
