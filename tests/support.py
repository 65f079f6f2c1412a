"""Inputs and small helpers for the tests."""

import json
import random
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

import detbench

ROOT = Path(__file__).parent.parent
SAMPLE = ROOT / "datasets" / "sample"
GROUND_TRUTH = SAMPLE / "ground_truth.json"
STRONG, MEDIUM, WEAK = (
    SAMPLE / "detections" / f"{name}.json" for name in ("strong", "medium", "weak")
)
CASES = ROOT / "tests" / "cases"


def load_json(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


def write_file(path, content):
    """Write text, bytes or JSON data to `path`, creating its parent directories."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if not isinstance(content, (str, bytes)):
        content = json.dumps(content)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def get_error_message(*inputs, call=None, **options):
    """Return the message of the InputError that `call` (default: `evaluate`) must raise."""
    with pytest.raises(detbench.InputError) as error_info:
        (call or detbench.evaluate)(*inputs, **options)
    return str(error_info.value)


def approx(expected, tolerance=1e-12):
    return pytest.approx(expected, abs=tolerance, rel=0, nan_ok=True)


class CommandResult(NamedTuple):
    status: int
    stdout: str
    stderr: str


def run_python(*arguments, **run_options):
    process = subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, text=True, **run_options
    )
    return CommandResult(process.returncode, process.stdout, process.stderr)


def make_random_coco(seed, tie_free=False):
    """Return a small COCO data set and results, with ties, crowds, empty images and edge values."""
    rng = random.Random(seed)
    images = rng.sample(range(1, 10**6), rng.randint(1, 6))
    classes = rng.sample(range(20), rng.randint(1, 3))
    unit = rng.choice([8, 16, 32])
    on_grid = rng.random() < 0.6

    def generate_length(low, high):
        return unit * (rng.randint(low, high) if on_grid else round(rng.uniform(low, high), 2))

    def generate_box():
        return [
            generate_length(0, 4),
            generate_length(0, 4),
            generate_length(1, 6),
            generate_length(1, 6),
        ]

    annotations, results = [], []
    for _ in range(rng.randint(1, 25)):
        bbox = (
            rng.choice(annotations)["bbox"]
            if annotations and rng.random() < 0.15
            else generate_box()
        )
        annotations.append(
            {
                "id": len(annotations) + 1,
                "image_id": rng.choice(images),
                "category_id": rng.choice(classes),
                "bbox": bbox,
                "area": rng.choice([bbox[2] * bbox[3], bbox[2] * bbox[3] * 0.6, 1024, 9216]),
                "iscrowd": int(rng.random() < 0.15),
            }
        )
    score_level_count = rng.choice([3, 10, 10**6])
    for _ in range(rng.randint(1, 60)):
        image, label, bbox = rng.choice(images), rng.choice(classes), generate_box()
        if rng.random() < 0.7:
            source = rng.choice(annotations)
            image = source["image_id"]
            label = source["category_id"] if rng.random() < 0.85 else label
            bbox = [
                max(0, value + rng.choice([0, 0, 0, -1, 1]) * unit / 2) for value in source["bbox"]
            ]
        score = rng.random() if tie_free else rng.randint(0, score_level_count) / score_level_count
        results.append({"image_id": image, "category_id": label, "bbox": bbox, "score": score})
    dataset = {
        "images": [{"id": image, "width": 320, "height": 320} for image in images],
        "categories": [{"id": label, "name": f"class{label}"} for label in classes],
        "annotations": annotations,
    }
    return dataset, results


def build_containers(dataset, results):
    """Convert COCO dicts to a GroundTruth and Detections."""

    def build_columns(records, **keys):
        keys = {"image_ids": "image_id", "labels": "category_id", "boxes": "bbox", **keys}
        return {name: [record[key] for record in records] for name, key in keys.items()}

    ground_truth = detbench.GroundTruth(
        **build_columns(dataset["annotations"], areas="area", crowd="iscrowd"),
        images=[image["id"] for image in dataset["images"]],
        classes={category["id"]: category["name"] for category in dataset["categories"]},
        box_format="xywh",
    )
    return ground_truth, detbench.Detections(
        **build_columns(results, scores="score"), box_format="xywh"
    )


def make_single_image(objects, detections, box_format="xyxy", **columns):
    """Return both containers for one class in one image. `detections` are (score, box) pairs."""
    ground_truth = detbench.GroundTruth(
        image_ids=[1] * len(objects),
        labels=["a"] * len(objects),
        boxes=objects,
        box_format=box_format,
        **columns,
    )
    return ground_truth, detbench.Detections(
        image_ids=[1] * len(detections),
        labels=["a"] * len(detections),
        boxes=[box for _, box in detections],
        scores=[score for score, _ in detections],
        box_format=box_format,
    )


def get_page_requests(browser, page):
    """Return the URLs that `page` requested, other than itself and data URLs."""
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    requests = [
        event["params"] for event in events if event["method"] == "Network.requestWillBeSent"
    ]
    urls = [params["request"]["url"] for params in requests if params["documentURL"] == page]
    assert page in urls
    return [url for url in urls if url != page and not url.startswith("data:")]


def build_batches(dataset, results, wrap=list):
    """Return predictions and targets as torchmetrics' per-image dicts, with xywh boxes.

    `wrap` converts each list, for example to an array or a tensor.
    """

    def build_item(records, image, **keys):
        image_records = [record for record in records if record["image_id"] == image]
        keys |= {"boxes": "bbox", "labels": "category_id"}
        return {name: wrap([record[key] for record in image_records]) for name, key in keys.items()}

    images = [image["id"] for image in dataset["images"]]
    objects = dataset["annotations"]
    targets = [
        build_item(objects, image, area="area", iscrowd="iscrowd") | {"image_id": image}
        for image in images
    ]
    return [build_item(results, image, scores="score") for image in images], targets
