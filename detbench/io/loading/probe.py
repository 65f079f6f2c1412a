"""Measure how well a sample of top-scoring detections overlaps the objects."""

from typing import NamedTuple

import numpy as np

from detbench.core.data.containers import GroundTruth
from detbench.geometry.box_index import BoxIndex
from detbench.utils.arrays import BoolArray, FloatArray, Int32Array, Int64Array

# Good detectors reach this IoU routinely, and random boxes almost never.
CLOSE_IOU = 0.7
_MAX_PAIR_COUNT = 1 << 20


class ProbePairs(NamedTuple):
    """P overlapping pairs of a detection and an object in one image, regardless of class.

    Attributes:
        detection_indices: (P,) indices into the sample.
        object_indices: (P,) rows of the ground truth.
        overlaps: (P,) IoU values.
    """

    detection_indices: Int64Array
    object_indices: Int64Array
    overlaps: FloatArray


class Interpretation(NamedTuple):
    """One way to read S sampled detections and the M objects.

    Attributes:
        object_boxes: (M, 4) xywh.
        detection_boxes: (S, 4) xywh, in the same units.
        image_indices: (S,) each detection's index in the ground truth's images.
        parameter_count: the number of parameters that were estimated from these boxes.
        is_conventional: False if it is unusual, as an input size of 638 is, and so loses near ties.
    """

    object_boxes: FloatArray
    detection_boxes: FloatArray
    image_indices: Int32Array
    parameter_count: int = 0
    is_conventional: bool = True

    def find_pairs(self, ground_truth: GroundTruth, min_iou: float = CLOSE_IOU) -> ProbePairs:
        """Return the sampled detections and the objects of `ground_truth` that reach `min_iou`."""
        return find_close_pairs(
            self.object_boxes,
            ground_truth.instances.image,
            self.detection_boxes,
            self.image_indices,
            len(ground_truth.images),
            min_iou,
        )


def select_top_scores(scores: FloatArray, row_mask: BoolArray | None, count: int) -> Int64Array:
    """Return about `count` ascending rows with the highest scores, evenly spaced among ties.

    Args:
        scores: (N,) confidence scores. With N <= `count`, every eligible row is returned.
        row_mask: (N,) the eligible rows, or None for all.
        count: the target number of rows, at least 1.
    """
    if row_mask is not None:
        rows = np.flatnonzero(row_mask)
        return rows[select_top_scores(scores[rows], None, count)]
    if len(scores) <= count:
        return np.arange(len(scores))
    step = 1 + len(scores) // (16 * count)
    sample = np.sort(scores[:: step | 1])
    rows = np.flatnonzero(scores >= sample[-max(1, count // step)])
    return rows[:: max(1, len(rows) // count)]


def find_close_pairs(
    object_boxes: FloatArray,
    object_images: Int32Array,
    detection_boxes: FloatArray,
    detection_images: Int32Array,
    image_count: int,
    min_iou: float,
) -> ProbePairs:
    """Find the pairs whose IoU is at least `min_iou`, stopping after about a million.

    Args:
        object_boxes: (M, 4) xywh.
        object_images: (M,) image indices.
        detection_boxes: (S, 4) xywh.
        detection_images: (S,) image indices.
        image_count: the number of images.
        min_iou: the inclusive threshold, above 0.

    Returns:
        The pairs in the order of the detections; none if M or S is 0.
    """
    is_sampled_image = np.zeros(image_count, bool)
    is_sampled_image[detection_images] = True
    object_rows = np.flatnonzero(is_sampled_image.take(object_images))
    box_index = BoxIndex(
        object_boxes.take(object_rows, axis=0),
        object_images.take(object_rows),
        image_count,
        np.zeros(len(object_rows), bool),
        detection_boxes,
        inclusive_pixels=False,
    )
    blocks = [ProbePairs(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))]
    for detections, objects, overlaps in box_index.find_candidates(
        np.arange(len(detection_boxes), dtype=np.int32), detection_images, min_iou
    ):
        blocks.append(
            ProbePairs(detections.astype(np.int64), object_rows.take(objects), overlaps.copy())
        )
        if sum(len(block.overlaps) for block in blocks) > _MAX_PAIR_COUNT:
            break
    return ProbePairs(*map(np.concatenate, zip(*blocks)))


def is_decisive(win_count: int, loss_count: int, trial_count: int) -> bool:
    """Return whether an alternative wins more often than a weak detector could by chance."""
    is_frequent = win_count >= min(max(5, 0.4 * trial_count), max(20, 0.15 * trial_count))
    return is_frequent and win_count >= 5 * loss_count
