"""HDF5, including MAT 7.3 and pandas stores. The output is a copy with the cleaned datasets overwritten."""

import io
import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import Any

import h5py
import numpy as np

from denoise.errors import DenoiseError
from denoise.series.io.formats.pandas_hdf5 import PandasStore
from denoise.series.io.formats.registry import make_strain_error
from denoise.series.io.formats.variables import NoSeriesError, Variable, Variables, decode_text
from denoise.series.io.options import ReadOptions
from denoise.series.io.sources import Source, check_size
from denoise.series.io.table import Changes, Contents

STRAIN_PATH = re.compile(r"strain/Strain|[HLV]1/\d{9,10}|[HLV]1:.*(?i:strain).*")  # GWOSC, MLGWSC-1, GWpy


class _Dataset(h5py.Dataset):
    """Transfers records and unsigned integers unconverted: h5py cannot convert PyTables' booleans."""

    def _transfer(self, function: Any, array: np.ndarray) -> bool:
        is_raw = self.dtype.kind in "uV" and not self.dtype.hasobject
        if is_raw := is_raw and self.dtype.itemsize == self.id.get_type().get_size():
            function(h5py.h5s.ALL, h5py.h5s.ALL, array, self.id.get_type())
        return is_raw

    def __getitem__(self, key: Any) -> np.ndarray:
        array = np.empty(self.shape, self.dtype)
        return array[key] if self._transfer(self.id.read, array) else super().__getitem__(key)

    def write(self, array: np.ndarray) -> None:
        if not self._transfer(self.id.write, np.ascontiguousarray(array, self.dtype)):
            self[...] = array


def read_hdf5(source: Source, options: ReadOptions) -> Contents:
    with source.open(any_size=True) as stream, h5py.File(stream) as file:
        found = list(_walk_node(file, "", [], set()))
        if any(STRAIN_PATH.fullmatch(each.path) for each in found):
            raise make_strain_error(source.name)
        check_size(source.name, sum(variable.data.nbytes for variable in found))
        try:
            store = PandasStore(found)
            readers: list[Variables | PandasStore] = [store]
            readers.append(Variables(store.other_variables, source.name, options, keep_types=True))
        except NoSeriesError:
            if not store.tables:
                raise
        except OSError:
            _check_filters(found, source.name)
            raise
        names = {each: each.data.name for each in found if not (each.data.is_virtual or each.data.external)}
    buffer = io.BytesIO(source.read())

    def encode(changes: Changes, suffix: str) -> Iterator[bytes]:
        with h5py.File(buffer, "r+") as file:  # in memory, because HDF5 crashes on a full disk
            for reader in readers:
                for variable, array in reader.build_arrays(changes).items():
                    if variable not in names:
                        raise DenoiseError(f"{source.name}: {variable.path} is in other files. Clean those.")
                    _Dataset(file[names[variable]].id).write(array)
            store.invalidate_indexes(file, changes)
        yield buffer.getvalue()

    return Contents([table for reader in readers for table in reader.tables], encode)


def _walk_node(node: Any, path: str, inherited: list[dict], seen: set) -> Iterator[Variable]:
    """Yield each dataset under `node` once. MATLAB's cells and struct arrays get the paths of version 7."""
    if node in seen or not isinstance(node, h5py.Group | h5py.Dataset):
        return
    seen.add(node)
    plain = (h5py.h5t.INTEGER, h5py.h5t.FLOAT, h5py.h5t.STRING)
    keys = (key for key in node.attrs if node.attrs.get_id(key).get_type().get_class() in plain)
    attributes = {key: node.attrs[key] for key in keys}
    matlab_class = attributes.get("MATLAB_class")
    if {"MATLAB_sparse", "MATLAB_object_decode", "MATLAB_empty"} & set(attributes):
        return
    if isinstance(node, h5py.Group):
        for key, name in ((key, decode_text(key)) for key in node.id):  # a key may not be UTF-8
            # Skip the internals of MATLAB (#refs#) and PyTables (_i_table).
            if node.id.links.get_info(key).type == h5py.h5l.TYPE_HARD and not name.startswith(("#", "_i_")):
                yield from _walk_node(node[key], posixpath.join(path, name), [attributes, *inherited], seen)
    elif node.shape and h5py.check_ref_dtype(node.dtype) is h5py.Reference and "#refs#" in node.file:
        parent, _, member = path.rpartition("/")
        for number, reference in enumerate(node[...].flat, 1):
            child = f"{path}/{number}" if matlab_class else f"{parent}/{number}/{member}"
            yield from _walk_node(node.file[reference], child, inherited, seen)
    elif node.shape is not None and not (matlab_class and node.dtype.names):  # not MATLAB's complex type
        is_label = node.is_scale or matlab_class in (b"char", b"logical") or h5py.check_enum_dtype(node.dtype)
        yield Variable(path, _Dataset(node.id), attributes, inherited, is_coordinate=bool(is_label))


def _check_filters(variables: Sequence[Variable], name: str) -> None:
    for variable in variables:
        properties = variable.data.id.get_create_plist()
        for code, _, _, label in map(properties.get_filter, range(properties.get_nfilters())):
            if not h5py.h5z.filter_avail(code):
                raise DenoiseError(
                    f"{name}: {variable.path} uses {label.decode() or code} compression, which h5py lacks. "
                    "Save it with gzip (complib='zlib' in pandas), or set HDF5_PLUGIN_PATH to its plugin."
                )
