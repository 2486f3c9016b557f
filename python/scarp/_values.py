"""Turns the scalars of NumPy, pandas and the standard library into those that the Rust half reads."""

import datetime
import decimal
import enum
import numbers
import sys
import uuid
from typing import Any

import numpy as np

# Stands for any date or time.
TIME = object()


def plain(value: Any) -> Any:
    """The value as None, a bool, an int, a float, a str or TIME. Any other is returned as it is."""
    pandas = sys.modules.get("pandas")
    if value is np.ma.masked or (pandas and (value is pandas.NA or value is pandas.NaT)):
        return None
    if isinstance(value, enum.Enum):
        return plain(value.value)
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, np.datetime64):
        return None if np.isnat(value) else TIME
    if isinstance(value, datetime.date | datetime.time) or (pandas and isinstance(value, pandas.Period)):
        return TIME
    # NumPy counts a duration as an integer, so this comes before the integers.
    if isinstance(value, np.timedelta64):
        return float(value / np.timedelta64(1, "s"))
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, np.float32 | np.float16):
        return widened(np.array([value]))[0]
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, decimal.Decimal):
        # A whole one may be a code with more digits than a float holds.
        return int(value) if value.is_finite() and value == int(value) else float(value)
    if isinstance(value, numbers.Real):
        return float(value)
    # pandas.cut gives intervals.
    if isinstance(value, str | uuid.UUID) or (pandas and isinstance(value, pandas.Interval)):
        return str(value)
    return value


def widened(floats: np.ndarray[Any, Any]) -> list[float]:
    """Short floats by their shortest digits, as scarpd reads them: 0.1, and not 0.10000000149."""
    return [float(digits) for digits in floats.astype(np.float32).astype(str).tolist()]
