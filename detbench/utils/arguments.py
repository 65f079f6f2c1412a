"""Validate the arguments of public functions, so that a wrong type raises `InputError`.

In every function, `name` is the parameter's name, for the error message.
"""

import math
import os
from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from detbench.utils.arrays import FloatArray
from detbench.utils.exceptions import InputError, format_count, format_value
from detbench.utils.messages import Option


def reject_argument(value: object, name: str, requirement: str) -> NoReturn:
    """Raise `InputError` for `value`. `requirement` completes "must be" in the message."""
    text = format_value(value)
    description = f"an object of type {type(value).__name__}" if "\n" in text else text
    raise InputError(t"{Option(name)} must be {requirement}, got {description}.")


def check_type(value: object, name: str, expected_types: Any, requirement: str) -> None:
    """Call `reject_argument` unless `value` is an instance of `expected_types`."""
    if not isinstance(value, expected_types):
        reject_argument(value, name, requirement)


def check_path(value: object, name: str) -> None:
    """Raise `InputError` unless `value` is a string or a path object."""
    check_type(value, name, (str, os.PathLike), "a path")


def validate_flag(value: Any, name: str) -> bool:
    """Return the boolean, 0, 1 or None `value` as a `bool`. Text such as "false" is an error."""
    if value is not None and _convert_scalar(value, "biu") not in (0, 1):
        reject_argument(value, name, "True or False")
    return bool(value)


def validate_number(
    value: Any, name: str, minimum: float = -math.inf, maximum: float = math.inf
) -> float:
    """Return `value`, a number or a 0-dimensional array, as a `float`.

    Raises:
        InputError: it has another type, is NaN, or is outside the inclusive limits.
    """
    number = _convert_scalar(value, "iuf")
    if not minimum <= number <= maximum:
        is_bounded = (minimum, maximum) != (-math.inf, math.inf)
        limits = f" from {minimum:g} to {maximum:g}" if is_bounded else ""
        reject_argument(value, name, f"a number{limits}")
    return number


def validate_iou(value: Any, name: str = "iou") -> float:
    """Return `value` as a `float`, or raise `InputError` unless it is one number in (0, 1]."""
    if not 0 < (number := _convert_scalar(value, "iuf")) <= 1:
        reject_argument(value, name, "one number above 0 and at most 1")
    return number


def validate_integer(value: Any, name: str, minimum: float = -math.inf) -> int:
    """Return `value` as an `int`, or raise `InputError` unless it is an integer >= `minimum`."""
    number = _convert_scalar(value, "iuf")
    if not (number.is_integer() and number >= minimum):
        limit = f" >= {minimum}" if minimum > -math.inf else ""
        reject_argument(value, name, f"an integer{limit}")
    return int(value)


def validate_names(values: Any, name: str) -> list[str]:
    """Return one name or an iterable of names as a list. None gives an empty list."""
    if values is None or isinstance(values, str):
        return [] if values is None else [values]
    if isinstance(values, (bytes, Mapping)) or not np.iterable(values):
        reject_argument(values, name, "a name or a list of names")
    return list(map(str, values))


def to_float_array(values: Any, name: str) -> FloatArray:
    """Return `values` as a float64 array of any shape, or raise `InputError`."""
    try:
        return np.asarray(values, np.float64)
    except TypeError, ValueError, OverflowError:
        reject_argument(values, name, "a number or an array of numbers")


def to_float_vector(values: Any, name: str) -> FloatArray:
    """Return one number or N numbers, none of them NaN, as an (N,) array, or raise `InputError`."""
    vector = np.atleast_1d(to_float_array(values, name))
    if vector.ndim != 1 or np.isnan(vector).any():
        reject_argument(values, name, "a number or a list of numbers")
    return vector


def validate_row_selection(rows: Any, name: str, row_count: int) -> slice | NDArray[Any]:
    """Return `rows` as an index that selects along the first axis and keeps every dimension.

    Args:
        rows: a slice, a (row_count,) boolean mask, one index or a list of indices.
        name: the parameter's name.
        row_count: the number of rows to select from.

    Raises:
        InputError: `rows` has another type or shape, or an index is out of range.
    """
    if isinstance(rows, slice):
        return rows
    try:  # a tuple would index further axes
        index = np.array(None if isinstance(rows, tuple) else rows, copy=None, ndmin=1)
    except TypeError, ValueError:
        index = np.array([None])
    if index.shape == (0,) and index.dtype != bool:
        return np.empty(0, np.intp)
    if index.dtype == bool and index.shape == (row_count,):
        return index
    has_integers = index.ndim == 1 and index.dtype.kind in "iu"
    if not (has_integers and -row_count <= int(index.min()) <= int(index.max()) < row_count):
        reject_argument(
            rows, name, f"a slice, a mask or a list of indices for {format_count(row_count, 'row')}"
        )
    return index


def check_indices(indices: NDArray[Any], name: str, limit: int) -> None:
    """Raise `InputError` unless `indices` is a one-dimensional array of integers in [0, `limit`).

    Kernels have no bounds checks, so every index that a caller can supply passes through here.
    """
    if indices.ndim != 1 or indices.dtype.kind not in "iu":
        raise InputError(f"{name} must be a one-dimensional array of integers.")
    # As an unsigned integer, a negative index exceeds the limit, so one pass checks both ends.
    if len(indices) and indices.view(f"u{indices.itemsize}").max() >= limit:
        raise InputError(
            f"{name} must be at least 0 and below {limit:,}, got {indices.min()} to "
            f"{indices.max()}."
        )


def _convert_scalar(value: Any, dtype_kinds: str) -> float:
    """Return `value` as a float, or NaN unless it is a scalar of one of NumPy's `dtype_kinds`."""
    try:
        array = np.asarray(value)
    except TypeError, ValueError:
        return math.nan
    return float(array) if array.ndim == 0 and array.dtype.kind in dtype_kinds else math.nan
