#!/usr/bin/env python3
"""Draw the synthetic sample: images of shapes, their ground truth and three simulated detectors.

usage: make_sample.py [DIRECTORY]    (default: datasets/sample)
"""

import json
import math
import random
import sys
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image, ImageDraw

type Record = dict[str, Any]
IMAGE_COUNT, WIDTH, HEIGHT = 60, 320, 240
SHAPE_COLOURS = {
    "circle": "#0072b2",
    "square": "#e69f00",
    "triangle": "#009e73",
    "diamond": "#cc79a7",
}
AREA_FRACTIONS = {"circle": math.pi / 4, "square": 1.0, "triangle": 0.5, "diamond": 0.5}


class Detector(NamedTuple):
    recall: float
    jitter: float  # standard deviation, as a fraction of the box size
    confusion_rate: float
    false_positives_per_image: int


DETECTORS = {
    "strong": Detector(0.97, 0.035, 0.03, 3),
    "medium": Detector(0.88, 0.06, 0.08, 5),
    "weak": Detector(0.75, 0.10, 0.18, 8),
}


def generate_box(rng: random.Random) -> list[int]:
    side_length = math.exp(rng.uniform(math.log(14), math.log(170)))
    width, height = (round(side_length * rng.uniform(0.85, 1.15)) for _ in range(2))
    return [rng.randint(0, WIDTH - width), rng.randint(0, HEIGHT - height), width, height]


def draw_image(objects: list[Record], path: Path) -> None:
    image = Image.new("RGB", (WIDTH, HEIGHT), "#f4f1ea")
    canvas = ImageDraw.Draw(image)
    for record in sorted(objects, key=lambda record: -record["bbox"][2]):  # smallest on top
        name = list(SHAPE_COLOURS)[record["category_id"] - 1]
        left, top, width, height = record["bbox"]
        right, bottom = left + width - 1, top + height - 1
        x, y = (left + right) / 2, (top + bottom) / 2
        style = {"fill": SHAPE_COLOURS[name], "outline": "#222222"}
        if name == "circle":
            canvas.ellipse((left, top, right, bottom), **style)
        elif name == "square":
            canvas.rectangle((left, top, right, bottom), **style)
        elif name == "triangle":
            canvas.polygon([(x, top), (right, bottom), (left, bottom)], **style)
        else:
            canvas.polygon([(x, top), (right, y), (x, bottom), (left, y)], **style)
    image.quantize(8).save(path, optimize=True)


def simulate_detections(
    detector: Detector, objects: list[Record], rng: random.Random
) -> list[Record]:
    detections = []

    def add_detection(image: int, label: int, box: list[float], logit: float) -> None:
        score = round(1 / (1 + math.exp(-logit)), 4)
        bbox = [round(value, 1) for value in box]
        detections.append({"image_id": image, "category_id": label, "bbox": bbox, "score": score})

    for record in objects:
        x, y, width, height = record["bbox"]
        if rng.random() > detector.recall - (0.1 if width < 24 else 0):
            continue
        for copy_index in range(2 if rng.random() < 0.15 else 1):
            dx, dy, dw, dh = (rng.gauss(0, detector.jitter * (1 + copy_index)) for _ in range(4))
            box = [x + dx * width, y + dy * height, width * math.exp(dw), height * math.exp(dh)]
            is_confused = rng.random() < detector.confusion_rate
            label = rng.randint(1, len(SHAPE_COLOURS)) if is_confused else record["category_id"]
            error = abs(dx) + abs(dy) + abs(dw) + abs(dh)
            add_detection(
                record["image_id"], label, box, rng.gauss(2 - 5 * error - 2 * copy_index, 1.2)
            )
    for image in range(1, IMAGE_COUNT + 1):
        for _ in range(detector.false_positives_per_image):
            add_detection(
                image,
                rng.randint(1, len(SHAPE_COLOURS)),
                [*generate_box(rng)],
                rng.gauss(-2.2, 1.4),
            )
    return sorted(detections, key=lambda record: (record["image_id"], -record["score"]))


def format_json_list(records: list[Record]) -> str:
    return "[\n" + ",\n".join(map(json.dumps, records)) + "\n]"


def main(directory: Path) -> None:
    rng = random.Random(2027)
    for name in ("images", "detections"):
        (directory / name).mkdir(parents=True, exist_ok=True)
    images, objects = [], []
    for image in range(1, IMAGE_COUNT + 1):
        name, first_index = f"scene_{image:03d}.png", len(objects)
        images.append({"id": image, "file_name": name, "width": WIDTH, "height": HEIGHT})
        for _ in range(rng.randint(0, 7)):
            label = rng.choices(range(1, len(SHAPE_COLOURS) + 1), (4, 3, 2, 1.5))[0]
            box = generate_box(rng)
            area = round(box[2] * box[3] * list(AREA_FRACTIONS.values())[label - 1], 1)
            ids = {"id": len(objects) + 1, "image_id": image, "category_id": label}
            objects.append({**ids, "bbox": box, "area": area, "iscrowd": 0})
        draw_image(objects[first_index:], directory / "images" / name)
    categories = [{"id": label, "name": name} for label, name in enumerate(SHAPE_COLOURS, 1)]
    (directory / "ground_truth.json").write_text(
        '{"info": {"description": "Synthetic shapes"},\n'
        f'"categories": {format_json_list(categories)},\n"images": {format_json_list(images)},\n'
        f'"annotations": {format_json_list(objects)}}}\n'
    )
    for name, detector in DETECTORS.items():
        detections = simulate_detections(detector, objects, rng)
        (directory / "detections" / f"{name}.json").write_text(format_json_list(detections) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent.parent / "datasets/sample")
