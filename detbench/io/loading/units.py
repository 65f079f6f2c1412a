"""Convert detections to the ground truth's units: pixels, or fractions of the image size."""

from collections.abc import Sequence

import numpy as np

from detbench.core.data.containers import GroundTruth
from detbench.geometry.box_ops import looks_normalised, sample_rows
from detbench.io.loading.image_lookup import UNKNOWN, ImageLookup
from detbench.io.loading.transform import Transform
from detbench.io.readers.raw_boxes import RawBoxes
from detbench.utils.arrays import FloatArray
from detbench.utils.exceptions import InputError, format_value
from detbench.utils.messages import Message, Option

# The median of normalised coordinates is below 1, and that of pixel coordinates far above this.
_MIN_PIXEL_MEDIAN = 4


def find_image_sizes(
    raw: RawBoxes, lookup: ImageLookup, ground_truth: GroundTruth, codes: Sequence[int] | None
) -> FloatArray:
    """Return the (len(codes), 2) widths and heights of images, with NaN where one is unknown.

    Args:
        raw: the detections.
        lookup: the ground-truth image of each distinct image id.
        ground_truth: its image sizes take precedence over those in `raw`.
        codes: indices into the distinct image ids, or None for all of them.
    """
    image_ids, indices = raw.image_ids.values, lookup.indices
    if codes is not None:
        image_ids, indices = [image_ids[code] for code in codes], [indices[code] for code in codes]
    sizes = raw.metadata.get_image_sizes(image_ids)
    if not ground_truth.metadata.image_sizes or not ground_truth.images:
        return sizes
    ground_truth_sizes = (
        ground_truth.image_size_array[np.array(indices, np.intp)]
        if codes is None
        else ground_truth.metadata.get_image_sizes([ground_truth.images[i] for i in indices])
    )
    return np.where(np.isnan(ground_truth_sizes), sizes, ground_truth_sizes)


def find_required_sizes(
    raw: RawBoxes,
    normalised: bool,
    transform: Transform,
    lookup: ImageLookup,
    ground_truth: GroundTruth,
) -> FloatArray | None:
    """Find the image sizes that map the detections to the frame and units of `ground_truth`.

    Args:
        raw: the detections, with D distinct image ids. D may be 0.
        normalised: whether their boxes are fractions of the image size.
        transform: the parsed `dt_transform`.
        lookup: the ground-truth image of each distinct image id.
        ground_truth: its image sizes take precedence over those in `raw`.

    Returns:
        (D, 2) widths and heights, or None if none is required. An image of unknown size gets 1,
        and an error in `raw.diagnostics` if the ground truth has that image.
    """
    if normalised != ground_truth.normalised:
        reason = f"only the {'detections' if normalised else 'objects'} are normalised"
    elif transform.needs_image_sizes:
        reason = f"the transform {transform} depends on the size"
    else:
        return None
    sizes = find_image_sizes(raw, lookup, ground_truth, None)
    unsized_codes = np.flatnonzero(np.isnan(sizes[:, 0]) & (np.array(lookup.indices) != UNKNOWN))
    raw.diagnostics.errors.add(
        f"Images of unknown size, while {reason}",
        Message(
            t"Set {Option('image_sizes')} to the image directory, a CSV of file_name, width and "
            t"height, or one size such as 640x480."
        ),
        (format_value(raw.image_ids.values[code]) for code in unsized_codes.tolist()),
        len(unsized_codes),
    )
    return np.nan_to_num(sizes, nan=1.0)


def check_units(raw: RawBoxes, normalised: bool, ground_truth: GroundTruth) -> None:
    """Check a sample of the detections in `raw` against their units. No rows always pass.

    Raises:
        InputError: the coordinates contradict `normalised`, or they are pixels while those of
            `ground_truth` look normalised but were read as pixels.
    """
    boxes = raw.boxes[sample_rows(len(raw.boxes))]
    object_boxes = ground_truth.boxes[sample_rows(len(ground_truth))]
    if normalised:
        is_mismatch = _look_like_pixels(boxes)
    elif looks_normalised(boxes):
        is_mismatch = (
            ground_truth.normalised
            or _look_like_pixels(object_boxes)
            or (not len(ground_truth) and bool(ground_truth.metadata.image_sizes))
        )
    elif (
        not ground_truth.normalised and looks_normalised(object_boxes) and _look_like_pixels(boxes)
    ):
        raise InputError(
            t"The ground truth's boxes look normalised, but the detections are in pixels. "
            t"Scale one of them, or pass {Option('as_given', True)} to score them as they are."
        )
    else:
        return
    if is_mismatch:
        raise InputError(
            t"{raw.diagnostics.name}: the boxes should be "
            t"{'normalised' if normalised else 'in pixels'}, but most are not: "
            t"{raw.diagnostics.locate_row(0)} is {boxes[0].tolist()}. "
            t"Pass {Option('dt_layout', 'pixels' if normalised else 'normalised')}, or "
            t"{Option('as_given', True)} to score them as they are."
        )


def _look_like_pixels(boxes: FloatArray) -> bool:
    return bool(2 * np.count_nonzero(boxes > _MIN_PIXEL_MEDIAN) > boxes.size)
