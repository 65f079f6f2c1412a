"""One small synthetic data set that every format can hold without loss."""

import random
from functools import cache
from pathlib import Path

from bench import exports
from oracles import compute_coco_metrics

CLASS_NAMES = ["route 66", "traffic light", "고양이"]
IMAGE_SIZE = (512, 256)  # powers of two, so that normalised boxes are exact


def make_dataset(seed=0, image_count=6):
    """Return a COCO data set and results. Class ids start at 0, as in YOLO."""
    rng = random.Random(seed)
    stems = [f"사진 {index}.rf.x" for index in range(image_count)]
    dataset = {
        "images": [
            {
                "id": 10 + index,
                "file_name": f"{stem}.jpg",
                "width": IMAGE_SIZE[0],
                "height": IMAGE_SIZE[1],
            }
            for index, stem in enumerate(stems)
        ],
        "categories": [{"id": index, "name": name} for index, name in enumerate(CLASS_NAMES)],
        "annotations": [],
    }
    results = []
    for index in range(6 * image_count):
        width, height = rng.randint(40, 300) / 2, rng.randint(40, 240) / 2
        box = [rng.randint(8, 340), rng.randint(8, 120), width, height]
        record = {
            "image_id": 10 + index % image_count,
            "category_id": rng.randrange(3),
            "bbox": box,
        }
        dataset["annotations"].append(
            {**record, "id": index + 1, "area": width * height, "iscrowd": 0}
        )
        for max_offset in (3, 7):
            jittered_box = [
                value + rng.randint(-4 * max_offset, 4 * max_offset) / 4 for value in box
            ]
            results.append({**record, "bbox": jittered_box, "score": round(rng.random(), 6)})
    return dataset, results


@cache
def compute_expected_metrics(seed=0, image_count=6):
    return compute_coco_metrics(*make_dataset(seed, image_count))


def make_ground_truth_files(name):
    return exports.GROUND_TRUTH_WRITERS[name](exports.Dataset(make_dataset()[0]))


def make_detection_files(name):
    return exports.DETECTION_WRITERS[name](exports.Dataset(*make_dataset()))


def save_ground_truth(name, files=None):
    """Save format `name` in the working directory. Return its path and its reading options."""
    path = exports.save_files(files or make_ground_truth_files(name), Path("gt", name))
    if name == "yolo":
        (path / "classes.txt").write_text("\n".join(CLASS_NAMES), encoding="utf-8")
    lacks_sizes = name in ("yolo", "text", "retinanet.csv")
    return path, {"image_sizes": IMAGE_SIZE} if lacks_sizes else {}


def save_detections(name, files=None):
    return exports.save_files(files or make_detection_files(name), Path("dt", name))


def get_metric_values(result):
    return list(result.metrics.values())
