"""The fixed and table layouts of `pandas.HDFStore`. `pandas.read_hdf` is avoided: it executes pickles."""

import pickletools
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from denoise.series.io.formats.variables import Variable, decode_text, decode_values
from denoise.series.io.table import Changes, Column, Role, Table, overwrite_values


class PandasStore:
    """A table for each DataFrame or Series among `variables`. The rest are `other_variables`."""

    def __init__(self, variables: Sequence[Variable]) -> None:
        groups: dict[str, dict[str, Variable]] = {}
        self.other_variables = []
        for variable in variables:
            path, _, name = variable.path.rpartition("/")
            owner_count = sum("pandas_type" in each for each in variable.inherited)
            if owner_count == 0:
                self.other_variables.append(variable)
            elif "/meta/" not in variable.path and variable.data.dtype != object:  # categories and pickles
                groups.setdefault(path, {})[name] = variable
        self._views: dict[Column, tuple[Variable, np.ndarray, np.ndarray, str]] = {}
        layouts = {path: list(self._read_group(path, group)) for path, group in groups.items()}
        self.tables = [Table(each, len(each[0].values), path) for path, each in layouts.items() if each]

    def build_arrays(self, changes: Changes) -> dict[Variable, np.ndarray]:
        """Apply `changes`, and return the new array of each affected dataset."""
        columns = list(filter(changes.__contains__, self._views))
        for column in columns:
            overwrite_values(self._views[column][2], changes[column])
        return {self._views[column][0]: self._views[column][1] for column in columns}

    def invalidate_indexes(self, file: Any, changes: Changes) -> None:
        """Mark the PyTables indexes of changed columns as stale, so that queries do not use them."""
        for column, (*_, index_path) in self._views.items():
            if column in changes and index_path in file:
                file[index_path].attrs.modify("DIRTY", 1)

    def _read_group(self, path: str, group: dict[str, Variable]) -> Iterator[Column]:
        for key, variable in group.items():
            if not re.fullmatch(r"table|(block\d+_)?values|(axis1|index)(_label\d+)?", key):
                continue
            array, attributes = variable.data[...], variable.attributes
            if "_label" in key:  # the codes of a MultiIndex level
                level = group[key.replace("_label", "_level")]
                array, attributes = level.data[...][array], level.attributes
            for member in array.dtype.names or [""]:
                block = (array[member] if member else array).reshape(len(array), -1 if len(array) else 0)
                is_index = member == "index" or key.startswith(("axis1", "index"))
                if items := group.get(key.replace("_values", "_items") if "_values" in key else ""):
                    names = list(map(decode_text, items.data[...].tolist()))
                else:
                    label = variable.inherited[0].get("name") if key == "values" else attributes.get("name")
                    label = attributes.get(f"{member}_kind", label)
                    label = variable.inherited[0].get("info") if member == "index" else label
                    names = _parse_pickled_names(label)
                    if member == "index":
                        names = [name for field, name in pairwise(names) if field == "index_name"]
                if len(names) != block.shape[1]:
                    names = [f"{member or key} {index + 1}" for index in range(block.shape[1])]
                keys = f"{member}_dtype", f"{member}_kind" if member == "index" else "kind", "value_type"
                dtype = next((decode_text(attributes[each]) for each in keys if each in attributes), "")
                time = re.match(r"(datetime|timedelta)64(\[\w+)?", dtype)
                is_label = is_index or dtype == "bool" or attributes.get(f"{member}_meta") == b"category"
                role: Role = "label" if is_label else "unknown"
                for name, view in zip(names, block.T, strict=True):
                    values = view.astype(f"{time[1]}64{time[2] or '[ns'}]" if time else view.dtype)
                    values, step = decode_values(values, variable), float(view.dtype.kind != "f")
                    column = Column(f"{path}/{name}", values, role, (name,), f"{path}/", step)
                    self._views[column] = variable, array, view, f"{path}/_i_table/{member or key}"
                    yield column


def _parse_pickled_names(value: object) -> list[str]:
    """Return a plain name, or the strings in a pickled list of names without executing the pickle."""
    if isinstance(value, bytes) and value.endswith(b"."):
        return [str(item) for code, item, _ in pickletools.genops(value) if code.name in ("UNICODE", "INT")]
    return [] if value is None else [decode_text(value)]
