"""`RawBoxes.concatenate`."""

import numpy as np
import pytest

from detbench import Quads
from detbench.core.data.metadata import DatasetMetadata
from detbench.core.data.provenance import Diagnostics
from detbench.io.readers.raw_boxes import RawBoxes
from detbench.utils.categorical import encode_ids


def make_chunk(image_ids, labels, first_coordinate=0, **fields):
    """Return a chunk whose coordinates are consecutive integers from `first_coordinate`."""
    boxes = first_coordinate + np.arange(4.0 * len(image_ids)).reshape(-1, 4)
    ids = encode_ids(image_ids, "image_ids"), encode_ids(labels, "labels")
    return RawBoxes(Diagnostics("chunk"), *ids, boxes, "xywh", **fields)


def concatenate_chunks(*chunks):
    return RawBoxes.concatenate(chunks, Diagnostics("all chunks"))


def decode_ids(column):
    return [column.values[code] for code in column.codes]


@pytest.mark.parametrize("is_threaded", [False, True])
def test_concatenate_preserves_row_order_and_merges_ids(request, is_threaded):
    if is_threaded:
        request.getfixturevalue("many_threads")
    raw = concatenate_chunks(
        make_chunk([7, 3], ["dog", "cat"], scores=np.array([0.1, 0.2])),
        make_chunk([], [], scores=np.empty(0)),
        make_chunk(["a", 7], ["bird", "dog"], 8, scores=np.array([0.3, 0.4])),
    )
    assert decode_ids(raw.image_ids) == [7, 3, "a", 7]
    assert list(raw.image_ids.values) == [3, 7, "a"]
    assert decode_ids(raw.labels) == ["dog", "cat", "bird", "dog"]
    assert raw.boxes.tolist() == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9, 10, 11], [12, 13, 14, 15]]
    assert raw.scores.tolist() == [0.1, 0.2, 0.3, 0.4]


def test_concatenate_fills_defaults_only_in_columns_that_some_chunk_has():
    raw = concatenate_chunks(
        make_chunk([1], [0], areas=np.array([50.0])),
        make_chunk([2, 2], [0, 0], crowd=[True, False]),
    )
    np.testing.assert_array_equal(raw.areas, [50, np.nan, np.nan])
    assert raw.crowd.tolist() == [0, 1, 0]
    assert (raw.scores, raw.difficult, raw.shapes) == (None, None, None)


def test_concatenate_joins_shapes_in_order():
    square = np.array([[0.0, 0, 2, 0, 2, 2, 0, 2]])
    raw = concatenate_chunks(
        make_chunk([1], [0], shapes=Quads(square)),
        make_chunk([], []),
        make_chunk([2], [0], shapes=Quads(square + 5)),
    )
    assert raw.shapes.compute_bounds().tolist() == [[0, 0, 2, 2], [5, 5, 2, 2]]


def test_concatenate_uses_new_diagnostics_and_attributes_of_first_chunk():
    first_chunk = make_chunk([1], [0], normalised=True, metadata=DatasetMetadata(images=[1, 9]))
    raw = concatenate_chunks(first_chunk, make_chunk([2], [0]))
    assert (raw.normalised, raw.metadata.images) == (True, (1, 9))
    assert (raw.diagnostics.name, first_chunk.diagnostics.name) == ("all chunks", "chunk")


def test_concatenate_copies_arrays_of_single_chunk():
    chunk = make_chunk([1], [0], scores=np.array([0.5]))
    raw = concatenate_chunks(chunk)
    assert (raw.owns_arrays, chunk.owns_arrays) == (True, False)
    assert not np.shares_memory(raw.boxes, chunk.boxes)
    assert not np.shares_memory(raw.scores, chunk.scores)


def test_concatenate_returns_no_rows_for_empty_chunks():
    raw = concatenate_chunks(make_chunk([], []), make_chunk([], []))
    assert (raw.boxes.shape, decode_ids(raw.image_ids), decode_ids(raw.labels)) == ((0, 4), [], [])
