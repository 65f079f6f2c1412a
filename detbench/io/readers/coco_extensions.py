"""Rewrites the annotations of COCO Camera Traps and of CVAT's COCO export as plain COCO."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from detbench.core.data.provenance import Diagnostics, RecordLocator
from detbench.io.files.numbers import parse_float
from detbench.io.readers.base import ImageSize, ReadContext
from detbench.utils.exceptions import format_count, format_value
from detbench.utils.messages import Message, Option
lazy from detbench.geometry.oriented_boxes import Quads

type _Records = dict[int, dict[str, Any]]  # keyed by the index in the file's annotations


def normalize_annotations(
    annotations: list[Any],
    class_names: Mapping[Any, object],
    get_image_sizes: Callable[[], Mapping[Any, ImageSize | None]],
    context: ReadContext,
    diagnostics: Diagnostics,
) -> tuple[list[Any], bool]:
    """Resolve relative boxes, rotated boxes and the markers of empty images.

    Args:
        annotations: JSON data, which is modified in place; may be empty. Invalid records are kept.
        class_names: category id -> name.
        get_image_sizes: returns image id -> (width, height). Only relative boxes need it.
        context: the shape to read.
        diagnostics: receives a notice or an error for each extension that was found.

    Returns:
        The annotations that describe an object, and whether their boxes are normalised.
    """
    records = {
        index: record
        for index, record in enumerate(annotations)
        if isinstance(record, dict)
        and isinstance(record.get("image_id"), (int, float, str))
        and isinstance(record.get("category_id"), (int, float, str))
    }
    is_normalised = _resolve_relative_boxes(records, get_image_sizes, diagnostics)
    _resolve_rotations(records, context, diagnostics)
    if marker_indices := _find_empty_markers(records, class_names):
        diagnostics.notices.append(
            f"Took {format_count(len(marker_indices), 'annotation')} of the category 'empty' "
            "without a box as marking a background image."
        )
        indices = [index for index in range(len(annotations)) if index not in marker_indices]
        diagnostics.locate_row = RecordLocator("annotation", [index + 1 for index in indices])
        annotations = [annotations[index] for index in indices]
    return annotations, is_normalised


def _find_empty_markers(records: _Records, class_names: Mapping[Any, object]) -> set[int]:
    """Return the indices of the records of the category "empty", unless one of them has a shape."""
    class_ids = {key for key, name in class_names.items() if str(name).strip().lower() == "empty"}
    markers = {index for index, record in records.items() if record["category_id"] in class_ids}
    keys = ("bbox", "segmentation", "keypoints", "poly")
    return set() if any(records[index].get(key) for index in markers for key in keys) else markers


def _parse_box(value: object) -> list[float] | None:
    numbers = [parse_float(str(item)) for item in value] if isinstance(value, list) else []
    return numbers if len(numbers) == 4 and None not in numbers else None  # type: ignore[return-value]


def _resolve_relative_boxes(
    records: _Records,
    get_image_sizes: Callable[[], Mapping[Any, ImageSize | None]],
    diagnostics: Diagnostics,
) -> bool:
    """Set `bbox` from `bbox_relative`, and return True if it could not be scaled to pixels."""
    boxes = {
        index: record["bbox_relative"]
        for index, record in records.items()
        if record.get("bbox_relative") and not record.get("bbox")
    }
    if not boxes:
        return False
    image_sizes = get_image_sizes()
    unsized_indices = [index for index in boxes if not image_sizes.get(records[index]["image_id"])]
    if unsized_indices and any(record.get("bbox") for record in records.values()):
        diagnostics.errors.add(
            "Annotations with bbox_relative in an image of unknown size, among others in pixels",
            "Add the width and height of their images.",
            map(diagnostics.locate_row, unsized_indices),
            len(unsized_indices),
        )
    for index, value in boxes.items():
        record = records[index]
        size = None if unsized_indices else image_sizes[record["image_id"]]
        box = _parse_box(value)
        record["bbox"] = [a * b for a, b in zip(box, size * 2)] if box and size else value
    diagnostics.notices.append(f"Read bbox_relative for {format_count(len(boxes), 'annotation')}.")
    return bool(unsized_indices)


def _resolve_rotations(records: _Records, context: ReadContext, diagnostics: Diagnostics) -> None:
    """Handle CVAT's `rotation`: the clockwise rotation of `bbox` about its centre, in degrees."""
    rotated_boxes = {}
    for index, record in records.items():
        attributes = record.get("attributes")
        if isinstance(attributes, dict) and not (record.get("poly") or record.get("segmentation")):
            degrees = parse_float(str(attributes.get("rotation")))
            if degrees is not None and (box := _parse_box(record.get("bbox"))):
                x, y, width, height = box
                rotated_boxes[index] = (x + width / 2, y + height / 2, width, height, degrees)
    if context.iou_type != "obb":
        rotated_boxes = {index: box for index, box in rotated_boxes.items() if box[4] % 180}
    if not rotated_boxes or context.iou_type not in ("bbox", "obb"):
        return
    with np.errstate(all="ignore"):  # validation reports non-finite corners
        quads = Quads.from_rotated([*rotated_boxes.values()], angle="degrees", clockwise=True)
    box_count = format_count(len(rotated_boxes), "rotated box")
    if context.iou_type == "obb":
        for index, corners in zip(rotated_boxes, quads.points.reshape(-1, 8).tolist()):
            records[index]["poly"] = corners
    elif context.uses_rotated_bounds:
        for index, bounds in zip(rotated_boxes, quads.compute_bounds().tolist()):
            records[index]["bbox"] = bounds
        diagnostics.settings.append("rotated-boxes:bounds")
        diagnostics.notices.append(f"Used the bounds of {box_count}.")
    elif context.is_box_format_given:
        diagnostics.notices.append(f"Did not apply the rotation of {box_count}.")
    else:
        diagnostics.errors.add(
            "Annotations whose bbox is rotated by attributes.rotation, as CVAT exports them",
            Message(
                t"Pass {Option(f'{context.role}_format', 'cvat-coco')} to score their bounds, "
                t"{Option('iou_type', 'obb')} to score the rotated boxes, or "
                t"{Option(f'{context.role}_layout', 'xywh')} to score each bbox unrotated."
            ),
            (
                f"{diagnostics.locate_row(index)} "
                f"(image {format_value(records[index]['image_id'])}): {box[4]:g} degrees"
                for index, box in rotated_boxes.items()
            ),
            len(rotated_boxes),
        )
