"""Measure how often the misread checks stop wrong and correct detections of real detectors.

Usage: DETBENCH_DATA=DIRECTORY python scripts/measure_misread_rates.py [--samples N] [--seed N]

Each trial draws images from one run, rewrites their detections and calls `read_detections`. A
misread trial is skipped if it moves under a tenth of the boxes, as a resize to the images' own size
does. A hint is exact if following it restores the boxes to a mean IoU of 0.98.
"""

import argparse
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import detbench

IMAGE_COUNTS = (10, 50)

type Rewrite = Callable[[Any, Any, np.random.Generator], Any]


class Run(NamedTuple):
    """One detector's output, with each detection's index in `ground_truth.images`."""

    name: str
    ground_truth: detbench.GroundTruth
    detections: detbench.Detections
    image_indices: Any


def read_runs(directory: Path) -> Iterator[Run]:
    """Yield the runs of real detectors whose ground truth states the image sizes."""
    coco = "coco2017-500-yolov8n/instances_val2017_subset.json"
    voc = "voc2007-test/VOC2007-test-annotations.tar.gz"
    catdog, cars = "ultralytics-runs/catdog.tar.gz", "ultralytics-runs/cars.tar.gz"
    sources: list[tuple[str, str, str, dict[str, Any]]] = [
        ("YOLOv8n 640", coco, "coco2017-500-yolov8n/yolov8n_pytorch_640.json", {}),
        ("YOLOv8n 320", coco, "coco2017-500-yolov8n/yolov8n_onnx_320.json", {}),
        (
            "YOLOv5s",
            "coco128-yolov5s/instances_coco128.json",
            "coco128-yolov5s/yolov5s_coco_ids.json",
            {},
        ),
        ("YOLOv3", voc, "voc2007-test/yolov3.tar.gz", {}),
        ("YOLOv2", voc, "voc2007-test/yolov2.tar.gz", {}),
        ("DPM 4", voc, "voc2007-dpm/dpm_v4.tar.gz", {}),
        ("MLPD", "kaist-pedestrian/KAIST_annotation.json", "kaist-pedestrian/MLPD_result.txt", {}),
        ("catdog", catdog, catdog, {}),
        ("cars", cars, cars, {"class_offset": -1}),
    ]
    paths = dict.fromkeys(source[1] for source in sources)
    ground_truths = {path: detbench.read_ground_truth(directory / path) for path in paths}
    for name, ground_truth_path, path, options in sources:
        ground_truth = ground_truths[ground_truth_path]
        detections = detbench.read_detections(directory / path, ground_truth, **options)
        indices = [ground_truth.index_by_image[image] for image in detections.image_ids]
        yield Run(name, ground_truth, detections, np.array(indices))


def resize_boxes(boxes: Any, scale: Any, padding: Any = 0) -> Any:
    """Multiply (N, 4) xywh `boxes` by `scale` and add `padding`, which broadcast to (N, 2)."""
    return np.hstack([boxes[:, :2] * scale + padding, boxes[:, 2:] * scale])


def letterbox_boxes(boxes: Any, sizes: Any, side: float, is_centred: bool = True) -> Any:
    """Map xywh `boxes`, in images of (N, 2) `sizes`, to a square canvas."""
    scale = side / sizes.max(axis=1, keepdims=True)
    return resize_boxes(boxes, scale, (side - sizes * scale) / 2 * is_centred)


def shift_boxes(boxes: Any, fraction: Any, size_ratio: Any = 1) -> Any:
    """Move xywh `boxes` by a `fraction` of their size, and resize them about their centres."""
    sides = boxes[:, 2:]
    return np.hstack([boxes[:, :2] + sides * (fraction + (1 - size_ratio) / 2), sides * size_ratio])


def convert_to_corners(boxes: Any) -> Any:
    """Convert xywh `boxes` to xyxy."""
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


def draw_random_boxes(sizes: Any, rng: np.random.Generator, max_fraction: float) -> Any:
    """Return one xywh box inside each of the (N, 2) image `sizes`."""
    sides = rng.uniform(0.02, max_fraction, sizes.shape) * sizes
    return np.hstack([rng.random(sizes.shape) * (sizes - sides), sides])


MISREADS: dict[str, Rewrite] = {
    "xyxy": lambda b, s, _: convert_to_corners(b),
    "cxcywh": lambda b, s, _: shift_boxes(b, 0.5),
    "normalised cxcywh": lambda b, s, _: resize_boxes(shift_boxes(b, 0.5), 1 / s),
    "y before x": lambda b, s, _: b[:, [1, 0, 3, 2]],
    "yxyx, 0 to 1000": lambda b, s, _: convert_to_corners(resize_boxes(b, 1000 / s))[
        :, [1, 0, 3, 2]
    ],
    "scale 2": lambda b, s, _: resize_boxes(b, 2),
    "scale 0.5": lambda b, s, _: resize_boxes(b, 0.5),
    "stretch 640": lambda b, s, _: resize_boxes(b, 640 / s),
    "short side 800": lambda b, s, _: resize_boxes(b, 800 / s.min(axis=1, keepdims=True)),
    "letterbox 640": lambda b, s, _: letterbox_boxes(b, s, 640),
    "letterbox 416": lambda b, s, _: letterbox_boxes(b, s, 416),
    "top-left letterbox 640": lambda b, s, _: letterbox_boxes(b, s, 640, is_centred=False),
    "swapped size": lambda b, s, _: resize_boxes(b, s[:, ::-1] / s),
}
CORRECT_INPUTS: dict[str, Rewrite] = {
    "unchanged": lambda b, s, _: b,
    "weak, jitter 0.15": lambda b, s, rng: shift_boxes(b, rng.normal(0, 0.15, s.shape)),
    "weak, jitter 0.3": lambda b, s, rng: shift_boxes(
        b, rng.normal(0, 0.3, s.shape), rng.lognormal(0, 0.3, s.shape)
    ),
    "weak, 80% random": lambda b, s, rng: np.where(
        rng.random((len(b), 1)) < 0.8, draw_random_boxes(s, rng, 0.6), b
    ),
    "biased, shift to 0.3": lambda b, s, rng: shift_boxes(b, rng.uniform(-0.3, 0.3)),
    "biased, shift to 10 pixels": lambda b, s, rng: resize_boxes(b, 1, rng.uniform(-10, 10, 2)),
    "biased, size 0.7 to 1.4": lambda b, s, rng: shift_boxes(b, 0, rng.uniform(0.7, 1.4)),
    "untrained, random": lambda b, s, rng: draw_random_boxes(s, rng, rng.uniform(0.1, 1)),
    "untrained, central": lambda b, s, rng: resize_boxes(
        rng.normal([0.25, 0.25, 0.5, 0.5], 0.03, b.shape), s
    ),
    "untrained, other images": lambda b, s, rng: resize_boxes(
        rng.permutation(resize_boxes(b, 1 / s)), s
    ),
}


def compute_ious(boxes: Any, other_boxes: Any) -> Any:
    """Return the IoUs of corresponding xywh rows, with 1 where both are empty."""
    ends = np.minimum(convert_to_corners(boxes), convert_to_corners(other_boxes))[:, 2:]
    overlaps = np.maximum(ends - np.maximum(boxes, other_boxes)[:, :2], 0).prod(axis=1)
    unions = boxes[:, 2:].prod(axis=1) + other_boxes[:, 2:].prod(axis=1) - overlaps
    return np.divide(overlaps, unions, out=np.ones(len(boxes)), where=unions > 0)


class Sample:
    """`image_count` random images of `run` that have objects and detections."""

    def __init__(
        self, run: Run, image_count: int, rng: np.random.Generator, has_sizes: bool
    ) -> None:
        source = run.ground_truth
        eligible = np.intersect1d(source.instances.image, run.image_indices)
        images = rng.choice(eligible, min(image_count, len(eligible)), replace=False)
        objects, rows = np.isin(source.instances.image, images), np.isin(run.image_indices, images)
        image_sizes = dict(zip(images.tolist(), source.image_size_array[images].tolist()))
        self.ground_truth = detbench.GroundTruth(
            image_ids=source.instances.image[objects],
            labels=source.instances.label[objects],
            boxes=source.convert_boxes("xywh")[objects],
            box_format="xywh",
            image_sizes=image_sizes if has_sizes else None,
        )
        self.images, self.scores = run.image_indices[rows], run.detections.scores[rows]
        self.boxes = run.detections.convert_boxes("xywh")[rows]
        self.sizes = source.image_size_array[self.images]

    def read_boxes(self, boxes: Any, **options: Any) -> Any:
        """Return `boxes` as `read_detections` interprets them, or the message of its error."""
        detections = detbench.Detections(
            image_ids=self.images,
            labels=np.zeros(len(boxes), int),
            scores=self.scores,
            boxes=boxes,
            box_format="xywh",
        )
        try:
            return detbench.read_detections(
                detections, self.ground_truth, class_agnostic=True, **options
            ).convert_boxes("xywh")
        except detbench.InputError as error:
            return str(error)

    def is_hint_exact(self, boxes: Any, message: str) -> bool:
        """Return whether the options in `message` restore the original boxes from `boxes`."""
        hints = re.findall(r"`(dt_\w+)='(.*?)'`", message.replace("box_format", "dt_layout"))
        restored = self.read_boxes(boxes, **dict(hints))
        return not isinstance(restored, str) and compute_ious(restored, self.boxes).mean() >= 0.98


def run_trials(
    run: Run, sample: Sample, rng: np.random.Generator
) -> Iterator[tuple[tuple[str, str], bool]]:
    """Yield the table and row that each outcome on `sample` counts towards, and the outcome."""
    for name, rewrite in MISREADS.items():
        boxes = rewrite(sample.boxes, sample.sizes, rng)
        if (compute_ious(boxes, sample.boxes) < 0.75).mean() >= 0.1:
            outcome = sample.read_boxes(boxes)
            is_stopped = isinstance(outcome, str)
            for row in (name, f"run: {run.name}", "all"):
                yield ("misread input stopped", row), is_stopped
            if is_stopped:
                is_exact = sample.is_hint_exact(boxes, outcome)
                yield ("hint exact", f"run: {run.name}"), is_exact
                yield ("hint exact", "all"), is_exact
    for name, rewrite in CORRECT_INPUTS.items():
        outcome = sample.read_boxes(rewrite(sample.boxes, sample.sizes, rng))
        for row in (name, "all"):
            yield ("correct input stopped", row), isinstance(outcome, str)


def main() -> None:
    """Print the rates as a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=20, help="samples per run and image count")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--without-sizes", action="store_true", help="omit the image sizes")
    arguments = parser.parse_args()
    if not (directory := os.environ.get("DETBENCH_DATA")):
        parser.error("Set DETBENCH_DATA to the directory that datasets/README.md describes.")
    rng = np.random.default_rng(arguments.seed)
    outcomes: dict[tuple[str, str], dict[int, list[bool]]] = defaultdict(lambda: defaultdict(list))
    for run in read_runs(Path(directory)):
        for image_count in IMAGE_COUNTS * arguments.samples:
            sample = Sample(run, image_count, rng, not arguments.without_sizes)
            for key, outcome in run_trials(run, sample, rng):
                outcomes[key][image_count].append(outcome)
    print("| outcome | input |", *(f"{count} images |" for count in IMAGE_COUNTS))
    print("|---|---|" + "---|" * len(IMAGE_COUNTS))
    for (table, row), by_count in sorted(outcomes.items()):
        columns = (by_count[count] for count in IMAGE_COUNTS)
        cells = (f"{sum(c) / max(len(c), 1):.1%} ({sum(c)}/{len(c)}) |" for c in columns)
        print(f"| {table} | {row} |", *cells)


if __name__ == "__main__":
    main()
