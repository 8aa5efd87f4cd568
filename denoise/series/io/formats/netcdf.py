"""NetCDF, classic or 4. The output is a copy in which the cleaned variables keep their packing."""

import math
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from denoise.runtime.extras import import_extra
from denoise.series.io.formats.variables import Variable, Variables
from denoise.series.io.options import ReadOptions
from denoise.series.io.sources import Source, check_size
from denoise.series.io.table import Changes, Contents


class _RawArray:
    """A lazy view of a variable's packed values, masked where netCDF4 considers them missing."""

    def __init__(self, variable: Any) -> None:
        self._variable, self.shape = variable, variable.shape
        self.is_chunked = isinstance(variable.chunking(), list)
        self.dtype = variable.dtype if isinstance(variable.datatype, np.dtype) else np.dtype(object)

    def __getitem__(self, key: Any) -> np.ndarray:
        raw = decoded = self._variable[key]  # netCDF4 applies _Unsigned, valid_range and the fill values
        if {"_Unsigned", "scale_factor", "add_offset"} & set(self._variable.ncattrs()):
            self._variable.set_auto_maskandscale(False)
            raw = self._variable[key]
            if getattr(self._variable, "_Unsigned", "") in ("true", "True"):
                raw = raw.view(raw.dtype.str.replace("i", "u"))
        return np.ma.array(raw, mask=np.ma.getmask(decoded))


def read_netcdf(source: Source, options: ReadOptions) -> Contents:
    netcdf = import_extra("netCDF4", "netcdf", "Reading NetCDF")
    content = source.read()
    with netcdf.Dataset("input", memory=content) as file:
        found = list(_walk_group(file, []))
        check_size(source.name, sum(math.prod(each.data.shape) * each.data.dtype.itemsize for each in found))
        variables = Variables(found, source.name, options, keep_types=True)

    def encode(changes: Changes, suffix: str) -> Iterator[bytes]:
        arrays = variables.build_arrays(changes)
        # netCDF4 cannot modify a file in memory, and HDF5 crashes on a full disk. So Python first reserves
        # the space that recompressed chunks can need. HDF5 truncates the unused part on closing.
        reserve = 2 * sum(array.nbytes for variable, array in arrays.items() if variable.data.is_chunked)
        with tempfile.TemporaryDirectory() as directory:
            (path := Path(directory, "output.nc")).write_bytes(content + bytes(reserve))
            with netcdf.Dataset(path, "r+") as file:
                file.set_auto_maskandscale(False)
                for variable, array in arrays.items():
                    file[variable.path][...] = array.astype(file[variable.path].dtype, copy=False)
            yield path.read_bytes()

    return Contents(variables.tables, encode)


def _walk_group(group: Any, inherited: list[dict]) -> Iterator[Variable]:
    inherited = [vars(group), *inherited]
    attributes = [vars(group), *map(vars, group.variables.values())]
    coordinates = " ".join(str(each.get(key, "")) for each in attributes for key in ("coordinates", "bounds"))
    for name, variable in group.variables.items():
        path, dimensions = f"{group.path}/{name}".lstrip("/"), variable.dimensions
        is_coordinate = name in (*coordinates.split(), *dimensions)
        yield Variable(path, _RawArray(variable), vars(variable), inherited, dimensions, is_coordinate)
    for child in group.groups.values():
        yield from _walk_group(child, inherited)
