"""Conversion of decoded records of floats to an array, without a Python loop over the values."""

import re
from functools import cache
from typing import Any

import msgspec
import numpy as np

from detbench.utils.arrays import FloatArray

_ENCODER = msgspec.msgpack.Encoder()
_ENCODED_ZERO_PATTERN = re.escape(msgspec.msgpack.encode(0.0))


def to_float_matrix(records: list[Any], zero_record: object, buffer: bytearray) -> FloatArray:
    """Convert records of floats to a matrix.

    MessagePack encodes all such records with the same length, so NumPy can read the floats at fixed
    offsets. That is several times faster than a Python loop.

    Args:
        records: N structs or lists with the same structure and K >= 1 floats each.
        zero_record: a record with that structure, in which every float is 0.0.
        buffer: scratch memory, which is overwritten.

    Returns:
        An (N, K) array, where N can be 0.
    """
    encoded_dtype, native_dtype = _build_dtypes(msgspec.msgpack.encode(zero_record))
    _ENCODER.encode_into(records, buffer)
    header_size = len(buffer) - encoded_dtype.itemsize * len(records)
    rows = np.frombuffer(buffer, encoded_dtype, offset=header_size).astype(native_dtype)
    return rows.view(np.float64).reshape(-1, native_dtype.itemsize // 8)


@cache
def _build_dtypes(zero_record: bytes) -> tuple[np.dtype[np.void], np.dtype[np.void]]:
    """Return the structured dtypes of an encoded record and of its floats in native byte order."""
    # Each float follows a type marker of one byte.
    offsets = [match.start() + 1 for match in re.finditer(_ENCODED_ZERO_PATTERN, zero_record)]
    names = [f"f{offset}" for offset in offsets]
    layout: Any = {
        "names": names,
        "formats": [">f8"] * len(names),
        "offsets": offsets,
        "itemsize": len(zero_record),
    }
    return np.dtype(layout), np.dtype([(name, np.float64) for name in names])
