"""Decide whether an alternative interpretation fits the objects better than chance or bias would.

Evidence is counted per object, because the detections on one object are not independent.
"""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from detbench.core.data.containers import GroundTruth
from detbench.io.loading.probe import CLOSE_IOU, Interpretation, find_close_pairs
from detbench.utils.arrays import BoolArray, FloatArray, Int64Array

MIN_WIN_COUNT = 3
# The thresholds at which weak, ordinary and precise detectors give the most evidence.
_IOU_THRESHOLDS = (0.5, 0.6, CLOSE_IOU, 0.8, 0.9)
_MIN_IOU_GAIN = 0.1  # a smaller difference between two interpretations is a tie
_PARAMETER_COST = 0.15  # the fit that an estimated parameter gains by overfitting
# An unconventional parameter can absorb the detector's bias, and so this fraction of its error.
_BIAS_FRACTION = 0.15
_PERMUTATION_COUNT = 12
_MIN_EXPECTED_COUNT = 0.15  # a few permutations cannot show that chance matches are impossible
_MIN_LOG_LIKELIHOOD_RATIO = 7
_MIN_WIN_RATIO = 3
# The largest systematic errors that are attributed to the detector. Centres read as corners are
# displaced by 0.5 of the box size.
_MAX_RELATIVE_SHIFT, _MAX_SIZE_RATIO, _MAX_SHIFT_PER_EXTENT = 0.4, 2, 0.05


class Evidence(NamedTuple):
    """The winning alternative, the number of objects that it improves, and a row of the sample."""

    alternative_index: int
    object_count: int
    example: int


def find_decisive_alternative(
    current: Interpretation,
    alternatives: Sequence[Interpretation],
    ground_truth: GroundTruth,
    sizes: FloatArray,
) -> Evidence | None:
    """Select the alternative that fits best, and test it against `current`.

    Args:
        current: S sampled detections as they were read.
        alternatives: other interpretations of them. The first wins a tie.
        ground_truth: supplies the image of each object.
        sizes: (S, 2) the size of each detection's image in its units, or ones if any is unknown.

    Returns:
        The evidence, or None if there is no alternative or the best one is not decisive.
    """
    if not alternatives:
        return None
    overlaps = _compute_object_overlaps([current, *alternatives], ground_truth)
    is_matched = overlaps[1:] >= _IOU_THRESHOLDS[0]
    fits = ((overlaps[1:] - _IOU_THRESHOLDS[0]) * is_matched).sum(axis=1)
    residuals = ((1 - overlaps[1:]) * is_matched).sum(axis=1)
    costs = [
        _PARAMETER_COST * alternative.parameter_count
        + (0 if alternative.is_conventional else _PARAMETER_COST + _BIAS_FRACTION * residual)
        for alternative, residual in zip(alternatives, residuals.tolist())
    ]
    index = int((fits - costs).round(6).argmax())
    best = alternatives[index]
    win_count = np.count_nonzero(_find_wins(overlaps[index + 1], overlaps[0]))
    loss_count = np.count_nonzero(_find_wins(overlaps[0], overlaps[index + 1]))
    if win_count < MIN_WIN_COUNT or win_count <= loss_count:
        return None
    if not _exceeds_chance(current, best, ground_truth, sizes):
        return None
    rows, objects = _pair_with_nearest_objects(current, best, ground_truth)
    boxes, object_boxes = current.detection_boxes[rows], current.object_boxes[objects]
    best_ious = _compute_ious(best.detection_boxes[rows], best.object_boxes[objects])
    has_same_images = np.array_equal(current.image_indices, best.image_indices)
    if has_same_images and _compute_debiased_fit(boxes, object_boxes) >= 0.99 * best_ious.sum():
        return None
    example = rows[(best_ious - _compute_ious(boxes, object_boxes)).argmax()]
    return Evidence(index, int(win_count), int(example))


def _compute_object_overlaps(
    interpretations: Sequence[Interpretation], ground_truth: GroundTruth
) -> FloatArray:
    """Return each object's best IoU as (interpretations, objects), omitting unmatched objects."""
    columns, start = [], 0
    for _, members in groupby(interpretations, lambda member: id(member.object_boxes)):
        group = list(members)
        pairs = find_close_pairs(
            group[0].object_boxes,
            ground_truth.instances.image,
            np.concatenate([member.detection_boxes for member in group]),
            np.concatenate([member.image_indices for member in group]),
            len(ground_truth.images),
            _IOU_THRESHOLDS[0] - _MIN_IOU_GAIN,
        )
        indices = start + pairs.detection_indices // len(group[0].image_indices)
        columns.append((indices, pairs.object_indices, pairs.overlaps))
        start += len(group)
    indices, objects, ious = map(np.concatenate, zip(*columns))
    matched_objects, object_codes = np.unique(objects, return_inverse=True)
    overlaps = np.zeros((len(interpretations), len(matched_objects)))
    np.maximum.at(overlaps.reshape(-1), indices * len(matched_objects) + object_codes, ious)
    return overlaps


def _find_wins(
    ious: FloatArray, baseline_ious: FloatArray, threshold: float = _IOU_THRESHOLDS[0]
) -> BoolArray:
    """Return a mask of the `ious` that reach `threshold` and clearly exceed `baseline_ious`."""
    return (ious >= threshold) & (ious > baseline_ious + _MIN_IOU_GAIN)


def _exceeds_chance(
    current: Interpretation, best: Interpretation, ground_truth: GroundTruth, sizes: FloatArray
) -> bool:
    """Test the objects that `best` wins against those that it loses, and those won by chance.

    Chance is measured by moving the detections to other images, which preserves whatever an
    untrained model's boxes share with the objects' typical size and position.
    """
    images, first_rows, codes = np.unique(best.image_indices, True, True)
    permutations = []
    for shift in range(1, min(len(images), _PERMUTATION_COUNT + 1)):
        rows = first_rows[(codes + shift) % len(images)]
        boxes = best.detection_boxes * np.tile(sizes[rows] / sizes, 2)
        permutations.append(Interpretation(best.object_boxes, boxes, best.image_indices[rows]))
    overlaps = _compute_object_overlaps([current, best, *permutations], ground_truth)
    baseline_ious, ious, chance_ious = overlaps[0], overlaps[1], overlaps[2:]
    trial_count = min(len(codes), int(np.isin(ground_truth.instances.image, images).sum()))
    for threshold in _IOU_THRESHOLDS:
        # Estimated parameters can fit a few objects by construction.
        win_count = int(_find_wins(ious, baseline_ious, threshold).sum()) - best.parameter_count**2
        loss_count = int(_find_wins(baseline_ious, ious, threshold).sum())
        # Chance cannot be measured in one image, or in the frames of a static scene.
        if threshold >= 0.8 and win_count >= max(5, 0.6 * trial_count, 5 * loss_count):
            return True
        if not permutations:
            chance_count = (1 - threshold) * trial_count / 2
        else:
            chance_count = _find_wins(chance_ious, baseline_ious, threshold).sum(axis=1).mean()
        expected_count = max(chance_count, loss_count) + _MIN_EXPECTED_COUNT
        if win_count >= _MIN_WIN_RATIO * expected_count:
            poisson_ratio = win_count * (math.log(win_count / expected_count) - 1) + expected_count
            if poisson_ratio >= _MIN_LOG_LIKELIHOOD_RATIO:
                return True
    return False


def _pair_with_nearest_objects(
    current: Interpretation, best: Interpretation, ground_truth: GroundTruth
) -> tuple[Int64Array, Int64Array]:
    """Return sample rows and objects that are each other's best match in either interpretation."""
    pairs = (interpretation.find_pairs(ground_truth, 0.1) for interpretation in (current, best))
    rows, objects, ious = map(np.concatenate, zip(*pairs))
    order = np.argsort(-ious, kind="stable")
    rows, objects = rows[order], objects[order]
    mutual = np.intersect1d(np.unique(rows, True)[1], np.unique(objects, True)[1])
    return rows[mutual], objects[mutual]


def _compute_debiased_fit(boxes: FloatArray, object_boxes: FloatArray) -> float:
    """Return the total IoU of (P, 4) xywh pairs after removing a plausible bias, or else 0.

    The bias is the median error, either relative to the box size or in absolute units.
    """
    errors, sides = boxes - object_boxes, np.tile(object_boxes[:, 2:], 2)
    relative_bias = np.median(errors / sides, axis=0)
    size_ratios, fits = 1 + relative_bias[2:], [0.0]
    if (np.abs(relative_bias[:2] + relative_bias[2:] / 2) <= _MAX_RELATIVE_SHIFT).all() and (
        np.abs(np.log(size_ratios)) <= math.log(_MAX_SIZE_RATIO)
    ).all():
        corrections = relative_bias * np.tile(boxes[:, 2:] / size_ratios, 2)
        fits.append(_compute_ious(boxes - corrections, object_boxes).sum())
    absolute_bias = np.median(errors, axis=0)
    extent = (object_boxes[:, :2] + object_boxes[:, 2:]).max()
    if (np.abs(absolute_bias) <= _MAX_SHIFT_PER_EXTENT * extent).all():
        fits.append(_compute_ious(boxes - absolute_bias, object_boxes).sum())
    return max(fits)


def _compute_ious(boxes: FloatArray, other_boxes: FloatArray) -> FloatArray:
    """Return the (P,) IoUs of corresponding rows of two (P, 4) xywh arrays."""
    ends = np.minimum(boxes[:, :2] + boxes[:, 2:], other_boxes[:, :2] + other_boxes[:, 2:])
    intersections = np.maximum(ends - np.maximum(boxes[:, :2], other_boxes[:, :2]), 0).prod(axis=1)
    areas = boxes[:, 2:].prod(axis=1) + other_boxes[:, 2:].prod(axis=1)
    return np.asarray(np.nan_to_num(intersections / (areas - intersections)))
