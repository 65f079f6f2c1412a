"""Generate the other interpretations of a sample of detections that are worth testing."""

from collections import Counter
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from detbench.geometry.box_ops import (
    BOX_FORMATS,
    BoxFormat,
    are_all_valid,
    convert_boxes,
    looks_normalised,
)
from detbench.io.loading.box_checks import AlignedDetections, Probe
from detbench.io.loading.image_lookup import UNKNOWN, find_images_by_id, find_images_by_name
from detbench.io.loading.layout import Layout
from detbench.io.loading.probe import CLOSE_IOU, Interpretation
from detbench.io.loading.transform import IDENTITY, Transform
from detbench.io.loading.transform_estimation import (
    build_models,
    estimate_transforms,
    has_conventional_parameters,
)
from detbench.io.loading.units import find_image_sizes
from detbench.utils.arrays import FloatArray, Int64Array

_MIN_CLOSE_FRACTION = 0.4
_MAX_MEDIAN_DRIFT = 0.01
_MIN_SCALE_CHANGE = 0.03  # a smaller one cannot be distinguished from a detector's bias
# Estimation pairs a detection with every object of its image. These limits bound that cost.
_MAX_PAIR_COUNT, _MIN_DETECTION_COUNT, _MAX_OBJECTS_PER_IMAGE = 2000, 24, 256
SWAPPED_SIZE = Transform("swapped-size")


class Alternative(NamedTuple):
    """An interpretation of the sample, with the settings that select it.

    Attributes:
        interpretation: the resulting boxes.
        layout: the detections' layout.
        transform: the detections' transform.
        object_format: the ground truth's box format, if it changes.
        match_by: "id" or "name", if the pairing of images changes.
    """

    interpretation: Interpretation
    layout: Layout
    transform: Transform
    object_format: BoxFormat | None = None
    match_by: str | None = None


class AlternativeGenerator:
    """Varies the layout, the transform, the ground truth's format and the pairing of images.

    Args:
        aligned: the detections.
        probe: a sample of S of them, with S > 0.

    Attributes:
        sizes: (S, 2) the size of each sampled detection's image, or ones if any is unknown.
        has_sizes: whether every one of those sizes is known.
    """

    def __init__(self, aligned: AlignedDetections, probe: Probe) -> None:
        self._aligned, self._probe = aligned, probe
        self._boxes = aligned.raw.boxes[probe.rows]
        codes = aligned.raw.image_ids.codes[probe.rows].tolist()
        sizes = find_image_sizes(aligned.raw, aligned.lookup, aligned.ground_truth, codes)
        self.has_sizes = bool((sizes > 0).all())
        self.sizes = sizes if self.has_sizes else aligned.get_row_sizes(probe.rows)

    def generate_alternatives(self, *, try_image_pairing: bool) -> Iterator[Alternative]:
        """Yield the alternatives, simplest first. A sample that fits well gives only a few."""
        aligned, pairs = self._aligned, self._probe.pairs
        is_close = pairs.overlaps >= CLOSE_IOU
        close_rows = pairs.detection_indices[is_close]
        if self._is_aligned(close_rows, pairs.object_indices[is_close]):
            yield from self._generate_partial_changes(close_rows)
            return
        are_fractions = looks_normalised(self._boxes)
        normalised = are_fractions if self.has_sizes else aligned.layout.normalised
        layouts = [layout._replace(normalised=normalised) for layout in self._vary_box_format()]
        fixed_transforms = [IDENTITY, aligned.transform._replace(is_y_first=False)]
        if self.has_sizes:
            fixed_transforms.append(SWAPPED_SIZE)
        if self.has_sizes and normalised:
            fixed_transforms += [Transform("letterbox"), Transform("letterbox-top-left")]
        for transform, is_y_first, layout in product(
            dict.fromkeys(fixed_transforms), (False, True), layouts
        ):
            yield self.create_alternative(layout, transform._replace(is_y_first=is_y_first))
        if aligned.raw.shapes is None:
            yield from self._vary_score_column()
        if try_image_pairing:
            yield from self._vary_image_pairing()
        if not (normalised or are_fractions):
            yield from self._estimate_resizes(layouts)
        if aligned.raw.shapes is None:
            yield from self._vary_object_format()

    def create_alternative(
        self,
        layout: Layout,
        transform: Transform,
        parameter_count: int = 0,
        boxes: FloatArray | None = None,
    ) -> Alternative:
        """Read the sample, or (S, 4) `boxes` in its place, with `layout` and `transform`."""
        assert layout.box_format
        boxes = self._aligned._replace(layout=layout, transform=transform).map_boxes(
            self._boxes if boxes is None else boxes, self.sizes
        )
        interpretation = self._probe.interpretation._replace(
            detection_boxes=convert_boxes(boxes, layout.box_format, "xywh"),
            parameter_count=parameter_count,
            is_conventional=not parameter_count or has_conventional_parameters(transform),
        )
        return Alternative(interpretation, layout, transform)

    def _is_aligned(self, rows: Int64Array, objects: Int64Array) -> bool:
        """Return whether the close pairs are frequent, and show no drift away from the origin."""
        interpretation = self._probe.interpretation
        if len(set(rows.tolist())) < _MIN_CLOSE_FRACTION * len(self._boxes):
            return False
        boxes, object_boxes = (
            convert_boxes(boxes, "xywh", "cxcywh")[:, :2]
            for boxes in (
                interpretation.detection_boxes[rows],
                interpretation.object_boxes[objects],
            )
        )
        median_ratios = np.sort(boxes / object_boxes, axis=0)[len(rows) // 2]
        return bool((np.abs(median_ratios - 1) <= _MAX_MEDIAN_DRIFT).all())

    def _generate_partial_changes(self, close_rows: Int64Array) -> Iterator[Alternative]:
        """Yield the alternatives that can leave the detections at `close_rows` where they are.

        A resize has no effect on images that already have its target size. That size is therefore
        the only candidate for its parameter, and nothing needs to be estimated.
        """
        layout, current = self._aligned.layout, self._aligned.transform
        for other_layout in self._vary_box_format():  # xyxy and xywh agree near the origin
            if other_layout != layout and "cxcywh" not in (other_layout[0], layout.box_format):
                yield self.create_alternative(other_layout, current)
        # Large boxes near the diagonal overlap their own transposes.
        yield self.create_alternative(layout, current._replace(is_y_first=not current.is_y_first))
        if not self.has_sizes or (self.sizes == self.sizes[0]).all():
            return
        ((size, _),) = Counter(map(tuple, self.sizes[close_rows].tolist())).most_common(1)
        transforms = [IDENTITY, Transform.create("letterbox-top-left", max(size))]
        if size[0] == size[1]:
            transforms.append(SWAPPED_SIZE)
        targets = dict.fromkeys([(max(size), max(size)), size])
        transforms += [Transform(*item) for item in product(("letterbox", "stretch"), targets)]
        transforms.append(Transform.create("short-side", min(size)))
        transforms.append(Transform.create("letterbox-rect", max(size)))
        for transform in (item._replace(is_y_first=current.is_y_first) for item in transforms):
            if transform != current and (transform.applies_to_normalised or not layout.normalised):
                yield self.create_alternative(layout, transform)

    def _vary_box_format(self) -> list[Layout]:
        """Return the current layout, then one for each other format that gives valid boxes."""
        layout = self._aligned.layout
        other_formats = BOX_FORMATS if self._aligned.raw.shapes is None else ()
        return [layout] + [
            layout._replace(box_format=box_format)
            for box_format in other_formats
            if box_format != layout.box_format and are_all_valid(self._boxes, box_format)
        ]

    def _estimate_resizes(self, layouts: list[Layout]) -> Iterator[Alternative]:
        rows, objects = self._pair_within_images()
        corners = convert_boxes(self._probe.interpretation.object_boxes[objects], "xywh", "xyxy")
        if self._aligned.ground_truth.normalised:
            corners *= np.tile(self.sizes[rows], 2)
        models = build_models(corners, self.sizes[rows] if self.has_sizes else None)
        for is_y_first, layout in product((False, True), layouts):
            assert layout.box_format
            boxes = convert_boxes(self._boxes[rows], layout.box_format, "xyxy")
            estimates = estimate_transforms(boxes[:, [1, 0, 3, 2]] if is_y_first else boxes, models)
            for transform in dict.fromkeys(estimates):
                scale, offset = transform.compute_mapping(self.sizes, normalised=False)
                if not offset.any() and np.abs(scale - 1).max() < _MIN_SCALE_CHANGE:
                    continue
                first, second = transform.parameters
                has_second = transform.resize != "short-side" and first != second
                yield self.create_alternative(
                    layout,
                    transform._replace(is_y_first=is_y_first),
                    parameter_count=1 + (has_second or any(transform.padding)),
                )

    def _pair_within_images(self) -> tuple[Int64Array, Int64Array]:
        """Pair the top detections with their images' objects. Return (P,) rows and objects."""
        raw, ground_truth = self._aligned.raw, self._aligned.ground_truth
        assert raw.scores is not None
        rows = np.argsort(-raw.scores[self._probe.rows], kind="stable")
        images = self._probe.interpretation.image_indices[rows]
        objects = np.flatnonzero(np.isin(ground_truth.instances.image, images))
        object_images = ground_truth.instances.image[objects]
        order = np.lexsort((-ground_truth.areas[objects], object_images))
        starts, stops = (
            np.searchsorted(object_images[order], images, side) for side in ("left", "right")
        )
        counts = np.minimum(stops - starts, _MAX_OBJECTS_PER_IMAGE)
        counts[max(_MIN_DETECTION_COUNT, counts.cumsum().searchsorted(_MAX_PAIR_COUNT)) :] = 0
        offsets = np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
        return rows.repeat(counts), objects[order[starts.repeat(counts) + offsets]]

    def _vary_score_column(self) -> Iterator[Alternative]:
        raw, layout = self._aligned.raw, self._aligned.layout
        if layout.score_first is None or raw.scores is None:
            return
        boxes, scores = self._boxes, raw.scores[self._probe.rows, None]
        boxes = np.hstack([scores, boxes[:, :3]] if layout.score_first else [boxes[:, 1:], scores])
        for box_format in BOX_FORMATS:
            if are_all_valid(boxes, box_format):
                other_layout = Layout(box_format, layout.normalised, not layout.score_first)
                yield self.create_alternative(other_layout, self._aligned.transform, boxes=boxes)

    def _vary_object_format(self) -> Iterator[Alternative]:
        aligned, boxes = self._aligned, self._aligned.ground_truth.boxes
        for box_format in BOX_FORMATS:
            if box_format != aligned.ground_truth.box_format and are_all_valid(boxes, box_format):
                # Shifting either input can give a similar fit. The detections are more often wrong.
                interpretation = self._probe.interpretation._replace(
                    object_boxes=convert_boxes(boxes, box_format, "xywh"), is_conventional=False
                )
                yield Alternative(interpretation, aligned.layout, aligned.transform, box_format)

    def _vary_image_pairing(self) -> Iterator[Alternative]:
        aligned = self._aligned
        image_ids, ground_truth = aligned.raw.image_ids, aligned.ground_truth
        if aligned.lookup.match_by == "id":
            lookup = find_images_by_name(
                image_ids.values, ground_truth.index_by_image, ground_truth.metadata.file_names
            )
        else:
            lookup = find_images_by_id(image_ids.values, ground_truth.index_by_image)
        if UNKNOWN not in lookup.indices and lookup.indices != aligned.lookup.indices:
            interpretation = self._probe.interpretation._replace(
                image_indices=np.array(lookup.indices, np.int32)[image_ids.codes[self._probe.rows]]
            )
            yield Alternative(
                interpretation, aligned.layout, aligned.transform, match_by=lookup.match_by
            )
