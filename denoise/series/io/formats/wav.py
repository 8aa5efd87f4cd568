"""WAV, through libsndfile. The output is a copy with new samples, so it keeps its encoding and tags."""

import io
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import soundfile

from denoise.errors import DenoiseError
from denoise.series.io.options import ReadOptions
from denoise.series.io.sources import Source, check_size
from denoise.series.io.table import Changes, Column, Contents, Table, overwrite_values

PCM_BITS = {"PCM_U8": 8, "PCM_16": 16, "PCM_24": 24, "PCM_32": 32}
FLOAT_TYPES = {"FLOAT": "float32", "DOUBLE": "float64"}
COMPANDED = ("ULAW", "ALAW")  # these and the block codecs, such as ADPCM, decode to 16 bits


@dataclass(frozen=True, eq=False)
class _CompandedColumn(Column):
    subtype: str = ""

    def quantize(self, new: np.ndarray) -> np.ndarray:
        counts = np.nan_to_num(super().quantize(new)).astype(np.int16)
        soundfile.write(buffer := io.BytesIO(), counts, 8000, self.subtype, format="WAV")
        buffer.seek(0)
        return np.where(np.isnan(new), np.nan, soundfile.read(buffer, dtype="int16")[0])


def read_wav(source: Source, options: ReadOptions) -> Contents:
    """Read float samples as stored, and others as integer counts (8-bit ones unsigned)."""
    content = source.read()
    start, readable = _find_samples(content), content
    if not any(content[start - 4 : start]) and int.from_bytes(content[4:8], "little") <= start - 8:
        readable = content[: start - 4] + b"\xff" * 4 + content[start:]  # a streaming writer left no sizes
    if re.search(rb"fmt .{4}\x01\0.{12}[\x21-\x40]\0", content[:start], re.DOTALL):  # PCM with 33 to 64 bits
        raise DenoiseError(f"{source.name} has integers of over 32 bits. Save it as int32 or float.")
    with soundfile.SoundFile(io.BytesIO(readable)) as file:
        subtype, rate = file.subtype, file.samplerate
        bits, is_float = PCM_BITS.get(subtype, 16), subtype in FLOAT_TYPES
        check_size(source.name, file.frames * file.channels * bits // 8)
        samples = file.read(file.frames, FLOAT_TYPES.get(subtype, "int32"), always_2d=True)
    offset = 128 * (subtype == "PCM_U8")
    samples = samples if is_float else (samples >> 32 - bits) + offset
    column_type = partial(_CompandedColumn, subtype=subtype) if subtype in COMPANDED else Column
    channels, step = enumerate(samples.T, 1), float(not is_float)
    columns = [column_type(f"channel {number}", values, "sampled", step=step) for number, values in channels]
    keeps_encoding = subtype in (*PCM_BITS, *FLOAT_TYPES, *COMPANDED)

    def encode(changes: Changes, suffix: str) -> Iterator[bytes]:
        new, buffer = samples.copy(), io.BytesIO()
        for column, values in changes.items():
            overwrite_values(new[:, columns.index(column)], values)
        new = new if is_float else (new - offset) << 32 - bits
        if keeps_encoding:
            byte_order = "BIG" if content.startswith(b"RIFX") else "LITTLE"
            soundfile.write(buffer, new, rate, subtype, byte_order, "RAW")
            yield from (content[:start], buffer.getvalue(), content[start + len(buffer.getvalue()) :])
        else:
            soundfile.write(buffer, new, rate, "PCM_16", format="WAV")
            yield buffer.getvalue()

    notes = [] if keeps_encoding else [f"The output is 16-bit PCM, because {subtype} would add noise."]
    full_scale = 1.0 if is_float else 2.0 ** (bits - 1)
    return Contents([Table(columns, len(samples), rate=rate, notes=notes, full_scale=full_scale)], encode)


def _find_samples(content: bytes) -> int:
    """Return the offset of the body of the data chunk."""
    position = 12
    while position < len(content) and not content.startswith(b"data", position):
        (size,) = struct.unpack_from(">I" if content.startswith(b"RIFX") else "<I", content, position + 4)
        position += 8 + size + size % 2
    return position + 8
