"""Hold the detections as they are interpreted, and sample them for the checks."""

from typing import NamedTuple

import numpy as np

from detbench.core.data.containers import GroundTruth
from detbench.geometry.box_ops import convert_boxes
from detbench.io.loading.image_lookup import UNKNOWN, ImageLookup
from detbench.io.loading.layout import Layout, scale_to_pixels
from detbench.io.loading.probe import Interpretation, ProbePairs, select_top_scores
from detbench.io.loading.transform import IDENTITY, Transform
from detbench.io.readers.raw_boxes import RawBoxes
from detbench.utils.arrays import BoolArray, FloatArray, Int32Array, Int64Array

_SAMPLE_SIZE = 200


class AlignedDetections(NamedTuple):
    """N raw detections with their location in the ground truth's images.

    Attributes:
        raw: the detections as they were read, with D distinct image ids.
        ground_truth: the ground truth that they are aligned with.
        layout: the resolved layout of `raw.boxes`.
        transform: the mapping from each image to the coordinate frame of `raw.boxes`.
        lookup: the ground-truth image of each distinct image id.
        image_indices: (N,) each row's index in `ground_truth.images`, or `UNKNOWN`.
        image_sizes: (D, 2) widths and heights, or None if the boxes are read without them.
    """

    raw: RawBoxes
    ground_truth: GroundTruth
    layout: Layout
    transform: Transform
    lookup: ImageLookup
    image_indices: Int32Array
    image_sizes: FloatArray | None

    @property
    def needs_conversion(self) -> bool:
        """Whether `raw.boxes` differ from the objects in units or in coordinate frame."""
        return self.transform != IDENTITY or self.layout.normalised != self.ground_truth.normalised

    def get_row_sizes(self, rows: Int64Array | slice) -> FloatArray:
        """Return the (S, 2) `image_sizes` of `rows`, or ones if the boxes need none."""
        codes = self.raw.image_ids.codes[rows]
        return np.ones((len(codes), 2)) if self.image_sizes is None else self.image_sizes[codes]

    def compute_unit_scale(self, sizes: FloatArray) -> FloatArray | None:
        """Return the (S, 2) factors that give the objects' units, or None if the units agree."""
        if self.layout.normalised == self.ground_truth.normalised:
            return None
        return sizes if self.layout.normalised else 1 / sizes

    def map_boxes(self, boxes: FloatArray, sizes: FloatArray) -> FloatArray:
        """Map (S, 4) raw `boxes`, in images of (S, 2) `sizes`, to the objects' frame and units."""
        box_format, normalised, _ = self.layout
        assert box_format
        boxes = self.transform.invert_boxes(boxes, box_format, sizes, bool(normalised))
        scale = self.compute_unit_scale(sizes)
        return boxes if scale is None else scale_to_pixels(boxes, scale)

    def run_probe(self, sample_size: int = _SAMPLE_SIZE, images: BoolArray | None = None) -> Probe:
        """Pair about `sample_size` top-scoring detections with the objects that they overlap.

        `images` is a mask of the ground truth's images to sample from. None selects all.
        """
        assert self.raw.scores is not None
        assert self.layout.box_format
        row_mask = self.image_indices >= 0 if UNKNOWN in self.lookup.indices else None
        if images is not None:
            row_mask = images[self.image_indices] & (self.image_indices >= 0)
        rows = select_top_scores(
            self.raw.scores, row_mask, min(sample_size, 2 * len(self.ground_truth)) or 1
        )
        boxes = self.map_boxes(self.raw.boxes[rows], self.get_row_sizes(rows))
        interpretation = Interpretation(
            object_boxes=self.ground_truth.convert_boxes("xywh"),
            detection_boxes=convert_boxes(boxes, self.layout.box_format, "xywh"),
            image_indices=self.image_indices[rows],
        )
        return Probe(rows, interpretation, interpretation.find_pairs(self.ground_truth))


class Probe(NamedTuple):
    """The (S,) sampled `rows`, their current `interpretation`, and the `pairs` that it gives."""

    rows: Int64Array
    interpretation: Interpretation
    pairs: ProbePairs
