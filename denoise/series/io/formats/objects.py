"""Series in pandas, xarray, GWpy and PyCBC objects. Each is rebuilt as a copy of the same type."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from denoise.errors import DenoiseError
from denoise.series.io.formats.variables import Variable, Variables
from denoise.series.io.options import ReadOptions
from denoise.series.io.table import Changes, Column, ObjectContents, Table, apply_changes, get_float_type


def read_frame(frame: pd.DataFrame, name: str, options: ReadOptions) -> ObjectContents:
    columns = [
        Column(" ".join(map(str, label)) if isinstance(label, tuple) else str(label), _convert_series(cells))
        for label, cells in frame.items()
    ]
    levels = [] if isinstance(frame.index, pd.RangeIndex) else range(frame.index.nlevels)
    indexes = [frame.index.get_level_values(level).to_series() for level in levels]
    labels = [Column(str(each.name or "the index"), _convert_series(each), "label") for each in indexes]

    def rebuild(changes: Changes) -> pd.DataFrame:
        result = frame.copy()
        for column in changes:
            position = columns.index(column)
            stored = frame.dtypes.iloc[position]
            widened = np.float64 if isinstance(stored, np.dtype) else "Float64"
            dtype = stored if stored.kind == "f" else widened
            result.isetitem(position, pd.Series(apply_changes(column, changes)).astype(dtype).array)
        return result

    return ObjectContents([Table(columns + labels, len(frame))], rebuild)


def read_series(series: pd.Series, name: str, options: ReadOptions) -> ObjectContents:
    label = "the series" if series.name is None else str(series.name)
    frame = read_frame(series.to_frame(label), name, options)
    return replace(frame, rebuild=lambda changes: frame.rebuild(changes).iloc[:, 0].rename(series.name))


def _convert_series(cells: pd.Series) -> np.ndarray | pa.Array:
    cells = cells.infer_objects()
    if isinstance(cells.dtype, pd.PeriodDtype):
        cells = cells.dt.to_timestamp()
    if cells.dtype.kind in "fiu":
        return cells.to_numpy(np.float32 if cells.dtype == np.float32 else np.float64, na_value=np.nan)
    if cells.dtype.kind in "mM":
        return cells.to_numpy("datetime64[ns]" if cells.dtype.kind == "M" else "timedelta64[ns]")
    return pa.chunked_array(pa.array(cells.astype("string"), pa.large_string())).combine_chunks()


def read_dataset(dataset: Any, name: str, options: ReadOptions) -> ObjectContents:
    found = {}
    for key, each in dataset.variables.items():
        dimensions, is_coordinate = tuple(map(str, each.dims)), key in dataset.coords
        found[Variable(str(key), each.values, each.attrs, [dataset.attrs], dimensions, is_coordinate)] = key
    variables = Variables(list(found), name, options)

    def rebuild(changes: Changes) -> Any:
        result = dataset.copy(deep=True)
        for variable, array in variables.build_arrays(changes).items():
            new = dataset[found[variable]].copy(data=array)
            if variable.data.dtype.kind != "f":
                new.encoding.pop("dtype", None)
            result[found[variable]] = new
        return result

    return ObjectContents(variables.tables, rebuild)


def read_data_array(array: Any, name: str, options: ReadOptions) -> ObjectContents:
    key = "the array" if array.name is None or array.name in array.coords else array.name
    contents = read_dataset(array.to_dataset(name=key), name, options)
    return replace(contents, rebuild=lambda changes: array.copy(data=contents.rebuild(changes)[key].values))


def read_gwpy(series: Any, name: str, options: ReadOptions) -> ObjectContents:
    column = Column(series.name or "the series", _check_real(series.value, name), "sampled")
    table = Table([column], len(series))
    try:
        table = replace(table, rate=series.sample_rate.to_value("Hz"))
    except ValueError:  # irregular times
        table = replace(table, times=series.times.to_value("s"))

    def rebuild(changes: Changes) -> Any:
        result = series.astype(get_float_type(series.dtype))
        result.value[...] = apply_changes(column, changes)
        return result

    return ObjectContents([table], rebuild)


def read_pycbc(series: Any, name: str, options: ReadOptions) -> ObjectContents:
    column = Column("the series", _check_real(series.numpy(), name), "sampled")

    def rebuild(changes: Changes) -> Any:
        values = apply_changes(column, changes).astype(get_float_type(series.dtype))
        return type(series)(values, delta_t=series.delta_t, epoch=series.start_time)

    return ObjectContents([Table([column], len(series), rate=1 / series.delta_t)], rebuild)


def _check_real(values: np.ndarray, name: str) -> np.ndarray:
    if values.dtype.kind not in "fiu":
        raise DenoiseError(f"{name} holds {values.dtype}. Give real numbers.")
    return values
