"""Decoding the sample vectors (FrVect) of a GWF file, in every compression of versions 6 to 9."""

import struct
from collections.abc import Iterable, Iterator
from compression import zstd
from dataclasses import dataclass
from typing import IO

import numpy as np
from isal import igzip_lib, isal_zlib

from denoise.mergers.io.channels import BLOCK_SIZE, UnusableFileError

COMPRESSIONS_TO_VERSION_8 = {
    0: "raw",
    1: "gzip",
    3: "diff_gzip",
    **dict.fromkeys((5, 8, 10), "zero_suppress"),  # of words of 2, 4 and 8 bytes
}
COMPRESSIONS_VERSION_9 = {0: "raw", 1: "zero_suppress", 2: "gzip", 4: "diff_gzip", 8: "zstd", 16: "diff_zstd"}
REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


@dataclass(frozen=True)
class Payload:
    """The location and encoding of an array in a GWF file."""

    offset: int
    byte_count: int
    sample_count: int
    dtype: np.dtype
    """With the file's byte order."""
    compression_code: int
    version: int


def decode_payload(file: IO[bytes], payload: Payload) -> Iterator[np.ndarray]:
    """Yield the samples of `payload` in blocks. Raise `ValueError` or `EOFError` if they are corrupt."""
    little_endian_flag, names = (
        (0x8000, COMPRESSIONS_VERSION_9) if payload.version >= 9 else (0x100, COMPRESSIONS_TO_VERSION_8)
    )
    compression = names.get(payload.compression_code & ~little_endian_flag)
    if compression is None:
        raise UnusableFileError(
            f"uses the unknown frame compression {payload.compression_code}. Convert it to HDF5 with GWpy."
        )
    dtype = payload.dtype
    if compression != "raw":  # a compressed vector keeps the byte order of the machine that compressed it
        dtype = dtype.newbyteorder("<" if payload.compression_code & little_endian_flag else ">")
    word = np.dtype(f"{dtype.str[0]}u{dtype.itemsize}")
    chunks = _read_chunks(file, payload.offset, payload.byte_count)
    if compression == "zero_suppress":
        blocks = _expand_zero_suppressed(b"".join(chunks), word, payload.sample_count)
    else:
        blocks = _split_words(chunks if compression == "raw" else _decompress(chunks, compression), word)
    if compression.startswith(("diff", "zero")):
        blocks = _integrate_differences(blocks)
    sample_count = 0
    for block in blocks:
        sample_count += len(block)
        if sample_count > payload.sample_count:
            break
        yield block.astype(word.newbyteorder("="), copy=False).view(dtype.newbyteorder("="))
    if sample_count != payload.sample_count:
        raise ValueError(f"a vector does not have the {payload.sample_count:,} samples that it declares")


def compute_crc(file: IO[bytes], offset: int, byte_count: int) -> int:
    """Return the checksum of a range of `file`: the CRC of POSIX `cksum`, which frames use."""
    # That CRC is zlib's with the bits in reverse order, no initial inversion, and the length appended.
    crc = 0xFFFFFFFF
    for chunk in _read_chunks(file, offset, byte_count):
        crc = isal_zlib.crc32(chunk.translate(REVERSED_BITS), crc)
    length = byte_count.to_bytes((byte_count.bit_length() + 7) // 8, "little")
    return int(f"{isal_zlib.crc32(length.translate(REVERSED_BITS), crc):032b}"[::-1], 2)


def _read_chunks(file: IO[bytes], offset: int, byte_count: int) -> Iterator[bytes]:
    file.seek(offset)
    for position in range(0, byte_count, BLOCK_SIZE):
        if not (chunk := file.read(min(BLOCK_SIZE, byte_count - position))):
            raise EOFError("unexpected end of file")
        yield chunk


def _decompress(chunks: Iterable[bytes], compression: str) -> Iterator[bytes]:
    """Yield chunks of bounded size, since a run of NaN or zeros expands a thousandfold."""
    is_zstd = compression.endswith("zstd")
    stream = zstd.ZstdDecompressor() if is_zstd else igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_ZLIB)
    for chunk in chunks:
        if not stream.eof:
            yield stream.decompress(chunk, 8 * BLOCK_SIZE)
        while not (stream.needs_input or stream.eof):
            yield stream.decompress(b"", 8 * BLOCK_SIZE)
    if not stream.eof:
        raise EOFError("a compressed vector is incomplete")


def _split_words(chunks: Iterable[bytes], word: np.dtype) -> Iterator[np.ndarray]:
    remainder = b""
    for chunk in chunks:
        chunk = remainder + chunk
        words = np.frombuffer(chunk, word, len(chunk) // word.itemsize)
        remainder = chunk[words.nbytes :]
        yield words


def _integrate_differences(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Undo the differencing of unsigned words, which wraps around on overflow."""
    last = None
    for block in filter(len, blocks):
        sums = np.cumsum(block, dtype=block.dtype.newbyteorder("="))
        sums += 0 if last is None else last
        last = sums[-1]
        yield sums


def _expand_zero_suppressed(content: bytes, word: np.dtype, sample_count: int) -> Iterator[np.ndarray]:
    """Yield the differences that a zero-suppressed vector packs, as unsigned words.

    The stream starts at the least significant bit of each word. It holds a 16-bit group size, and then for
    each group its bit width less one, and its values offset by 2 ** (width - 1) - 1. A width of 1 stands
    for a group of zeros, which takes no bits.
    """
    if word.str[0] == ">":
        content = np.frombuffer(content, word).byteswap().tobytes()
    bit_count = 8 * len(content)
    content += bytes(16 - len(content) % 8)
    words, read_uint16 = np.frombuffer(content, "<u8"), struct.Struct("<H").unpack_from
    header_bits, header_mask = 2 + word.itemsize.bit_length(), 8 * word.itemsize - 1
    (group_size,), position = read_uint16(content), 16
    if group_size == 0:
        raise ValueError("a zero-suppressed vector has no group size")
    step = group_size * max(1, BLOCK_SIZE // group_size)
    for first in range(0, sample_count, step):
        count, headers = min(step, sample_count - first), []
        for _ in range(0, count, group_size):
            if position + header_bits > bit_count:
                raise EOFError("a zero-suppressed vector is incomplete")
            code = read_uint16(content, position >> 3)[0] >> (position & 7) & header_mask
            width = code + 1 if code else 0
            headers.append((position + header_bits, width))
            position += header_bits + width * group_size
        starts, widths = np.repeat(np.array(headers, np.uint64).T, group_size, axis=1)[:, :count]
        offsets = starts + widths * (np.arange(count, dtype=np.uint64) % group_size)
        if offsets[-1] + widths[-1] > bit_count:
            raise EOFError("a zero-suppressed vector is incomplete")
        indices, shifts = offsets >> 6, offsets & 63
        masks = ~(~np.uint64(0) << widths)  # NumPy defines a shift by 64 bits as 0
        values = (words[indices] >> shifts | words[indices + 1] << (64 - shifts)) & masks
        yield (values - (masks >> 1)).astype(word.newbyteorder("="))
