"""A seeded data set of an accurate detector, and the faults that its output can have."""

import math
import random

IMAGE_SIZE = WIDTH, HEIGHT = 512, 256
CLASS_NAMES = {1: "car", 2: "bus", 3: "van", 4: "tram", 5: "bicycle"}

# Fault -> the function from a correct xywh box to the faulty one.
BOX_FAULTS = {
    "xyxy": lambda x, y, w, h: [x, y, x + w, y + h],
    "cxcywh": lambda x, y, w, h: [x + w / 2, y + h / 2, w, h],
    "normalised": lambda x, y, w, h: [x / WIDTH, y / HEIGHT, w / WIDTH, h / HEIGHT],
    "y_before_x": lambda x, y, w, h: [y, x, h, w],
    "doubled": lambda *box: [2 * value for value in box],
    "stretched": lambda x, y, w, h: [1.25 * x, 2.5 * y, 1.25 * w, 2.5 * h],
    "letterboxed": lambda x, y, w, h: [1.25 * x, 1.25 * y + 160, 1.25 * w, 1.25 * h],
}
# Fault -> the function from the correct results to the faulty ones.
RESULT_FAULTS = {
    "shifted": lambda results: [row | {"category_id": row["category_id"] + 1} for row in results],
    "unknown_class": lambda results: [*results[:-1], results[-1] | {"category_id": 99}],
    "repeated": lambda results: sorted(results * 2, key=lambda row: row["image_id"]),
    "infinite_box": lambda results: [*results[:-1], results[-1] | {"bbox": [1e300, 0, 9, 9]}],
    "nan_score": lambda results: [*results[:-1], results[-1] | {"score": math.nan}],
}
FAULTS = (*BOX_FAULTS, *RESULT_FAULTS)


def make_dataset(seed, image_count=40):
    """Return a COCO data set with three objects per image, and one close result per object.

    The last class has no objects. Coordinates are multiples of 1/4, so conversions are exact.
    """
    rng = random.Random(seed)
    annotations, results = [], []
    for index in range(3 * image_count):
        width, height = rng.randint(30, 120), rng.randint(25, 80)
        box = [
            rng.randint(2, WIDTH - width - 2),
            rng.randint(2, HEIGHT - height - 2),
            width,
            height,
        ]
        record = {"image_id": 1 + index // 3, "category_id": rng.randint(1, 4), "bbox": box}
        annotations.append(record | {"id": index + 1, "area": width * height, "iscrowd": 0})
        detected_box = [value + rng.randint(-7, 7) / 4 for value in box]
        results.append(record | {"bbox": detected_box, "score": rng.randint(1, 256) / 256})
    dataset = {
        "images": [
            {"id": image, "width": WIDTH, "height": HEIGHT} for image in range(1, image_count + 1)
        ],
        "categories": [{"id": label, "name": name} for label, name in CLASS_NAMES.items()],
        "annotations": annotations,
    }
    return dataset, results


def apply_fault(results, fault):
    """Return a copy of `results` with `fault`, which is in `FAULTS`, or is None for no change."""
    if fault in BOX_FAULTS:
        return [row | {"bbox": BOX_FAULTS[fault](*row["bbox"])} for row in results]
    return RESULT_FAULTS[fault](results) if fault else list(results)
