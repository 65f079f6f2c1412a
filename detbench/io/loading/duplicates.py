"""Find images whose detections were all written more than once.

A distributed sampler pads its last batch with images that it has already yielded, and every
duplicate detection then counts as a false positive.
"""

from typing import NamedTuple

import numpy as np

from detbench.core.data.containers import Detections
from detbench.core.data.provenance import Diagnostics
from detbench.utils.arguments import check_indices
from detbench.utils.arrays import BoolArray, FloatArray, Int32Array, Int64Array
from detbench.utils.exceptions import InputError, format_count, format_examples
from detbench.utils.jit import Kernel
from detbench.utils.messages import Message, Option


class _Duplicates(NamedTuple):
    rows: Int64Array  # the rows that repeat an earlier one
    image_codes: Int64Array  # the images that they are in
    is_certain: bool  # False if one or two boxes per image could be equal by coincidence


def handle_duplicates(
    detections: Detections, diagnostics: Diagnostics, drop_repeats: bool, as_given: bool
) -> Detections:
    """Drop, reject or report the duplicates in images where every detection has one.

    Args:
        detections: the paired detections, which may have no rows.
        diagnostics: receives the notice and the signature setting.
        drop_repeats: True to keep only the first of each set of equal rows in those images.
        as_given: True to keep the duplicates, with a notice instead of an error.

    Returns:
        `detections`, or a copy without the duplicates.

    Raises:
        InputError: the duplicates cannot be a coincidence, and neither option is set.
    """
    duplicates = _find_duplicates(detections)
    if duplicates is None:
        return detections
    image_ids = [detections.image_column.values[code] for code in duplicates.image_codes.tolist()]
    summary = (
        f"Every detection has a duplicate in {format_count(len(image_ids), 'image')}: "
        f"{format_examples(image_ids)}."
    )
    if drop_repeats:
        diagnostics.settings.append("repeats:dropped")
        diagnostics.notices.append(f"{summary} Dropped the duplicates.")
        return detections.take(np.delete(np.arange(len(detections)), duplicates.rows))
    if duplicates.is_certain and not as_given:
        raise InputError(
            t"{diagnostics.name}: {summary} A distributed sampler that pads its last batch causes "
            t"this. Pass {Option('drop_repeats', True)} to keep one of each, or "
            t"{Option('as_given', True)} to count the duplicates as false positives."
        )
    diagnostics.notices.append(
        Message(t"{summary} The duplicates are scored; {Option('drop_repeats', True)} drops them.")
    )
    return detections


def _find_duplicates(detections: Detections) -> _Duplicates | None:
    images, labels = detections.image_column.codes, detections.label_column.codes
    boxes, scores = detections.boxes, detections.scores
    image_count = len(detections.image_column.values)
    check_indices(images, "Image indices", image_count)
    first_rows = np.full(image_count, -1, np.int32)
    is_repeated = np.zeros(image_count, bool)
    _mark_repeated_first_rows(images, labels, boxes, scores, out=(first_rows, is_repeated))
    if not is_repeated.any():
        return None

    # Sort the rows of the marked images, and unmark each image that has a unique row.
    rows = np.flatnonzero(is_repeated[images])
    table = np.column_stack([images[rows], labels[rows], scores[rows], boxes[rows]])
    order = np.lexsort(table.T[::-1])
    table, rows = table[order], rows[order]
    is_group_start = np.append(True, (table[1:] != table[:-1]).any(axis=1))
    group_starts = np.flatnonzero(is_group_start)
    group_sizes = np.diff(group_starts, append=len(rows))
    is_repeated[images[rows[group_starts[group_sizes == 1]]]] = False
    if not is_repeated.any():
        return None

    distinct_counts = np.bincount(images[rows[group_starts]], minlength=image_count)
    run_starts = np.flatnonzero(np.append(True, images[1:] != images[:-1]))
    run_counts = np.bincount(images[run_starts], minlength=image_count)
    # The rows are grouped by image, and exactly the repeated images occur again later.
    has_sampler_order = (
        (run_counts[is_repeated] > 1).all()
        and (run_counts[~is_repeated] == 1).all()
        and (~is_repeated).sum() > 1
    )
    return _Duplicates(
        rows=np.sort(rows[~is_group_start & is_repeated[images[rows]]]),
        image_codes=np.flatnonzero(is_repeated),
        is_certain=bool(distinct_counts[is_repeated].max() > 2 or has_sampler_order),
    )


@Kernel
def _mark_repeated_first_rows(
    images: Int32Array,
    labels: Int32Array,
    boxes: FloatArray,
    scores: FloatArray,
    first_rows: Int32Array,
    is_repeated: BoolArray,
) -> None:
    """Mark each image whose first row occurs again, as a fast filter before sorting.

    Args:
        images: (N,) image codes. With N = 0 nothing is written.
        labels: (N,) label codes.
        boxes: (N, 4) coordinates.
        scores: (N,) confidence scores.
        first_rows: (images,) output, initially -1; each image's first row.
        is_repeated: (images,) output, initially False.
    """
    for row in range(len(images)):
        first_row = first_rows[images[row]]
        if first_row < 0:
            first_rows[images[row]] = row
        elif scores[row] == scores[first_row] and labels[row] == labels[first_row]:
            equal_count = 0
            for column in range(4):
                equal_count += boxes[row, column] == boxes[first_row, column]
            if equal_count == 4:
                is_repeated[images[row]] = True
