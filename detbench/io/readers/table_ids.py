"""Identify the image and the class of each table row, where several columns describe them."""

import re
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from detbench.core.data.provenance import Diagnostics
from detbench.io.readers.base import ReadContext
from detbench.io.readers.raw_boxes import RawBoxes
from detbench.io.readers.table_cells import parse_id_column
from detbench.utils.arrays import BoolArray
from detbench.utils.categorical import CategoricalColumn, Id, encode_ids
from detbench.utils.choices import normalize_name
from detbench.utils.exceptions import InputError, format_examples, format_value

_FRAME_DIGIT_COUNT = 6  # padded frame numbers keep their numeric order, which decides score ties


def _encode_pairs(first: CategoricalColumn, second: CategoricalColumn) -> tuple[Any, Any]:
    """Return the P distinct (first id, second id) pairs, and each row's (N,) index among them."""
    value_count = len(second.values)
    keys, codes = np.unique(
        first.codes.astype(np.int64) * value_count + second.codes, return_inverse=True
    )
    pairs = [
        (first.values[key // value_count], second.values[key % value_count])
        for key in keys.tolist()
    ]
    return pairs, codes


def _join_paths(parents: CategoricalColumn, names: CategoricalColumn) -> CategoricalColumn:
    """Return "parent/name" per row; only the name if the parent is blank, and "" if the name is."""
    pairs, codes = _encode_pairs(parents, names)
    values, pair_codes = encode_ids(
        [name if "" in (parent, name) else f"{parent}/{name}" for parent, name in pairs], "image"
    )
    return CategoricalColumn(values, pair_codes[codes])


def _parse_secondary_column(cells: Any) -> CategoricalColumn:
    """Parse a column that can be unrelated to its heading, and so can hold values of any type."""
    with suppress(InputError):
        return parse_id_column(cells, "A column")
    return encode_ids(list(map(str, cells)), "A column")


def _pad_frames(frames: CategoricalColumn) -> CategoricalColumn:
    return frames.rename_values(
        [
            text.lstrip("0").zfill(_FRAME_DIGIT_COUNT) if text.isdecimal() else text
            for text in map(str, frames.values)
        ]
    )


_FRAME_ID = re.compile(r"([^/]+)/\d+$")


def build_image_ids(
    images: CategoricalColumn,
    parent_columns: Mapping[str, Any],
    frame_cells: Any,
    required_headings: Sequence[str],
    diagnostics: Diagnostics,
    context: ReadContext,
) -> CategoricalColumn:
    """Qualify image ids that occur in several videos, splits or frames, as in "clip1/000012".

    Args:
        images: (N,) the image column; N may be 0.
        parent_columns: heading -> N cells, for each column within which image ids can restart.
        frame_cells: N frame numbers, in case `images` names videos; None if there are none.
        required_headings: the `parent_columns` that always qualify, because `images` are frames.
        diagnostics: receives a notice if the ids were qualified.
        context: detections are also qualified where the ground truth's ids are.

    Returns:
        (N,) ids, which are `images` if no other column is needed.
    """
    known_ids: Container[Id] = ()
    if context.ground_truth is not None:
        known_ids = context.ground_truth.index_by_image

    def is_needed(joined: CategoricalColumn) -> bool:
        return len(joined.values) > len(result.values) or any(
            isinstance(image, str) and "/" in image and image in known_ids
            for image in set(joined.values).difference(result.values)
        )

    result, used_headings = _pad_frames(images) if required_headings else images, []
    if frame_cells is not None:
        joined = _join_paths(result, _pad_frames(_parse_secondary_column(frame_cells)))
        if is_needed(joined):
            result, used_headings = joined, ["frame"]
    for heading in sorted(parent_columns, key=lambda heading: heading not in required_headings):
        joined = _join_paths(_parse_secondary_column(parent_columns[heading]), result)
        if heading in required_headings[:1] or is_needed(joined):
            result = joined
            used_headings.append(heading)
    if required_headings and context.ground_truth is not None:
        _check_shared_video(result.values, context.ground_truth.images, diagnostics)
    if used_headings and result.values:
        diagnostics.notices.append(
            f"Identified the images of {diagnostics.name} also by "
            f"{format_examples(used_headings)}, as in {format_value(result.values[0])}."
        )
    return result


def _check_shared_video(
    frames: Sequence[Id], ground_truth_frames: Sequence[Id], diagnostics: Diagnostics
) -> None:
    """Record an error if both inputs name videos but share none, as frame numbers would pair."""
    videos, ground_truth_videos = (
        {
            PurePosixPath(match[1]).stem.casefold()
            for key in ids
            if (match := _FRAME_ID.search(str(key)))
        }
        for ids in (frames, ground_truth_frames)
    )
    if videos and ground_truth_videos and videos.isdisjoint(ground_truth_videos):
        diagnostics.errors.add(
            "Videos that the ground truth lacks",
            f"It has {format_examples(sorted(ground_truth_videos))}. Name each video as it does.",
            map(format_value, sorted(videos)),
            len(videos),
        )


def add_classes(
    raw: RawBoxes, columns: Mapping[str, Any], keep_mask: BoolArray, context: ReadContext
) -> None:
    """Set the labels of `raw`. If the table has class ids and class names, both can pair.

    Args:
        raw: receives the labels and, in its metadata, the name of each id.
        columns: heading -> M cells, for at least one class column, in order of precedence.
        keep_mask: (M,) True for the rows that hold a box.
        context: holds the ground truth, if `raw` holds detections.
    """
    diagnostics, ground_truth = raw.diagnostics, context.ground_truth
    first_cells, *other_cells = columns.values()
    labels = parse_id_column(first_cells, diagnostics.name)
    others = list(map(_parse_secondary_column, other_cells))
    raw.labels = labels if keep_mask.all() else _parse_integers(labels.take(keep_mask))
    if not others:
        return
    has_ids = _has_integer_ids(labels)
    other = next((column for column in others if _has_integer_ids(column) != has_ids), None)
    if other is not None and raw.labels.values == [""]:  # the first column is blank
        raw.labels = _parse_integers(other.take(keep_mask))
        return
    ids, names = (labels, other) if has_ids else (other, labels)
    if ids is None or names is None or (name_by_id := _map_ids_to_names(ids, names)) is None:
        first_heading, *other_headings = columns
        diagnostics.notices.append(
            f"Took the classes from the column {format_value(first_heading)}, not from "
            f"{format_examples(other_headings)}."
        )
        return
    if ground_truth is None:
        raw.labels = _parse_integers(ids.take(keep_mask))
        raw.update_metadata(classes=name_by_id)
        return
    # Detections keep the first column as their labels, to which `class_map` refers.
    class_names = set(map(normalize_name, ground_truth.class_names))
    if has_ids and not class_names.isdisjoint(map(normalize_name, name_by_id.values())):
        raw.update_metadata(classes=name_by_id)
    elif not has_ids and all(map(str.isdecimal, class_names)):
        raw.labels = _parse_integers(ids.take(keep_mask))
        diagnostics.notices.append("The ground truth has no class names; paired classes by id.")


def _parse_integers(column: CategoricalColumn) -> CategoricalColumn:
    """Parse ids again, since they stay text while their column has a blank."""
    return parse_id_column(column, "class")


def _has_integer_ids(column: CategoricalColumn) -> bool:
    """Return whether `column` has ids other than blanks, and all of them are integers."""
    values = parse_id_column([value for value in column.values if value != ""], "class").values
    return bool(values) and all(isinstance(value, int) for value in values)


def _map_ids_to_names(ids: CategoricalColumn, names: CategoricalColumn) -> dict[Id, str] | None:
    """Return integer id -> name, or None unless the two columns correspond one to one."""
    pairs = [pair for pair in _encode_pairs(ids, names)[0] if pair != ("", "")]
    if any("" in pair for pair in pairs):
        return None
    integers = parse_id_column([class_id for class_id, _ in pairs], "class")
    name_by_id: dict[Id, str] = {}
    for index, (_, name) in enumerate(pairs):
        first_name = name_by_id.setdefault(integers.get_id(index), str(name))
        if normalize_name(first_name) != normalize_name(name):
            return None
    return name_by_id if len(set(name_by_id.values())) == len(name_by_id) else None
