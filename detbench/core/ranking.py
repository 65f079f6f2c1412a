"""Sort detections into rank order, and find the group of objects that each can match.

A group is the objects of one class in one image. A detection matches only within its group.
"""

from typing import NamedTuple

import numpy as np

from detbench.core.instances import GroundTruthInstances, MatchingInput
from detbench.core.protocols import Protocol
from detbench.geometry import box_ops
from detbench.utils import sorting, threads
from detbench.utils.arrays import BoolArray, FloatArray, Int32Array, Int64Array
from detbench.utils.jit import Kernel
from detbench.utils.sorting import SortOrder


class Groups(NamedTuple):
    """The non-empty groups, sorted by class and then image.

    Attributes:
        object_groups: (G,) each object's group index.
        image: (groups,) each group's image index.
        class_starts: (classes + 1,) the index of each class's first group.
    """

    object_groups: Int32Array
    image: Int32Array
    class_starts: Int64Array


class Ranking(NamedTuple):
    """N detections in rank order. `MatchRecords` describes the attributes that it shares.

    Attributes:
        rows: (N,) each detection's index in the `MatchingInput`.
        group: (N,) its group index; -1 if no object has its image and class, or it exceeds the cap.
    """

    rows: Int32Array
    class_starts: Int64Array
    scores: FloatArray
    image: Int32Array
    rank: Int32Array
    in_size_range: BoolArray
    group: Int32Array


def find_groups(objects: GroundTruthInstances, image_count: int, class_count: int) -> Groups:
    """Group `objects` by class and image. Without objects, there are no groups."""
    by_image, _ = sorting.sort_by_group(objects.image, image_count)
    by_class, _ = sorting.sort_by_group(objects.label.take(by_image), class_count)
    order = by_image.take(by_class)
    image, label = objects.image.take(order), objects.label.take(order)
    is_group_start = np.ones(len(order), bool)
    is_group_start[1:] = (image[1:] != image[:-1]) | (label[1:] != label[:-1])
    group_starts = np.flatnonzero(is_group_start)
    group_sizes = np.diff(group_starts, append=len(order))
    object_groups = np.empty(len(order), np.int32)
    object_groups[order] = np.arange(len(group_starts), dtype=np.int32).repeat(group_sizes)
    class_starts = np.searchsorted(label[group_starts], np.arange(class_count + 1))
    return Groups(object_groups, image[group_starts], class_starts)


def sort_detections(matching_input: MatchingInput, protocol: Protocol) -> SortOrder:
    """Sort the detections by class and descending score, with ties as in `protocol.score_tie`."""
    detections = matching_input.detections
    if protocol.score_tie == "image":
        tie_order, _ = sorting.sort_by_group(detections.image, len(matching_input.images))
    else:
        tie_order = np.arange(len(detections), dtype=np.int32)
    return sorting.sort_by_group_then_descending(
        tie_order, detections.label, len(matching_input.classes), detections.scores
    )


def rank_detections(
    matching_input: MatchingInput, protocol: Protocol, order: SortOrder, groups: Groups
) -> Ranking:
    """Compute each detection's rank, group and size flags. There may be no detections.

    Args:
        matching_input: the detections.
        protocol: gives the cap and the size ranges.
        order: the return value of `sort_detections`.
        groups: the return value of `find_groups`.
    """
    detections, image_count = matching_input.detections, len(matching_input.images)
    rows, class_starts, scores = order
    image, rank, group = np.empty((3, len(detections)), np.int32)
    in_size_range = np.empty((len(protocol.size_ranges), len(detections)), bool)
    size_limits = np.array(protocol.detection_ranges, np.float64)

    area_of_row = np.empty(len(detections)) if detections.areas is None else detections.areas

    def compute_areas(row_slice: slice) -> None:
        side_lengths = box_ops.compute_side_lengths(
            detections.boxes[row_slice], protocol.box_format
        )
        np.multiply(*side_lengths, out=area_of_row[row_slice])

    def rank_classes(classes: slice) -> None:
        next_index = np.zeros(image_count, np.int32)
        group_of_image = np.full(image_count, -1, np.int32)
        areas = np.empty(np.diff(class_starts[classes.start : classes.stop + 1]).max())
        _compute_ranks(
            classes.start,
            classes.stop,
            class_starts,
            rows,
            detections.image,
            area_of_row,
            protocol.caps[-1],
            size_limits,
            groups.class_starts,
            groups.image,
            out=(image, rank, group, in_size_range, next_index, group_of_image, areas),
        )

    if detections.areas is None:
        threads.map_row_slices(compute_areas, len(detections))
    thread_count = threads.choose_thread_count(len(detections))
    threads.map_tasks(rank_classes, threads.split_groups(class_starts, thread_count), thread_count)
    return Ranking(rows, class_starts, scores, image, rank, in_size_range, group)


@Kernel
def _compute_ranks(
    first_class: int,
    stop_class: int,
    class_starts: Int64Array,
    rows: Int32Array,
    image_of_row: Int32Array,
    area_of_row: FloatArray,
    cap: int,
    size_limits: FloatArray,
    class_group_starts: Int64Array,
    image_of_group: Int32Array,
    image: Int32Array,
    rank: Int32Array,
    group: Int32Array,
    in_size_range: BoolArray,
    next_index: Int32Array,
    group_of_image: Int32Array,
    areas: FloatArray,
) -> None:
    """Fill the columns of `Ranking` for the classes from `first_class` to before `stop_class`.

    Args:
        first_class: the first class index.
        stop_class: one past the last class index.
        class_starts: (classes + 1,) the index in `rows` of each class's first detection.
        rows: (N,) the detections' row indices, in rank order.
        image_of_row: (N,) image indices, in input order.
        area_of_row: (N,) areas, in input order.
        cap: the maximum number of detections per image and class.
        size_limits: (A, 2) the inclusive limits of each size range.
        class_group_starts: (classes + 1,) the index of each class's first group.
        image_of_group: (groups,) each group's image index.
        image: (N,) output.
        rank: (N,) output.
        group: (N,) output.
        in_size_range: (A, N) output.
        next_index: (images,) scratch, initially 0.
        group_of_image: (images,) scratch, initially -1.
        areas: scratch, with one item per detection of the largest class.
    """
    for label in range(first_class, stop_class):
        start, stop = class_starts[label], class_starts[label + 1]
        class_rows, class_images = rows[start:stop], image[start:stop]
        ranks, class_groups = rank[start:stop], group[start:stop]
        for offset in range(len(class_rows)):  # a separate loop, so that its cache misses overlap
            row = np.uint32(class_rows[offset])
            class_images[offset], areas[offset] = image_of_row[row], area_of_row[row]

        # Entries left by earlier classes are smaller than this class's, so nothing is cleared.
        first_group = class_group_starts[label]
        for group_index in range(first_group, class_group_starts[label + 1]):
            group_of_image[image_of_group[group_index]] = group_index
        for offset in range(len(class_rows)):
            image_index = np.uint32(class_images[offset])
            index = max(next_index[image_index], start)
            next_index[image_index] = index + 1
            ranks[offset] = index - start
            class_groups[offset] = group_of_image[image_index]
        for offset in range(len(class_rows)):
            is_within_cap = ranks[offset] < cap
            class_groups[offset] = (
                class_groups[offset]
                if is_within_cap & (class_groups[offset] >= first_group)
                else -1
            )
            areas[offset] = areas[offset] if is_within_cap else np.nan

        for size_index in range(len(size_limits)):
            low, high = size_limits[size_index, 0], size_limits[size_index, 1]
            flags = in_size_range[size_index][start:stop]
            for offset in range(len(flags)):
                flags[offset] = (low <= areas[offset]) & (areas[offset] <= high)
