"""NumPy arrays: in memory, as .npy, and as .npz."""

import io
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from denoise.errors import DenoiseError
from denoise.series.io.base import NoRowsError
from denoise.series.io.formats.text import encode_csv
from denoise.series.io.formats.variables import Variable, Variables
from denoise.series.io.options import ReadOptions
from denoise.series.io.sources import Source, check_size, replace_members
from denoise.series.io.table import Changes, Column, Contents, ObjectContents, Table, apply_changes


def read_array(data: ArrayLike, name: str, options: ReadOptions) -> ObjectContents:
    """Read an array of shape (samples,), or a 2-D array with time along its longer axis."""
    try:
        array = np.ma.asarray(data)
    except ValueError as error:
        raise DenoiseError(f"{name} is not a numeric array ({error}). Give rows of equal length.") from error
    if array.dtype.kind not in "fiu" or array.ndim not in (1, 2):
        raise DenoiseError(f"{name} holds {array.dtype} of shape {array.shape}. Give 1-D or 2-D real data.")
    if array.size == 0:
        raise NoRowsError(name)
    dtype = array.dtype if array.dtype.kind == "f" else np.float64
    original = array.astype(dtype, copy=False).filled(np.nan).view(np.ndarray)
    columns = [Column(f"column {index}", each) for index, each in enumerate(_split_columns(original), 1)]

    def rebuild(changes: Changes) -> np.ndarray:
        result = original.copy()
        for column in changes:
            _split_columns(result)[columns.index(column)] = apply_changes(column, changes)
        return result

    return ObjectContents([Table(columns, len(columns[0].values))], rebuild)


def read_npy(source: Source, options: ReadOptions) -> Contents:
    with source.open() as file:
        contents = read_array(np.load(file, allow_pickle=False), source.name, options)

    def encode(changes: Changes, suffix: str) -> Iterator[bytes]:
        array, names = contents.rebuild(changes), [column.name for column in contents.tables[0].columns]
        if suffix == ".npy":
            yield _encode_array(array)
        else:
            yield from encode_csv([pa.table(list(_split_columns(array).astype(np.float64)), names)], suffix)

    return Contents(contents.tables, encode)


def read_npz(source: Source, options: ReadOptions) -> Contents:
    """Read an archive of arrays. Unchanged members are copied, so pickles are kept without being loaded."""
    archive, found = np.load(io.BytesIO(source.read())), []
    check_size(source.name, sum(member.file_size for member in archive.zip.infolist()))
    for name in archive:
        with suppress(ValueError):  # NumPy refuses pickles
            found.append(Variable(name, np.asarray(archive[name])))
    variables = Variables(found, source.name, options)

    def encode(changes: Changes, suffix: str) -> Iterator[bytes]:
        arrays = variables.build_arrays(changes).items()
        yield replace_members(archive.zip, {f"{each.path}.npy": _encode_array(new) for each, new in arrays})

    return Contents(variables.tables, encode)


def _encode_array(array: np.ndarray) -> bytes:
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def _split_columns(array: np.ndarray) -> np.ndarray:
    return array if array.ndim == 2 and array.shape[0] < array.shape[1] else np.atleast_2d(array.T)
