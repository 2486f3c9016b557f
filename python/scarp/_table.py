"""One view of the frames of pandas, Polars and PyArrow, of arrays, and of lists of dicts."""

import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from scarp._native import field_name
from scarp._values import widened


class Table:
    """A table's columns as lists of Python values. None of the libraries is imported for this."""

    rows: int
    names: list[str]
    # Whether the columns have names of their own, and not only positions.
    is_named: bool
    # Whether the rows are dicts, in which any key may be absent.
    is_ragged = False
    # Whether it is an array, whose columns have only their positions.
    is_array = False
    # The columns whose type says that they are categories, even if they hold numbers.
    categorical: list[str]

    def __init__(self, data: Any) -> None:
        self._read: Callable[[int], list[Any]]
        self.categorical = []
        keys: Sequence[Any]
        if is_instance(data, "pandas", "DataFrame"):
            keys, self.rows = list(data.columns), len(data)
            self._read = lambda index: values_of(data.iloc[:, index])
            self.categorical = [field_name(key) for key, dtype in data.dtypes.items() if _is_categorical(dtype)]
        elif is_instance(data, "polars", "DataFrame"):
            keys, self.rows = data.columns, len(data)
            self._read = lambda index: values_of(data.to_series(index))
        elif is_instance(data, "pyarrow", "Table"):
            keys, self.rows = data.column_names, len(data)
            self._read = lambda index: values_of(data.column(index))
            self.categorical = [field.name for field in data.schema if _is_categorical(field.type)]
        elif isinstance(data, Sequence) and data and all(isinstance(row, Mapping) for row in data):
            keys, self.rows = list({key: None for row in data for key in row}), len(data)
            self._read = lambda index: [row.get(keys[index]) for row in data]
            self.is_ragged = True
        else:
            array = _matrix(data)
            keys, self.rows = range(array.shape[1]), len(array)
            self._read = lambda index: values_of(array[:, index])
            self.is_array = True
        self.is_named = self.is_ragged or any(isinstance(key, str) for key in keys)
        self._name([field_name(key) for key in keys])

    def rename(self, names: list[str]) -> None:
        self.categorical = [new for old, new in zip(self.names, names, strict=True) if old in self.categorical]
        self._name(names)

    def _name(self, names: list[str]) -> None:
        self.names = names
        self._indices = {name: index for index, name in enumerate(names)}
        self._counts = Counter(names)

    def column(self, name: str) -> list[Any] | None:
        """The column's values, or None if there is no such column."""
        if self._counts[name] > 1:
            raise ValueError(f"two columns are named {name!r}: rename or drop one")
        return self._read(self._indices[name]) if name in self._indices else None

    def lacking(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if name not in self._indices]


def is_instance(value: object, module: str, name: str) -> bool:
    """A library that nobody has imported cannot have made the value."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def values_of(column: Any) -> list[Any]:
    """The values of a series or an array of one dimension."""
    dtype = column.dtype if hasattr(column, "dtype") else column.type
    if str(dtype).lower().removesuffix("[pyarrow]") in ("float32", "float16", "float", "halffloat"):
        if is_instance(column, "pandas", "Series"):
            return widened(column.to_numpy(dtype=np.float32, na_value=np.nan))
        return widened(np.ma.filled(column, np.nan) if np.ma.isMaskedArray(column) else np.asarray(column))
    if isinstance(column, np.ndarray):
        # `tolist` would make plain integers of times in nanoseconds.
        return list(column) if dtype.kind in "mM" else list(column.tolist())
    return list(column.to_pylist() if hasattr(column, "to_pylist") else column.to_list())


def _is_categorical(dtype: object) -> bool:
    return str(dtype) == "category" or str(dtype).startswith("dictionary<")


def _matrix(data: Any) -> np.ndarray[Any, Any]:
    if is_instance(data, "polars", "LazyFrame"):
        raise TypeError("a LazyFrame has no values yet: call collect() on it")
    if is_instance(data, "scipy.sparse", "spmatrix") or is_instance(data, "scipy.sparse", "sparray"):
        raise TypeError("sparse data is not supported: call toarray() on it")
    if isinstance(data, Mapping):
        raise TypeError("a dict is one record, and a table is needed: put it in a list, or make a frame")
    # Without `object`, one text in a list of lists would make text of all the numbers.
    array = data if np.ma.isMaskedArray(data) else np.asarray(data, object if isinstance(data, Sequence) else None)
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    if array.ndim != 2:
        raise ValueError(
            f"a table has 2 dimensions, and this has {array.ndim}. Reshape your data into rows of one length"
        )
    return array
