"""Resolve and check the layout of box coordinates, using only the values of one input."""

import re
from typing import Any, NamedTuple

import numpy as np

from detbench.geometry.box_ops import (
    BOX_FORMATS,
    BoxFormat,
    are_all_valid,
    convert_boxes,
    find_negative_sizes,
    looks_normalised,
    sample_rows,
)
from detbench.io.readers.raw_boxes import RawBoxes
from detbench.utils.arrays import FloatArray
from detbench.utils.exceptions import InputError, format_count, format_value
from detbench.utils.messages import Message, Option

BOUNDS_TOLERANCE = 0.05  # the fraction of the image size by which a box may exceed the image
_MAX_INVERTED_FRACTION = 0.01  # Darknet inverts fewer boxes; more may have another cause

# Token of a layout string -> (the field of `Layout`, its value).
_FIELD_BY_TOKEN: frozendict[str, tuple[str, Any]] = frozendict(
    {
        "xyxy": ("box_format", "xyxy"),
        "xywh": ("box_format", "xywh"),
        "cxcywh": ("box_format", "cxcywh"),
        "pixels": ("normalised", False),
        "normalised": ("normalised", True),
        "score-first": ("score_first", True),
        "score-last": ("score_first", False),
    }
)


class Layout(NamedTuple):
    """The meaning of a row's numbers. A field that is None is left to the file format.

    Attributes:
        box_format: "xyxy", "xywh" or "cxcywh".
        normalised: True for fractions of the image size, False for pixels.
        score_first: for five unnamed numbers, whether the score precedes the box.
    """

    box_format: BoxFormat | None = None
    normalised: bool | None = None
    score_first: bool | None = None

    @classmethod
    def parse(cls, text: str | None, option_name: str) -> Layout:
        """Parse a value of `option_name`, such as "xywh,normalised". None or "" sets no field.

        Raises:
            InputError: a token of `text` is unknown or contradicts another.
        """
        fields: dict[str, Any] = {}
        for token in re.findall(r"[^\s,]+", str(text or "").lower().replace("ized", "ised")):
            field = _FIELD_BY_TOKEN.get(token)
            if field is None or fields.setdefault(*field) != field[1]:
                raise InputError(
                    t"The layout {format_value(text)} is invalid. A layout is a comma-separated "
                    t"list with at most one each of xyxy, xywh or cxcywh; pixels or normalised; "
                    t"score-first or score-last. Correct {Option(option_name)}."
                )
        return cls(**fields)

    def __str__(self) -> str:
        return ",".join(
            token
            for token, (field_name, value) in _FIELD_BY_TOKEN.items()
            if getattr(self, field_name) == value
        )


def resolve_layout(raw: RawBoxes, requested_layout: Layout) -> Layout:
    """Return the layout of `raw`: as requested, else as its format defines, else as inferred.

    Without rows, the inferred layout is xyxy in pixels.
    """
    normalised = requested_layout.normalised
    if normalised is None:
        normalised = looks_normalised(raw.boxes) if raw.normalised is None else raw.normalised
    box_format = requested_layout.box_format or raw.box_format
    if box_format is None:
        # One inverted box is an error in an xyxy file. Many indicate an xywh file.
        inverted_count = np.count_nonzero(find_negative_sizes(raw.boxes, "xyxy"))
        looks_like_xywh = inverted_count >= max(2, len(raw.boxes) / 4)
        box_format = "cxcywh" if normalised else "xywh" if looks_like_xywh else "xyxy"
    return Layout(box_format, normalised, raw.score_first)


def flatten_clipped_boxes(raw: RawBoxes, layout: Layout, image_sizes: FloatArray) -> None:
    """Give zero width or height to the xyxy boxes of `raw` that clipping inverted.

    Darknet clips each corner in one direction only, so a box entirely outside the image gets ymin 1
    and a negative ymax. The VOC devkit counts it as a false positive, which its flattened form is
    too. Nothing changes unless clipping explains every inverted box.

    Args:
        raw: the detections. `raw.boxes` is replaced by a corrected copy, with a notice.
        layout: the resolved layout. Normalised boxes are never changed.
        image_sizes: (distinct image ids, 2) width and height; NaN where unknown.
    """
    rows = np.flatnonzero(find_negative_sizes(raw.boxes, "xyxy"))
    if layout.normalised or not len(rows):
        return
    start, end = raw.boxes[rows, :2], raw.boxes[rows, 2:]
    limit = image_sizes[raw.image_ids.codes[rows]]
    is_start_clipped = (end < start) & ((start == 0) | (start == 1))
    is_end_clipped = (end < start) & ((end == limit) | (end == limit - 1))
    if (is_start_clipped | is_end_clipped | (end >= start)).all():
        location = raw.diagnostics.locate_row(int(rows[0]))
        if len(rows) > _MAX_INVERTED_FRACTION * len(raw.boxes):
            raw.diagnostics.guesses.append(f"{location} has a negative size")
        raw.boxes = raw.boxes.copy()
        raw.boxes[rows] = np.hstack(
            [np.where(is_start_clipped, end, start), np.where(is_end_clipped, start, end)]
        )
        raw.diagnostics.notices.append(
            f"Counted as false positives: {format_count(len(rows), 'box')} outside the image with "
            f"one corner clipped past the other, such as {location}."
        )


def report_assumed_layout(raw: RawBoxes, layout: Layout, requested_layout: Layout) -> None:
    """Add a notice if `raw` has rows and its box format or its normalisation was inferred."""
    is_format_stated = requested_layout.box_format or raw.box_format
    are_units_stated = requested_layout.normalised is not None or raw.normalised is not None
    assumed = str(
        Layout(
            box_format=None if is_format_stated else layout.box_format,
            normalised=True if layout.normalised and not are_units_stated else None,
        )
    )
    if assumed and len(raw.boxes):
        if assumed != "xyxy":
            raw.diagnostics.guesses.append(f"its boxes look like {assumed}")
        raw.diagnostics.notices.append(
            Message(
                t"Read the boxes of {raw.diagnostics.name} as {assumed}. "
                t"{Option(raw.diagnostics.layout_option)} sets another layout."
            )
        )


def scale_to_pixels(boxes: FloatArray, image_sizes: FloatArray) -> FloatArray:
    """Multiply (N, 4) normalised `boxes` of any format by (N, 2) `image_sizes`. N may be 0."""
    with np.errstate(over="ignore", invalid="ignore"):
        return np.asarray(boxes * np.tile(image_sizes, 2))


def check_shapes(raw: RawBoxes) -> None:
    """Raise `InputError` if over 90% of at least 8 sampled outlines in `raw` self-intersect.

    Random corners, as from an untrained model, self-intersect only half of the time.
    """
    assert raw.shapes is not None
    is_intersecting = raw.shapes[sample_rows(len(raw.shapes))].find_self_intersections()
    if len(is_intersecting) >= 8 and is_intersecting.mean() > 0.9:
        raise InputError(
            t"{raw.diagnostics.name}: the outlines self-intersect, so their corners are out of "
            t"order. List them clockwise or anticlockwise, or pass {Option('as_given', True)}."
        )


def check_image_bounds(
    raw: RawBoxes, rows: slice, layout: Layout, image_sizes: FloatArray, *, is_ground_truth: bool
) -> None:
    """Check whether many boxes exceed their image, although in another box format they would fit.

    A weak detector's boxes exceed the image too, so for detections only xyxy is tried: real widths
    and heights are almost never all larger than their x and y. Fewer than 8 boxes always pass.

    Args:
        raw: the boxes.
        rows: the S rows to examine.
        layout: the resolved layout of `raw`.
        image_sizes: (S, 2) width and height; NaN where unknown.
        is_ground_truth: True to try every box format.

    Raises:
        InputError: over 25% of the boxes exceed their image, and under 2% would in another format.
    """
    extents = np.ones_like(image_sizes) if layout.normalised else image_sizes
    has_size = ~np.isnan(extents[:, 0])
    boxes, extents = raw.boxes[rows][has_size], np.tile(extents[has_size], 2)

    def compute_outside_fraction(box_format: BoxFormat) -> float:
        corners = convert_boxes(boxes, box_format, "xyxy") / extents
        return float((np.abs(corners - 0.5) > 0.5 + BOUNDS_TOLERANCE).any(axis=1).mean())

    assert layout.box_format
    for box_format in BOX_FORMATS:
        is_testable = (
            len(boxes) >= 8 if box_format == "xyxy" else is_ground_truth and len(boxes) >= 50
        )
        if is_testable and box_format != layout.box_format and are_all_valid(boxes, box_format):
            outside_fraction = compute_outside_fraction(layout.box_format)
            if outside_fraction > 0.25 and compute_outside_fraction(box_format) < 0.02:
                raise InputError(
                    t"{raw.diagnostics.name}: read as {layout.box_format}, {outside_fraction:.0%} "
                    t"of the boxes exceed their image, but read as {box_format} they fit. "
                    t"{raw.diagnostics.locate_row(0)} is {raw.boxes[0].tolist()}. "
                    t"Pass {Option(raw.diagnostics.layout_option, box_format)}, or "
                    t"{Option('as_given', True)} to score them as they are."
                )
