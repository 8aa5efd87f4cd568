"""MAT files of versions 4 to 7. From version 5, unchanged variables are copied byte for byte."""

import io
import struct
import warnings
import zlib
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from scipy.io import loadmat, savemat
from scipy.sparse import issparse

from denoise.errors import DenoiseError
from denoise.series.io.formats.variables import NoSeriesError, Variable, Variables
from denoise.series.io.options import ReadOptions
from denoise.series.io.sources import Source, check_size
from denoise.series.io.table import Changes, Contents

HEADER_BYTES = 128
HEADER_FORMAT = "<116sQ4s"  # text, the offset of the data of MATLAB objects, version and byte order
COMPRESSED = 15  # the type miCOMPRESSED


def read_mat4(source: Source, options: ReadOptions) -> Contents:
    arrays = loadmat(io.BytesIO(source.read()))
    found = [Variable(name, array) for name, array in arrays.items() if not issparse(array)]
    variables = Variables(found, source.name, options)

    def encode(changes: Changes, suffix: str) -> Iterator[bytes]:
        changed = {variable.path: array for variable, array in variables.build_arrays(changes).items()}
        savemat(buffer := io.BytesIO(), arrays | changed, format="4")
        yield buffer.getvalue()

    return Contents(variables.tables, encode)


def read_mat(source: Source, options: ReadOptions) -> Contents:
    content = source.read()
    if not (header := content[:HEADER_BYTES]).endswith(b"IM"):
        raise DenoiseError(f"{source.name} is big-endian or truncated. Load it in MATLAB and save it again.")
    offsets = [HEADER_BYTES]  # of the variables, each of which starts with a tag: its type and byte count
    while offsets[-1] + 8 <= len(content):
        offsets.append(offsets[-1] + 8 + struct.unpack_from("<II", content, offsets[-1])[1])
    elements = [content[start:stop] for start, stop in pairwise(offsets)]
    tags = (zlib.decompressobj().decompress(x[8:], 8) if x[0] == COMPRESSED else x for x in elements)
    check_size(source.name, sum(struct.unpack_from("<II", tag)[1] for tag in tags))
    roots, locations, opaque, size = {}, {}, [], 0
    for position, element in enumerate(elements):
        name, raw = _load_element(header + element, mat_dtype=False)
        values = [parent[index] for _, parent, index in _walk_value(name, raw, 0)]
        if not all(type(value) is np.ndarray or issparse(value) for value in values):
            opaque.append(name)  # SciPy cannot save objects and function handles
        elif name:
            # MATLAB stores whole doubles in the smallest integer type, so they can still grow eightfold.
            check_size(source.name, size := size + sum(8 * value.size for value in values))
            roots[position] = name, root = _load_element(header + element, mat_dtype=True)
            for value, (path, parent, index) in zip(values, _walk_value(name, root, 0), strict=True):
                parent[index] = value if np.iscomplexobj(value) else parent[index]
                if not issparse(value):
                    locations[Variable(path, parent[index])] = position, parent, index
    note = f"Variables that contain objects are not cleaned, unless saved with -v7.3: {', '.join(opaque)}."
    try:
        variables = Variables(list(locations), source.name, options)
    except NoSeriesError as error:
        raise DenoiseError(f"{error} {note * bool(opaque)}".strip()) from error
    variables.tables[0].notes += [note] * bool(opaque)

    def encode(changes: Changes, suffix: str) -> Iterator[bytes]:
        output, arrays = list(elements), variables.build_arrays(changes)
        for variable, array in arrays.items():
            _, parent, index = locations[variable]
            parent[index] = array
        for position in {locations[variable][0] for variable in arrays}:
            (name, root), compress = roots[position], elements[position][0] == COMPRESSED
            savemat(buffer := io.BytesIO(), {name: root[0]}, long_field_names=True, do_compression=compress)
            output[position] = buffer.getvalue()[HEADER_BYTES:]
        text, pointer, version = struct.unpack(HEADER_FORMAT, header)
        moved = dict(zip(offsets, accumulate(map(len, output), initial=HEADER_BYTES), strict=True))
        yield from (struct.pack(HEADER_FORMAT, text, moved.get(pointer, pointer), version), *output)

    return Contents(variables.tables, encode)


def _load_element(content: bytes, mat_dtype: bool) -> tuple[str, np.ndarray]:
    """Return the name of a file's only variable, and its value in a (1,) object array."""
    with warnings.catch_warnings(action="ignore"):  # mat_dtype restores classes, but drops imaginary parts
        name, value = loadmat(io.BytesIO(content), mat_dtype=mat_dtype).popitem()
    root = np.empty(1, object)
    root[0] = value
    return "" if name == "__function_workspace__" else name, root


def _walk_value(path: str, parent: np.ndarray, index: Any) -> Iterator[tuple[str, np.ndarray, Any]]:
    """Yield (path, parent, index) for each leaf in the cells and structs of `parent[index]`."""
    value = parent[index]
    if type(value) is np.ndarray and value.shape == (1, 1) and value[0, 0] is None:
        parent[index] = {}  # SciPy loads a struct without fields as None, but saves it from a dict
        return
    if type(value) is not np.ndarray or not value.dtype.hasobject:
        yield path, parent, index
        return
    for number, child_index in enumerate(np.ndindex(value.shape), 1):
        child = path if value.size == 1 else f"{path}/{number}"
        for member in value.dtype.names or ():
            yield from _walk_value(f"{child}/{member}", value[member], child_index)
        if not value.dtype.names:
            yield from _walk_value(child, value, child_index)
