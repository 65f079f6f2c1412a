"""Parse the cells of one table column, whether they are text or typed values."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from detbench.core.data.provenance import Diagnostics
from detbench.io.files import numbers
from detbench.io.readers.base import parse_flag, parse_number_rows
from detbench.utils.arrays import FloatArray
from detbench.utils.categorical import CategoricalColumn
from detbench.utils.exceptions import InputError

_FIELD_PATTERN = re.compile(r"""['"](\w{1,64})['"]\s*:\s*([^\s,}]+)""")


def is_blank(cell: object) -> bool:
    """Return whether `cell` is empty, whitespace, None, NaN or pandas' NA."""
    if isinstance(cell, str):
        return not cell.strip()
    return cell is None or str(cell) in ("nan", "<NA>")


def find_blank_rows(cells: Any) -> list[int]:
    """Return the indices of the `cells` that satisfy `is_blank`."""
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "iuf":
        return np.flatnonzero(np.isnan(cells)).tolist() if cells.ndim == 1 else []
    with suppress(TypeError):  # a fast path for columns of strings
        if all(map(str.strip, cells)):
            return []
    return [row for row, cell in enumerate(cells) if not isinstance(cell, list) and is_blank(cell)]


def find_nonzero_rows(cells: Any) -> list[int]:
    """Return the indices of the `cells` that hold a number other than 0 and NaN."""
    return np.flatnonzero(np.abs(numbers.parse_floats(cells)[0]) > 0).tolist()


def parse_id_column(cells: Any, source_name: str) -> CategoricalColumn:
    """Parse N `cells` as ids. A missing value becomes "", which validation reports by row."""
    with suppress(InputError):
        return numbers.parse_ids(cells, source_name)
    return numbers.parse_ids(["" if is_blank(cell) else cell for cell in cells], source_name)


def parse_flag_column(cells: Any, accepts_unknown: bool) -> FloatArray:
    """Return 0, 1 or NaN per cell, as `parse_flag` does. If `accepts_unknown`, -1 gives 0."""
    texts = list(map(str, cells))
    flag_by_text = {
        text: 0.0
        if text == "<NA>" or (accepts_unknown and numbers.parse_integer(text.strip()) == -1)
        else parse_flag(text)
        for text in set(texts)
    }
    return np.fromiter(map(flag_by_text.__getitem__, texts), np.float64, len(texts))


def parse_number_columns(columns: Sequence[Any], diagnostics: Diagnostics) -> FloatArray:
    """Parse K `columns` of N cells as an (N, K) array, and report invalid rows to `diagnostics`."""
    try:
        return np.column_stack(
            [np.asarray(cells, np.float64).reshape(len(cells)) for cells in columns]
        )
    except TypeError, ValueError, OverflowError:
        return parse_number_rows([*row for row in zip(*columns)], len(columns), diagnostics)


def parse_box_column(cells: Any, diagnostics: Diagnostics) -> FloatArray:
    """Parse a column whose cells each hold four coordinates, as a sequence or as its text."""
    coordinates: list[object] = []
    for cell in cells:
        values = re.findall(r"[^\s,;()\[\]]+", cell) if isinstance(cell, str) else cell
        values = list(values) if np.iterable(values) and not isinstance(values, set) else []
        coordinates += values if len(values) == 4 else [str(cell), "", "", ""]
    return parse_number_rows(coordinates, 4, diagnostics)


def _parse_struct(cell: object) -> Mapping[Any, Any]:
    """Return the fields of a mapping, a named tuple or a mapping's text; none for other cells."""
    if isinstance(cell, str):
        return dict(_FIELD_PATTERN.findall(cell))
    if hasattr(cell, "_asdict"):
        return dict(cell._asdict())
    return cell if isinstance(cell, Mapping) else {}


def split_structs(cells: Any) -> dict[str, list[Any]]:
    """Return field name -> N values, with None for gaps; empty unless `cells` hold structs."""
    if not _parse_struct(next((cell for cell in cells if not is_blank(cell)), None)):
        return {}
    structs = list(map(_parse_struct, cells))
    names = next(filter(None, structs))
    # A cell that is not blank and lacks a field keeps its text, so that it is reported.
    return {
        str(name): [
            struct[name] if name in struct else None if is_blank(cell) else str(cell)
            for struct, cell in zip(structs, cells)
        ]
        for name in names
    }
