"""Seeded synthetic workloads, shaped like real detector output."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
_ANGLES = np.linspace(0, 2 * np.pi, 20, endpoint=False)
_CIRCLE = (np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]) + 1) / 2


@dataclass(frozen=True)
class WorkloadSpec:
    image_count: int
    class_count: int
    object_count: int
    detections_per_image: int
    image_size: tuple[int, int] = (640, 480)
    median_side_length: float = 60.0
    log_side_sigma: float = 0.9
    even: bool = False  # the same expected number of objects in every image
    has_polygons: bool = True


COCO = WorkloadSpec(5000, 80, 37_000, 100)
WORKLOAD_SPECS = {
    "small": WorkloadSpec(200, 80, 1480, 100),
    "coco": COCO,
    "dense": WorkloadSpec(
        2000, 1, 240_000, 100, (1920, 1080), 70.0, 0.4, even=True, has_polygons=False
    ),
    "long-tail": WorkloadSpec(5000, 1203, 60_000, 300),
    "coco-x10": replace(COCO, image_count=50_000, object_count=370_000),
}


@dataclass(frozen=True)
class Workload:
    spec: WorkloadSpec
    images: Array
    classes: Array
    ground_truth: dict[str, Array]  # image_ids, labels, boxes, areas, crowd
    detections: dict[str, Array]  # image_ids, labels, boxes, scores


def generate_workload(spec: WorkloadSpec, seed: int = 0, detector: int = 0) -> Workload:
    """Generate objects and detections. Half of the detections are noisy copies of objects.

    The other half are background. Images are not sorted by id, nor detections by score. A different
    `detector` index gives different detections of the same quality, for the same objects.
    """
    rng = np.random.default_rng(seed)
    images = rng.choice(spec.image_count * 116, spec.image_count, replace=False) + 1
    classes = np.arange(1, spec.class_count + 1)
    frequency = 1 / classes / (1 / classes).sum()

    image_weights = (
        np.ones(spec.image_count) if spec.even else rng.exponential(size=spec.image_count)
    )
    object_image = np.sort(
        rng.choice(spec.image_count, spec.object_count, p=image_weights / image_weights.sum())
    )
    image_classes = rng.choice(classes, (spec.image_count, 4), p=frequency)
    object_label = image_classes[object_image, rng.integers(4, size=spec.object_count)]
    object_box = _generate_boxes(rng, spec, spec.object_count)
    crowd = rng.random(spec.object_count) < 0.012

    rng = np.random.default_rng([seed, detector])
    image = np.repeat(np.arange(spec.image_count), spec.detections_per_image)
    count = np.bincount(object_image, minlength=spec.image_count)[image]
    source = np.searchsorted(object_image, image) + (rng.random(len(image)) * count).astype(int)
    source = source.clip(max=spec.object_count - 1)
    is_copy = (rng.random(len(image)) < 0.5) & (count > 0)
    noise = rng.uniform(0.02, 0.45, len(image))
    copies = object_box[source]
    copies[:, :2] += copies[:, 2:] * rng.normal(size=(len(image), 2)) * noise[:, None] / 2
    copies[:, 2:] *= np.exp(rng.normal(size=(len(image), 2)) * noise[:, None])
    boxes = np.where(is_copy[:, None], copies, _generate_boxes(rng, spec, len(image)))
    keeps_label = is_copy & (rng.random(len(image)) < 0.7)
    labels = np.where(
        keeps_label, object_label[source], rng.choice(classes, len(image), p=frequency)
    )
    logit = rng.normal(-3, 1, len(image)) + keeps_label * (4 - 12 * noise)

    return Workload(
        spec,
        images,
        classes,
        ground_truth={
            "image_ids": images[object_image],
            "labels": object_label,
            "boxes": object_box.round(2),
            "areas": (object_box[:, 2] * object_box[:, 3] * 0.6).round(4),
            "crowd": crowd,
        },
        detections={
            "image_ids": images[image],
            "labels": labels,
            "boxes": _clip_boxes(boxes, spec).round(3),
            "scores": (1 / (1 + np.exp(-logit))).round(5),
        },
    )


def _generate_boxes(rng: np.random.Generator, spec: WorkloadSpec, count: int) -> Array:
    side_length = rng.lognormal(np.log(spec.median_side_length), spec.log_side_sigma, (count, 1))
    size = (side_length * rng.lognormal(0, 0.3, (count, 2))).clip(2, spec.image_size)
    return np.hstack([rng.random((count, 2)) * (spec.image_size - size), size])


def _clip_boxes(boxes: Array, spec: WorkloadSpec) -> Array:
    start = boxes[:, :2].clip(0, spec.image_size)
    return np.hstack([start, (boxes[:, :2] + boxes[:, 2:]).clip(0, spec.image_size) - start])


def split_by_image(workload: Workload) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """Return predictions and targets as in a training loop: a dict of arrays for each image."""

    def split_columns(columns: dict[str, Array], **keys: str) -> list[dict[str, Any]]:
        order = np.argsort(columns["image_ids"], kind="stable")
        bounds = columns["image_ids"][order].searchsorted([workload.images, workload.images + 1])
        rows_by_image = (order[start:stop] for start, stop in bounds.T)
        return [{name: columns[key][rows] for name, key in keys.items()} for rows in rows_by_image]

    targets = split_columns(
        workload.ground_truth, boxes="boxes", labels="labels", area="areas", iscrowd="crowd"
    )
    for target, image in zip(targets, workload.images.tolist()):
        target["image_id"] = image
    return split_columns(
        workload.detections, boxes="boxes", labels="labels", scores="scores"
    ), targets


def build_image_records(workload: Workload) -> list[dict[str, Any]]:
    width, height = workload.spec.image_size
    return [
        {"id": image, "file_name": f"{image:012d}.jpg", "width": width, "height": height}
        for image in workload.images.tolist()
    ]


def build_category_records(workload: Workload) -> list[dict[str, Any]]:
    return [{"id": label, "name": f"class{label}"} for label in workload.classes.tolist()]


def build_annotation_records(workload: Workload) -> list[dict[str, Any]]:
    rows = zip(*(column.tolist() for column in workload.ground_truth.values()))
    return [
        {
            "id": annotation_id,
            "image_id": image,
            "category_id": label,
            "bbox": box,
            "area": area,
            "iscrowd": int(crowd),
        }
        for annotation_id, (image, label, box, area, crowd) in enumerate(rows, 1)
    ]


def build_result_records(workload: Workload) -> list[dict[str, Any]]:
    rows = zip(*(column.tolist() for column in workload.detections.values()))
    return [
        {"image_id": image, "category_id": label, "bbox": box, "score": score}
        for image, label, box, score in rows
    ]


def build_ellipse(box: Array) -> list[float]:
    return (box[:2] + _CIRCLE * box[2:]).round(2).ravel().tolist()


def write_coco(workload: Workload, directory: Path) -> tuple[Path, Path]:
    """Write gt.json and dt.json with the defaults of `json.dumps`, and return their paths."""
    annotations = build_annotation_records(workload)
    if workload.spec.has_polygons:
        for annotation, box in zip(annotations, workload.ground_truth["boxes"]):
            annotation["segmentation"] = [build_ellipse(box)]
    dataset = {
        "info": {"description": "synthetic"},
        "images": build_image_records(workload),
        "annotations": annotations,
        "categories": build_category_records(workload),
    }
    ground_truth_path, detections_path = directory / "gt.json", directory / "dt.json"
    ground_truth_path.write_text(json.dumps(dataset))
    detections_path.write_text(json.dumps(build_result_records(workload)))
    return ground_truth_path, detections_path
