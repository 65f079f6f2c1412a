"""Columns of opaque ids (integers of any size, or text), stored as small integer codes."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import groupby, repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from detbench.utils.arrays import Int32Array, iter_blocks
from detbench.utils.exceptions import InputError, format_value

Id = int | str
_MAX_DICT_ENCODING_ROWS = 500  # up to this length, a dict encodes integers faster than NumPy


class CategoricalColumn(NamedTuple):
    """A column of N ids, in which row `n` holds `values[codes[n]]`.

    Attributes:
        values: the V distinct ids, ordered by `sort_ids`. Each occurs in at least one row.
        codes: (N,) indices into `values`.
    """

    values: Sequence[Id]
    codes: Int32Array

    def get_id(self, row: int) -> Id:
        """Return the id at index `row`."""
        return self.values[int(self.codes[row])]

    def map_codes(self, index_by_code: Sequence[int]) -> Int32Array:
        """Return the (N,) `index_by_code[code]` of each row. The result can be `codes` itself."""
        if index_by_code == list(range(len(index_by_code))):
            return self.codes
        return np.array(index_by_code, np.int32).take(self.codes)

    def to_indices(self, index_by_id: Mapping[Id, int]) -> Int32Array:
        """Return the (N,) `index_by_id[id]` of each row, or -1 where the id is absent."""
        return self.map_codes(look_up_indices(self.values, index_by_id))

    def rename_values(self, new_values: Sequence[Id]) -> CategoricalColumn:
        """Return the column with `values` replaced by the V `new_values`, merging equal ones."""
        if list(new_values) == list(self.values):
            return self
        renamed = _encode_objects(list(new_values), "An id")
        return CategoricalColumn(renamed.values, self.map_codes(renamed.codes.tolist()))

    def take(self, rows: Any) -> CategoricalColumn:
        """Return the rows that the NumPy index `rows` selects, without the unused values."""
        used_codes, new_codes = encode_ids(self.codes[rows], "An id")
        return CategoricalColumn([self.values[int(code)] for code in used_codes], new_codes)


class RepeatedIds(NamedTuple):
    """A column that holds `ids[n]` in `counts[n]` consecutive rows, not yet encoded."""

    ids: Sequence[Id]
    counts: Sequence[int]


def encode_ids(column: Any, field_name: str) -> CategoricalColumn:
    """Encode a column of ids.

    Args:
        column: an iterable or an (N,) array of integers, integer-valued floats or strings.
            A `CategoricalColumn` is returned unchanged.
        field_name: names the column in an error message.

    Returns:
        The N rows. Empty input gives no values and no codes.

    Raises:
        InputError: if `column` is not one-dimensional, or holds a value that is not an id.
    """
    if isinstance(column, CategoricalColumn):
        return column
    if hasattr(column, "__array__"):
        column = np.asarray(column)
        if column.ndim != 1:
            raise InputError(f"{field_name} has shape {column.shape}. Pass one id per box.")
        if column.dtype.kind == "f" and (integers := to_exact_integers(column)) is not None:
            column = integers
        if column.dtype.kind in "iu" and len(column):
            return _encode_integers(column)
        # NumPy floats keep their precision, which `to_id` checks.
        column = list(column) if column.dtype.kind == "f" else column.tolist()
    if isinstance(column, (str, bytes)) or not isinstance(column, Iterable):
        raise InputError(f"{field_name} is {format_value(column)}. Pass a list of ids.")
    return _encode_objects(column if isinstance(column, list) else list(column), field_name)


def build_index_map(ids: Sequence[Id]) -> dict[Id, int]:
    """Return a dict from each of `ids` to its index; the last index for a duplicate."""
    return dict(zip(ids, range(len(ids))))


def look_up_indices(ids: Iterable[Id], index_by_id: Mapping[Id, int]) -> list[int]:
    """Return `index_by_id[id]` for each of `ids`, or -1 where the id is absent."""
    return list(map(index_by_id.get, ids, repeat(-1)))


def repeat_ids(ids: Sequence[Id], counts: NDArray[Any]) -> CategoricalColumn:
    """Return a column that holds `ids[n]` in `counts[n]` consecutive rows, which can be 0."""
    used_indices = np.flatnonzero(counts)
    values, codes = _encode_objects([ids[index] for index in used_indices.tolist()], "An id")
    return CategoricalColumn(values, codes.repeat(counts[used_indices]))


def concatenate_ids(
    columns: Sequence[CategoricalColumn | RepeatedIds | NDArray[Any]], field_name: str
) -> CategoricalColumn:
    """Encode and join `columns`. Adjacent columns of one type are joined first, which is faster.

    Args:
        columns: at least one column of ids. Any of them may be empty.
        field_name: names the column in an error message.

    Raises:
        InputError: if a column holds a value that is not an id.
    """
    encoded: list[CategoricalColumn] = []
    for column_type, group in groupby(columns, type):
        chunks: list[Any] = list(group)
        if column_type is RepeatedIds:
            counts = np.array([*chunk.counts for chunk in chunks], np.intp)
            encoded.append(repeat_ids([*chunk.ids for chunk in chunks], counts))
        elif column_type is CategoricalColumn:
            encoded += chunks
        else:  # an empty array can have any dtype, which must not affect the result's
            arrays = [chunk for chunk in chunks if len(chunk)] or chunks[:1]
            encoded.append(encode_ids(np.concatenate(arrays), field_name))
    if len(encoded) == 1:
        return encoded[0]
    values = sort_ids({*column.values for column in encoded})
    code_by_id = build_index_map(values)
    return CategoricalColumn(
        values, np.concatenate([column.to_indices(code_by_id) for column in encoded])
    )


def to_id(value: Any, field_name: str) -> Id:
    """Convert `value`, a string, an integer or an integer-valued float, to a `str` or an `int`.

    Raises:
        InputError: for any other value, or a float too large to be exact. The message starts
            with `field_name`.
    """
    if isinstance(value, str):
        return str(value)
    if isinstance(value, (float, np.floating)):
        if to_exact_integers(np.asarray(value)) is not None:
            return int(value)
        if float(value).is_integer():
            raise InputError(
                f"{field_name} holds {value}, a float too large to be an exact id. "
                "Store ids as integers."
            )
    try:
        return operator.index(value)
    except TypeError:
        raise InputError(
            f"{field_name} holds {format_value(value)}. An id must be an integer or text."
        ) from None


def sort_ids(ids: Iterable[Id]) -> list[Id]:
    """Return `ids` in pycocotools' order, which decides score ties, with integers before text."""
    id_list = list(ids)
    try:
        return sorted(id_list)
    except TypeError:
        return sorted(id_list, key=lambda value: (isinstance(value, str), value))


def to_exact_integers(floats: NDArray[Any]) -> NDArray[Any] | None:
    """Convert `floats`, of any shape and possibly empty, to int32, or to int64 if necessary.

    Returns:
        The integers, or None if a value is not an integer, or is so large that two integers can
        have been rounded to it.
    """
    max_magnitude = max(-float(floats.min(initial=0)), float(floats.max(initial=0)))
    if not max_magnitude < 2.0 ** (np.finfo(floats.dtype).nmant + 1):
        return None
    integers = floats.astype(np.int32 if max_magnitude < 2**31 else np.int64)
    return integers if (integers == floats).all() else None


def _encode_objects(column: list[Any], field_name: str) -> CategoricalColumn:
    if len(column) > _MAX_DICT_ENCODING_ROWS and set(map(type, column)) == {int}:
        with suppress(OverflowError):
            return _encode_integers(np.array(column, np.int64))
    try:
        distinct: dict[Any, Any] = dict.fromkeys(column)
    except TypeError:
        raise InputError(
            f"{field_name} holds lists or other containers. Pass one id per box."
        ) from None
    if set(map(type, distinct)) <= {int, str}:
        values = sort_ids(distinct)
        code_by_item = build_index_map(values)
    else:
        ids = [to_id(item, field_name) for item in distinct]
        values = sort_ids(set(ids))
        code_by_item = dict(zip(distinct, look_up_indices(ids, build_index_map(values))))
    return CategoricalColumn(
        values, np.fromiter(map(code_by_item.__getitem__, column), np.int32, len(column))
    )


def _encode_integers(column: NDArray[Any]) -> CategoricalColumn:
    """Encode a non-empty array by its runs, by sorting or by a lookup table, as is fastest."""
    is_boundary = column[1:] != column[:-1]
    if np.count_nonzero(is_boundary) < len(column) // 8:  # long runs, as when grouped by image
        starts = np.flatnonzero(np.concatenate([[True], is_boundary, [True]]))
        values, codes = np.unique(column[starts[:-1]], return_inverse=True)
        return CategoricalColumn(values.tolist(), codes.astype(np.int32).repeat(np.diff(starts)))
    max_id = int(column.max())
    if column.min() < 0 or max_id > 8 * len(column) + 4096:
        values, codes = np.unique(column, return_inverse=True)
        return CategoricalColumn(values.tolist(), codes.astype(np.int32))
    # In blocks, since allocating an intp copy of the full column takes longer than using it.
    is_present, row_codes = np.zeros(max_id + 1, bool), np.empty(len(column), np.int32)
    for rows in iter_blocks(len(column)):
        is_present[column[rows].astype(np.intp, copy=False)] = True
    values = np.flatnonzero(is_present)
    code_by_id = np.empty(max_id + 1, np.int32)
    code_by_id[values] = np.arange(len(values))
    for rows in iter_blocks(len(column)):
        code_by_id.take(column[rows].astype(np.intp, copy=False), out=row_codes[rows], mode="clip")
    return CategoricalColumn(values.tolist(), row_codes)
