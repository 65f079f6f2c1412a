"""Distinguish YOLO pose lines from polygons, since `save_txt` states neither in its files.

A pose line is a class, a centre box, K keypoints of 2 or 3 numbers, and any score.
"""

from collections.abc import Sequence

import numpy as np

from detbench.utils.arrays import BoolArray, FloatArray

_BOX_PADDING = 0.25  # of the box's size, on each side: keypoints can lie just outside their box
_BORDER_TOLERANCE = 0.02
_MIN_FITTING_FRACTION = 0.8
_MIN_KEYPOINT_CONFIDENCE = 0.5
# A few triangles or quadrilaterals can fit the pose layout by chance.
_MIN_QUAD_LINE_COUNT = 10
_MAX_SAMPLED_LINE_COUNT = 1000


def has_keypoints(lines: Sequence[str], has_scores: bool) -> bool:
    """Return whether a sample of `lines` fits the pose layout, and fits it better than polygons.

    Args:
        lines: data lines without track ids. The result is False if there are none.
        has_scores: whether the last field of each line is a score.
    """
    if not lines:
        return False
    sample = lines[:: len(lines) // _MAX_SAMPLED_LINE_COUNT + 1]
    try:
        values = np.loadtxt([line.replace(",", ".") for line in sample], comments=None, ndmin=2)
    except ValueError:  # polygons differ in length
        return False
    values = values[:, 1 : -1 if has_scores else None]
    line_count, number_count = values.shape
    if number_count < 6 or not np.isfinite(values).all() or np.abs(values).max() > 2:
        return False
    boxes, tail = values[:, :4], values[:, 4:]
    flags = tail[:, 2::3]
    if tail.shape[1] % 3 == 0 and np.isin(flags, (0, 1, 2)).all() and (flags == 2).any():
        return True
    # An odd number of values can be a polygon too, with a score or a track id more or less.
    vertices = values[:, : number_count // 2 * 2].reshape(line_count, -1, 2)
    is_inside = _find_points_inside(vertices, boxes)
    # A polygon's second vertex lies among the others. A box's width and height need not.
    is_compact = min(is_inside[:, 1].mean(), is_inside.mean()) > _MIN_FITTING_FRACTION
    if is_compact or (vertices.shape[1] <= 4 and line_count < _MIN_QUAD_LINE_COUNT):
        return False
    is_in_image = np.abs(boxes[:, :2] - 0.5) + boxes[:, 2:] / 2 <= 0.5 + _BORDER_TOLERANCE
    return bool(is_in_image.all(axis=1).mean() >= _MIN_FITTING_FRACTION) and any(
        _are_keypoints_inside(tail.reshape(line_count, -1, size), boxes)
        for size in (2, 3)
        if tail.shape[1] % size == 0
    )


def _are_keypoints_inside(keypoints: FloatArray, boxes: FloatArray) -> bool:
    """Return whether most visible (N, K, 2 or 3) `keypoints` lie in their (N, 4) centre `boxes`."""
    is_visible = (keypoints[:, :, :2] > 0).any(axis=2)
    is_visible &= (keypoints[:, :, 2:] >= _MIN_KEYPOINT_CONFIDENCE).all(axis=2)
    is_inside = _find_points_inside(keypoints[:, :, :2], boxes)[is_visible]
    return bool(len(is_inside) and is_inside.mean() > _MIN_FITTING_FRACTION)


def _find_points_inside(points: FloatArray, boxes: FloatArray) -> BoolArray:
    """Return the (N, K) mask of the (N, K, 2) `points` within their padded centre `boxes`."""
    distances = np.abs(points - boxes[:, None, :2])
    return np.asarray((distances <= boxes[:, None, 2:] * (0.5 + _BOX_PADDING)).all(axis=2))
