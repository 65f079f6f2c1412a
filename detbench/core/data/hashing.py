"""Hash ground truth as a sum, which is independent of object order and of batching."""

import hashlib
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detbench.core.data.metadata import DatasetMetadata
from detbench.utils.categorical import CategoricalColumn, Id, sort_ids

_ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def hash_verified_classes(images: Sequence[Id], metadata: DatasetMetadata) -> NDArray[np.uint64]:
    """Return (images,) hashes of the verified and incomplete classes; zeros if not federated."""
    if metadata.verified_classes is None:
        return np.zeros(len(images), np.uint64)
    tables = (metadata.verified_classes, metadata.incomplete_classes)
    texts = (
        ascii([image, *(sort_ids(set(table.get(image, ()))) for table in tables)])
        for image in images
    )
    return np.array([zlib.crc32(text.encode()) for text in texts], np.uint64)


def hash_repr(value: object) -> str:
    """Return six hex digits that identify `value` in a signature."""
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:6]


def hash_rows(
    id_columns: Sequence[CategoricalColumn], number_columns: Sequence[Any]
) -> NDArray[np.uint64]:
    """Return (N,) hashes of the rows of the (N,) `id_columns` and `number_columns`."""
    words = [
        np.array([zlib.crc32(ascii(value).encode()) for value in values], np.uint64).take(codes)
        for values, codes in id_columns
    ]
    # Adding 0.0 converts -0.0 to 0.0.
    words += [(np.asarray(column, np.float64) + 0.0).view(np.uint64) for column in number_columns]
    hashes = np.ones(len(words[0]), np.uint64)
    for word in words:
        hashes ^= word
        for shift in (32, 29):
            hashes ^= hashes >> np.uint64(shift)
            hashes *= _ODD_MULTIPLIER
    return hashes


def compute_digest(hash_sum: int, images: Sequence[Id], class_names: Sequence[str]) -> str:
    """Return twelve hex digits from `hash_sum`, the sum of the image hashes, and the two lists."""
    content = ascii((hash_sum % 2**64, tuple(images), tuple(class_names)))
    return hashlib.sha256(content.encode()).hexdigest()[:12]
