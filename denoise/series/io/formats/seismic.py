"""Seismic data through ObsPy: traces and streams, and miniSEED, SAC, SLIST and TSPAIR files."""

import io
import tempfile
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from denoise.errors import DenoiseError
from denoise.runtime.extras import import_extra
from denoise.series.io.options import ReadOptions
from denoise.series.io.sources import Source, check_size
from denoise.series.io.table import Changes, Column, Contents, ObjectContents, Table, overwrite_values

WRITABLE_ENCODINGS = ("ASCII", "INT16", "INT32", "FLOAT32", "FLOAT64", "STEIM1", "STEIM2")  # of miniSEED
MSEED_FLAGS = slice(36, 39)  # bytes of a record: activity, I/O and clock, and data quality flags
MSEED_BLOCK_BYTES = 128  # record lengths are multiples of this
SAC_HEADER_BYTES = 632
SAC_STATISTICS = [1, 2, 56]  # header words DEPMIN, DEPMAX and DEPMEN


def _read_file(source: Source, options: ReadOptions, kind: str) -> Contents:
    """Read a file whose format ObsPy calls `kind`."""
    obspy, content = import_extra("obspy", "seismic", f"Reading {kind}"), source.read()
    records = _index_records(content) if kind == "MSEED" else {}
    check_size(source.name, sum(4 * record["npts"] for each in records.values() for record in each))
    # Version 7 of SAC has a footer, which fails ObsPy's size check.
    flags = {"round_sampling_interval": False, "fsize": False} if kind == "SAC" else {}
    tables, rebuild = _tabulate_stream(obspy.read(io.BytesIO(content), kind, **flags), source.name, True)

    def encode(changes: Changes, suffix: str) -> Iterator[bytes]:
        stream = rebuild(changes)
        if kind == "MSEED":
            queues = {key: deque(each) for key, each in records.items()}
            for trace in stream:
                yield from _encode_mseed(trace, queues[trace.id, trace.stats.mseed.dataquality])
        elif kind == "SAC":  # ObsPy's writer would round DELTA
            data = stream[0].data
            header = np.frombuffer(content[:SAC_HEADER_BYTES], "<f4" if content[304] else ">f4").copy()
            header[SAC_STATISTICS] = data.min(), data.max(), data.mean()
            yield from (header.tobytes(), data.astype(header.dtype).tobytes())
            yield content[SAC_HEADER_BYTES + data.nbytes :]
        else:
            with tempfile.TemporaryDirectory() as directory:  # ObsPy writes text formats only to a path
                stream.write(path := Path(directory, "output"), kind)
                yield path.read_bytes()

    return Contents(tables, encode)


read_mseed, read_sac = partial(_read_file, kind="MSEED"), partial(_read_file, kind="SAC")
read_slist, read_tspair = partial(_read_file, kind="SLIST"), partial(_read_file, kind="TSPAIR")


def _index_records(content: bytes) -> dict[tuple[str, str], list[dict[str, Any]]]:
    """Return the headers of the miniSEED data records in file order, by trace id and quality code."""
    from obspy.io.mseed.util import get_record_information

    records, offset = defaultdict(list), 0
    file = io.BytesIO(content[: len(content) - len(content) % MSEED_BLOCK_BYTES])
    while offset + MSEED_BLOCK_BYTES <= len(content):
        if content[offset : offset + 6].strip(b"0123456789 \0") or content[offset + 6] not in b"DRQM":
            offset += MSEED_BLOCK_BYTES  # padding
            continue
        record = get_record_information(file, offset) | {"flags": content[offset : offset + 48][MSEED_FLAGS]}
        trace_id = "{network}.{station}.{location}.{channel}".format_map(record).replace("\0", "")
        records[trace_id, chr(content[offset + 6])].append(record)
        offset += record["record_length"]
    return records


def _encode_mseed(trace: Any, records: deque[dict[str, Any]]) -> Iterator[bytes]:
    """Write each run of records with equal flags and timing quality separately: ObsPy clears the flags."""
    consumed, count = [], 0
    while count < len(trace):
        consumed.append(records.popleft())
        count += consumed[-1]["npts"]
    if trace.stats.mseed.get("encoding") not in WRITABLE_ENCODINGS:
        trace.stats.mseed.pop("encoding", None)  # ObsPy then selects one by the dtype
    elif trace.stats.mseed.encoding == "INT16":  # ObsPy reads these as int32
        trace.data = trace.data.astype(np.int16)
    start, runs = 0, groupby(consumed, lambda record: (record["flags"], record.get("timing_quality")))
    for (flags, timing_quality), run in ((key, list(run)) for key, run in runs):
        segment = type(trace)(header=trace.stats.copy())
        segment.data = trace.data[start : (start := start + sum(record["npts"] for record in run))]
        segment.stats.starttime = run[0]["starttime"]
        if timing_quality is not None:
            segment.stats.mseed.blkt1001 = {"timing_quality": min(timing_quality, 100)}
        if len(segment):
            segment.write(buffer := io.BytesIO(), "MSEED")
            output = np.array(bytearray(buffer.getvalue())).reshape(-1, trace.stats.mseed.record_length)
            output[:, MSEED_FLAGS] = list(flags)
            yield output.tobytes()


def read_stream(stream: Any, name: str, options: ReadOptions) -> ObjectContents:
    return ObjectContents(*_tabulate_stream(stream, name, keep_types=False))


def read_trace(trace: Any, name: str, options: ReadOptions) -> ObjectContents:
    contents = read_stream(import_extra("obspy", "seismic", "A trace").Stream([trace]), name, options)
    return ObjectContents(contents.tables, lambda changes: contents.rebuild(changes)[0])


def _tabulate_stream(
    stream: Any, name: str, keep_types: bool
) -> tuple[list[Table], Callable[[Changes], Any]]:
    """Concatenate each channel's traces into a column, and group columns with equal times into a table."""
    channels: dict[tuple[str, float, int], list[int]] = {}
    for index, trace in sorted(enumerate(stream), key=lambda each: each[1].stats.starttime):
        if trace.data.dtype.kind in "fiu" and trace.stats.sampling_rate > 0 and len(trace):
            # Overlapping traces with one id, such as unnamed ones, are different channels.
            copy = 0
            while (key := (trace.id, trace.stats.sampling_rate, copy)) in channels and (
                stream[channels[key][-1]].stats.endtime >= trace.stats.starttime
            ):
                copy += 1
            channels.setdefault(key, []).append(index)
    if not channels:
        raise DenoiseError(f"{name} holds no trace with samples. Check that the export is complete.")

    tables: dict[tuple[Any, ...], Table] = {}
    trace_indices = {}
    for (trace_id, rate, _), indices in sorted(channels.items(), key=lambda each: each[1][0]):
        traces = [stream[index] for index in indices]
        values: Any = np.ma.concatenate([trace.data for trace in traces])
        step = float(keep_types and values.dtype.kind != "f")
        values = values.astype(np.float64).filled(np.nan) if np.ma.is_masked(values) else values.data
        aliases = (traces[0].stats.channel,)
        column = Column(trace_id.strip(".") or "trace", values, "sampled", aliases, step=step)
        trace_indices[column] = indices
        spans = tuple((trace.stats.starttime.ns, len(trace)) for trace in traces)
        if (rate, spans) not in tables:
            pieces = [(start - spans[0][0]) * 1e-9 + np.arange(length) / rate for start, length in spans]
            times = np.concatenate(pieces) if len(spans) > 1 else None
            tables[rate, spans] = Table([], len(values), column.name, times, rate)
        tables[rate, spans].columns.append(column)

    def rebuild(changes: Changes) -> Any:
        result = stream.copy()
        for column, values in changes.items():
            traces = [result[index] for index in trace_indices[column]]
            for trace, new in zip(traces, np.split(values, np.cumsum(list(map(len, traces)))), strict=False):
                if not keep_types and trace.data.dtype.kind != "f":
                    trace.data = trace.data.astype(np.float64)
                    trace.stats.get("mseed", {}).pop("encoding", None)
                overwrite_values(np.ma.getdata(trace.data), new)
        return result

    return list(tables.values()), rebuild
