import io
import struct
import subprocess
from compression import zstd
from pathlib import Path

import gwframe
import numpy as np
import pytest
from gwframe.types import Compression
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from denoise.mergers.io.catalogue import find_strain
from denoise.mergers.io.frame_vectors import Payload, compute_crc, decode_payload
from denoise.mergers.io.frames import read_frame_channels

GPS, RATE = 1_000_000_000, 1024
STRAIN = (1e-21 * np.random.default_rng(0).standard_normal(RATE)).astype("f4")
VERSION_9 = Path(__file__).parents[2] / "fixtures" / "framecpp3_version9.gwf"
"""Written by frameCPP 3.0.5. Each channel holds `INTEGERS`, divided by 64 if it is float32."""
INTEGERS = np.arange(RATE) ** 2 % 97 - 48


def read_channels(path):
    return {channel.name: channel.samples[0 : channel.size] for channel in read_frame_channels(path)}


def write_strain(path, compression):
    gwframe.write(path, {"H1:STRAIN": STRAIN}, GPS, RATE, compression=compression)
    return bytearray(path.read_bytes())


def remove_checksums(content):
    """Mark every structure of a little-endian file as having no checksum."""
    content[39], offset = 0, 40
    while offset < len(content):
        (length,) = struct.unpack_from("<Q", content, offset)
        content[offset + 8], content[offset + length - 4 : offset + length] = 0, bytes(4)
        offset += length
    return content


@pytest.mark.parametrize("compression", ["RAW", "GZIP", "DIFF_GZIP", "ZERO_SUPPRESS_OTHERWISE_GZIP"])
@given(
    values=arrays(
        st.sampled_from(["f4", "f8", "i2", "u2", "i4", "u4", "i8", "u8", "u1"]), st.integers(1, 300)
    ).filter(lambda values: not np.isnan(values).any()),
    channel_type=st.sampled_from(["proc", "adc", "sim"]),
)
def test_every_type_and_compression_reads_as_gwframe_wrote_it(
    tmp_path_factory, compression, values, channel_type
):
    path = tmp_path_factory.mktemp("frame") / "a.gwf"
    options = {"compression": Compression[compression], "channel_type": channel_type}
    gwframe.write(path, {"H1:X": values}, GPS, len(values), **options)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("denoise.mergers.io.frame_vectors.BLOCK_SIZE", 50)
        np.testing.assert_array_equal(read_channels(path)["H1:X"], values.astype(float))


def test_version_9_in_each_compression_and_with_invalid_samples():
    channels = read_channels(VERSION_9)
    np.testing.assert_array_equal(channels["H1:GZIP"], INTEGERS / 64)
    for name in ("DIFF_GZIP", "ZERO_SUPPRESS"):
        np.testing.assert_array_equal(channels[f"H1:{name}"], INTEGERS)
    is_invalid = np.isin(np.arange(RATE) // 128, [2, 7])
    strain = find_strain(f"{VERSION_9}#PARTLY_INVALID").read("H1", GPS, GPS + 1)
    np.testing.assert_array_equal(strain.samples, np.where(is_invalid, np.nan, INTEGERS / 64))


@pytest.mark.parametrize(("byte_order", "flag"), [("<", 0x8000), (">", 0)])
def test_zstd_in_both_byte_orders(byte_order, flag):
    dtype = np.dtype(f"{byte_order}i4")
    for code, words in [(8, INTEGERS), (16, np.diff(INTEGERS, prepend=0))]:
        content = zstd.compress(words.astype(dtype).tobytes())
        payload = Payload(0, len(content), len(words), dtype, code | flag, version=9)
        np.testing.assert_array_equal(
            np.concatenate([*decode_payload(io.BytesIO(content), payload)]), INTEGERS
        )


@pytest.mark.parametrize("compression", [Compression.RAW, Compression.ZERO_SUPPRESS_OTHERWISE_GZIP])
def test_a_checksum_is_optional_and_detects_one_changed_bit(tmp_path, compression):
    content = write_strain(tmp_path / "a.gwf", compression)
    (tmp_path / "b.gwf").write_bytes(remove_checksums(content.copy()))
    np.testing.assert_array_equal(find_strain(tmp_path / "b.gwf").read("H1", GPS, GPS + 1).samples, STRAIN)

    (channel,) = read_frame_channels(tmp_path / "a.gwf")
    content[content.index(b"H1:STRAIN", content.index(b"H1:STRAIN") + 1) + 1000] ^= 1
    (tmp_path / "c.gwf").write_bytes(content)
    strain = find_strain(tmp_path / "c.gwf").read("H1", GPS, GPS + 1)
    assert np.isnan(strain.samples).sum() == channel.size
    assert "does not match its checksum" in str(*strain.skipped)


@pytest.mark.parametrize("source", ["version 8", "version 9"])
def test_corruption_without_checksums_raises_no_exception(tmp_path, source):
    content = write_strain(tmp_path / "a.gwf", Compression.ZERO_SUPPRESS_OTHERWISE_GZIP)
    content = remove_checksums(content if source == "version 8" else bytearray(VERSION_9.read_bytes()))
    (tmp_path / "a.gwf").rename(tmp_path / "intact.gwf")
    rng, skipped_count = np.random.default_rng(0), 0
    suffix = "STRAIN" if source == "version 8" else "INVALID"
    vector = content.index(suffix.encode(), content.index(suffix.encode()) + 1)
    gwframe.write(tmp_path / "intact.gwf", {f"L1:{suffix}": STRAIN}, GPS, RATE)
    for number, offset in enumerate(range(vector, vector + 80)):
        corrupt, path = content.copy(), tmp_path / f"{number}.gwf"
        corrupt[offset] ^= rng.integers(1, 256)
        path.write_bytes(corrupt)
        index = find_strain(f"{path}#{suffix}", tmp_path / "intact.gwf")
        skipped_count += bool(index.skipped + index.read("H1", GPS, GPS + 1).skipped)
    assert skipped_count > 10


@pytest.mark.parametrize("byte_count", [0, 1, 255, 256, 70_000])
def test_the_crc_is_that_of_cksum(byte_count):
    content = np.random.default_rng(0).bytes(byte_count)
    expected = int(subprocess.check_output(["cksum"], input=content).split()[0])
    assert compute_crc(io.BytesIO(content), 0, byte_count) == expected
