"""Labels as the user gives them, and as the texts by which a model knows them."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from scarp._native import label_text
from scarp._optional import DataConversionWarning
from scarp._table import is_instance


def read_labels(y: Any, rows: int) -> tuple[list[str | None], dict[str, Any]]:
    """Each row's label as text, None where it is missing, and each text's label as it first came."""
    if y is None:
        raise ValueError("the classifier requires y to be passed, but the target y is None")
    given = _as_list(y)
    if len(given) != rows:
        raise ValueError(f"X has {rows} rows, and y has {len(given)} labels")
    texts = [label_text(label, row) for row, label in enumerate(given)]
    labels: dict[str, Any] = {}
    for text, label in zip(texts, given, strict=True):
        if text is not None:
            labels.setdefault(text, label)
    if not labels:
        raise ValueError("no row has a label, so there is nothing to learn")
    if missing := texts.count(None):
        warnings.warn(f"{missing} of {rows} rows have no label, and are not learnt from", stacklevel=4)
    return texts, labels


def _as_list(y: Any) -> list[Any]:
    # A series keeps its integers and booleans this way, even where some are missing.
    if is_instance(y, "pandas", "Series") or is_instance(y, "polars", "Series"):
        return list(y.to_list())
    if hasattr(y, "to_pylist") and not hasattr(y, "columns"):
        return list(y.to_pylist())
    array = np.asarray(y, object if isinstance(y, list | tuple) else None)
    if array.ndim == 2 and array.shape[1] == 1:
        message = "A column-vector y was passed when a 1d array was expected: give y one dimension"
        warnings.warn(message, DataConversionWarning, stacklevel=5)
    elif array.ndim != 1:
        raise ValueError(f"y should be a 1d array with one label for each row, and has the shape {array.shape}")
    return list(array.ravel())


def in_order(labels: dict[str, Any]) -> list[str]:
    """The texts in the order of their labels, or in their own order if those cannot be compared."""
    try:
        return sorted(labels, key=labels.__getitem__)
    except TypeError:
        return sorted(labels)


def as_array(labels: Iterable[Any]) -> np.ndarray[Any, Any]:
    """An array that gives back each label as it is, with a dtype of NumPy's if all share one."""
    listed = list(labels)
    kinds = {type(label) for label in listed}
    is_uniform = len(kinds) == 1 and (kinds <= {bool, int, float} or isinstance(listed[0], np.generic))
    return np.array(listed, None if is_uniform else object)
