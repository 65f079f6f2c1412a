"""Parse numbers and ids from text, including the notations that spreadsheets write."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from detbench.io.files.nodes import normalize_unicode
from detbench.io.files.spreadsheet import remove_formula_guard
from detbench.utils.arrays import BoolArray, FloatArray
from detbench.utils.categorical import CategoricalColumn, Id, encode_ids

NUMBER_HINT = "Write plain numbers, with a consistent decimal mark and no thousands separator."
PLAIN_DECIMAL_PATTERN = re.compile(r"-?\d+(\.\d+)?", re.ASCII)
_THOUSANDS_PATTERN = re.compile(r"\s*[-+]?[1-9]\d{0,2},\d{3}\s*")
_INTEGER_PATTERN = re.compile(r"-?(0|[1-9]\d{0,400})([.,]0*)?", re.ASCII)


def parse_floats(cells: Sequence[Any]) -> tuple[FloatArray, BoolArray]:
    """Parse N `cells` as floats.

    A comma is a decimal mark, unless every comma could also be a thousands separator, as in 1,234.
    In that case the cells with a comma are invalid.

    Returns:
        The (N,) values, with NaN for invalid cells, and the (N,) mask of those cells. Both are
        empty if `cells` is.
    """
    try:
        return np.fromiter(map(float, cells), np.float64, len(cells)), np.zeros(len(cells), bool)
    except TypeError, ValueError, OverflowError:
        texts = list(map(str, cells))
    if not all(_THOUSANDS_PATTERN.fullmatch(text) for text in texts if "," in text):
        texts = [text.replace(",", ".") for text in texts]
    values = list(map(parse_float, texts))
    return np.array(values, np.float64), np.array([value is None for value in values], bool)


def parse_float(text: str) -> float | None:
    """Return `float(text)`, or None if `text` is not a number."""
    try:
        return float(text)
    except ValueError:
        return None


def is_number(text: str) -> bool:
    """Return whether `text` is a number with a point or a comma as its decimal mark."""
    return parse_float(text.replace(",", ".", 1)) is not None


def parse_integer(text: str) -> int | None:
    """Return the integer in `text`, or None. "7", "7.0" and "7,0" are integers; "007" is not."""
    return int(re.split("[.,]", text)[0]) if _INTEGER_PATTERN.fullmatch(text) else None


def parse_ids(cells: Any, field_name: str) -> CategoricalColumn:
    """Parse N ids from a format that has no types.

    Args:
        cells: (N,) strings or integers, or a `CategoricalColumn` of them; may be empty.
        field_name: the name of the column in error messages.

    Returns:
        Integers if every id is one; otherwise strings without padding or formula guards.

    Raises:
        InputError: a cell is not a valid id.
    """
    column = encode_ids(cells, field_name)
    ids: list[Id] = [
        remove_formula_guard(normalize_unicode(value).strip()) if isinstance(value, str) else value
        for value in column.values
    ]
    integers = [parse_integer(value) if isinstance(value, str) else value for value in ids]
    return column.rename_values(ids if None in integers else integers)  # type: ignore[arg-type]
