"""Parquet. The output keeps the schema, the metadata and the compression."""

import io
import json
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from denoise.series.io.options import ReadOptions
from denoise.series.io.sources import Source, check_size
from denoise.series.io.table import Changes, Column, Contents, Role, Table

VALUE_BYTES = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4}  # by physical type; 8 for the others


def read_parquet(source: Source, options: ReadOptions) -> Contents:
    file = pq.ParquetFile(content := pa.BufferReader(source.read()))
    _check_decoded_size(content, file.metadata, source.name)
    table = file.read()
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    columns = []
    for name, cells in zip(table.column_names, table.columns, strict=True):
        role: Role = "label" if name in index else "unknown"
        step = 10.0**-cells.type.scale if pa.types.is_decimal(cells.type) else 0.0
        columns.append(Column(name, _convert_cells(cells), role, step=step))
    compression = file.metadata.row_group(0).column(0).compression if table.num_rows else "NONE"

    def encode(changes: Changes, suffix: str) -> Iterator[bytes]:
        new, pandas_metadata = table, table.schema.pandas_metadata
        for column, values in changes.items():
            position = columns.index(column)
            field, cells = table.field(position), table.column(position)
            if pa.types.is_integer(field.type):
                field, cells = field.with_type(pa.float64()), cells.cast(pa.float64(), safe=False)
                for entry in (pandas_metadata or {}).get("columns", []):
                    if entry["field_name"] == field.name:  # or pandas would cast it back to integers
                        entry |= {"pandas_type": "float64", "numpy_type": "float64"}
            cleaned = pa.array(values, from_pandas=True).cast(field.type)
            new = new.set_column(position, field, pc.coalesce(cleaned, cells))
        if pandas_metadata:
            new = new.replace_schema_metadata(new.schema.metadata | {b"pandas": json.dumps(pandas_metadata)})
        pq.write_table(new, buffer := io.BytesIO(), compression=compression.replace("UNCOMPRESSED", "NONE"))
        yield buffer.getvalue()

    return Contents([Table(columns, table.num_rows)], encode)


def _check_decoded_size(content: pa.BufferReader, metadata: pq.FileMetaData, name: str) -> None:
    """Run-length and dictionary encoding make the footer's byte counts too small, so count the values."""
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = [group.column(index) for group in groups for index in range(group.num_columns)]
    widths = {  # fastparquet gives other types a `length` too, in bits
        each.path: (VALUE_BYTES | {"FIXED_LEN_BYTE_ARRAY": each.length}).get(each.physical_type, 8)
        for each in metadata.schema
    }
    size = sum(each.num_values * widths[each.path_in_schema] for each in chunks)
    check_size(name, max(size, sum(each.total_uncompressed_size for each in chunks)))
    paths = list({each.path_in_schema for each in chunks if each.physical_type == "BYTE_ARRAY"})
    columns = pq.ParquetFile(content, read_dictionary=paths).read(paths).columns
    check_size(name, size + sum(_count_text_bytes(cells) for column in columns for cells in column.chunks))


def _count_text_bytes(cells: pa.Array) -> int:
    if pa.types.is_dictionary(cells.type):
        return pc.sum(pc.binary_length(cells.dictionary).take(cells.indices), min_count=0).as_py()
    is_list = hasattr(cells, "values")  # also true of a map
    children = cells.flatten() if pa.types.is_struct(cells.type) else [cells.values] if is_list else []
    return sum(map(_count_text_bytes, children))


def _convert_cells(cells: pa.ChunkedArray) -> np.ndarray | pa.Array:
    if pa.types.is_date(cells.type) or pa.types.is_decimal(cells.type):
        return cells.cast(pa.timestamp("s") if pa.types.is_date(cells.type) else pa.float64()).to_numpy()
    is_number = pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type)
    if is_number or pa.types.is_timestamp(cells.type) or pa.types.is_duration(cells.type):
        return cells.to_numpy()
    try:
        return cells.cast(pa.large_string()).combine_chunks()
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:  # lists, structs and binary data
        return pa.nulls(len(cells), pa.string())
