"""Conversion, measurement and validation of (N, 4) arrays of boxes, where N can be 0."""

from typing import Literal, get_args

import numpy as np

from detbench.utils.arrays import BoolArray, FloatArray
from detbench.utils.choices import validate_choice

BoxFormat = Literal["xyxy", "xywh", "cxcywh"]
BOX_FORMATS: tuple[BoxFormat, ...] = get_args(BoxFormat)

# Far larger than any image, and small enough that no area overflows.
MAX_COORDINATE = 1e15
_MAX_SAMPLE_SIZE = 512


def validate_box_format(name: str) -> BoxFormat:
    """Return `name` in lower case, or raise `InputError` if it is not in `BOX_FORMATS`."""
    return validate_choice(name, BOX_FORMATS, "box format")


def convert_boxes(boxes: FloatArray, source: BoxFormat, target: BoxFormat) -> FloatArray:
    """Convert (N, 4) `boxes` from `source` to `target`. Equal formats return the same array."""
    if source == target:
        return boxes
    converted = boxes.copy()
    for axis in (0, 1):  # column by column: NumPy is slow on an inner axis of length 2
        start, size = converted[:, axis], converted[:, axis + 2]
        if source == "xyxy":
            size -= start
        elif source == "cxcywh":
            start -= size / 2
        if target == "xyxy":
            size += start
        elif target == "cxcywh":
            start += size / 2
    return converted


def compute_side_lengths(boxes: FloatArray, box_format: BoxFormat) -> tuple[FloatArray, FloatArray]:
    """Return the (N,) widths and heights of (N, 4) `boxes`. They can be views of `boxes`."""
    if box_format == "xyxy":
        return boxes[:, 2] - boxes[:, 0], boxes[:, 3] - boxes[:, 1]
    return boxes[:, 2], boxes[:, 3]


def compute_areas(boxes: FloatArray, box_format: BoxFormat) -> FloatArray:
    """Return the (N,) products of width and height of (N, 4) `boxes`."""
    with np.errstate(invalid="ignore", over="ignore"):  # `find_non_finite` reports such boxes
        width, height = compute_side_lengths(boxes, box_format)
        return width * height


def find_non_finite(boxes: FloatArray) -> BoolArray:
    """Return an (N,) mask of the `boxes` with NaN or a magnitude above `MAX_COORDINATE`."""
    return np.asarray(~(np.abs(boxes) <= MAX_COORDINATE).all(axis=1))


def find_negative_sizes(boxes: FloatArray, box_format: BoxFormat) -> BoolArray:
    """Return an (N,) mask of the (N, 4) `boxes` whose width or height is negative."""
    with np.errstate(invalid="ignore", over="ignore"):
        width, height = compute_side_lengths(boxes, box_format)
    return (width < 0) | (height < 0)


def are_all_valid(boxes: FloatArray, box_format: BoxFormat) -> bool:
    """Return whether `find_non_finite` and `find_negative_sizes` flag no row, faster than they."""
    minimum = boxes.min(initial=0)
    if not (minimum >= -MAX_COORDINATE and boxes.max(initial=0) <= MAX_COORDINATE):
        return False
    sizes_are_nonnegative = minimum >= 0 and box_format != "xyxy"
    return sizes_are_nonnegative or not find_negative_sizes(boxes, box_format).any()


def sample_rows(row_count: int) -> slice:
    """Return a slice that selects up to 512 evenly spaced rows out of `row_count`."""
    return slice(None, None, 1 + row_count // _MAX_SAMPLE_SIZE)


def looks_normalised(boxes: FloatArray) -> bool:
    """Return whether (N, 4) `boxes` appear to be fractions of the image size; False if N is 0.

    Among a sample's finite non-zero values, one must be fractional, and fewer than 5% may exceed
    1.5 in magnitude. That limit allows for boxes that extend beyond the image.
    """
    sample = np.abs(boxes[sample_rows(len(boxes))])
    sample = sample[(sample > 0) & (sample < np.inf)]
    return bool(20 * np.count_nonzero(sample > 1.5) < len(sample) and (sample % 1).any())
