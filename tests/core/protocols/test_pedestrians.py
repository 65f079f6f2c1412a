import itertools
import json
import math
import random

import pytest

import detbench
from support import approx, load_json, write_file

REFERENCES = [0.01, 0.0178, 0.0316, 0.0562, 0.1, 0.1778, 0.3162, 0.5623, 1]
SETUPS = [
    (50, math.inf, 0.65, 1),
    (50, 75, 0.65, 1),
    (50, math.inf, 0.2, 0.65),
    (20, math.inf, 0.2, 1),
]


def compute_intersection(a, b):
    lengths = (
        min(a[axis] + a[axis + 2], b[axis] + b[axis + 2]) - max(a[axis], b[axis]) for axis in (0, 1)
    )
    return math.prod(max(0, length) for length in lengths)


def compute_naive_curve(images, epsilon=0.0):
    """Return (FPPI, recall, precision) points. No scores may be tied.

    Each of `images` is ([(box, ignored)], [(box, score)]).
    """
    match_flags = []
    for objects, detections in images:
        unmatched = [box for box, ignored in objects if not ignored]
        regions = [box for box, ignored in objects if ignored]
        for box, score in sorted(detections, key=lambda pair: -pair[1]):
            area = box[2] * box[3]
            intersections = [compute_intersection(box, other) for other in unmatched]
            ious = [
                intersection / (area + other[2] * other[3] - intersection + epsilon)
                for intersection, other in zip(intersections, unmatched)
            ]
            if ious and max(ious) >= 0.5:
                del unmatched[ious.index(max(ious))]
                match_flags.append((score, True))
            elif not any(
                compute_intersection(box, other) / (area + epsilon) >= 0.5 for other in regions
            ):
                match_flags.append((score, False))
    positives = sum(not ignored for objects, _ in images for _, ignored in objects)
    tp, points = 0, []
    for count, (_, is_true_positive) in enumerate(sorted(match_flags, reverse=True), 1):
        tp += is_true_positive
        points.append(((count - tp) / len(images), tp / positives, tp / count))
    return points


def compute_log_average_miss_rate(recalls):
    return math.prod(1 - recall for recall in recalls) ** (1 / 9)


def make_noisy_detections(rng, boxes):
    copies = [box for box in boxes * 2 if rng.random() < 0.6]
    return [
        ([value + rng.gauss(0, 0.13 * box[2]) for value in box], rng.random()) for box in copies
    ]


@pytest.mark.parametrize(
    ("name", "published"), [("MLPD", 7.58), ("MBNet", 8.13), ("MSDS-RCNN", 11.34)]
)
def test_kaist_matches_published_miss_rate(data_directory, name, published):
    directory = data_directory / "kaist-pedestrian"
    result = detbench.evaluate(
        directory / "KAIST_annotation.json", directory / f"{name}_result.txt"
    )
    assert round(100 * result.metrics["MR"], 2) == published
    expected = load_json(directory / "expected.json")[name]["computed_percent"]["all"]
    assert 100 * result.metrics["MR"] == approx(expected, 1e-9)


@pytest.mark.parametrize("line", ["1,50,50,30,60,0.9", "1.0000 50 50 30 60 0.9\r"])
def test_kaist_numbers_images_from_one(working_directory, line):
    person = {"image_id": 0, "category_id": 1, "height": 60, "occlusion": 0}
    people = [{**person, "id": n, "bbox": [x, 50, 30, 60]} for n, x in enumerate((50, 200))]
    images = [{"id": n, "im_name": f"I{n}"} for n in range(2)]
    dataset = {"images": images, "annotations": people, "categories": [{"id": 1, "name": "person"}]}
    result = detbench.evaluate(write_file("gt.json", dataset), write_file("dt.txt", line + "\n"))
    assert result.metrics == approx({"MR": 0.5})


def test_class_agnostic_scoring_keeps_every_class():
    boxes, columns = [[0, 0, 30, 60], [100, 0, 30, 60]], {"box_format": "xywh"}
    ground_truth = detbench.GroundTruth(image_ids=[1, 1], labels=[1, 2], boxes=boxes, **columns)
    detections = detbench.Detections(
        image_ids=[1], labels=[1], boxes=boxes[:1], scores=[1], **columns
    )
    result = detbench.evaluate(ground_truth, detections, "citypersons", class_agnostic=True)
    assert result.metrics["MR"] == approx(0.5)


def test_citypersons_setups_match_naive_implementation(data_directory):
    path, rng = data_directory / "citypersons-gt" / "val_gt.json", random.Random(0)
    dataset = load_json(path)
    objects = {image["id"]: [] for image in dataset["images"]}
    for record in dataset["annotations"]:
        if record["category_id"] == 1:
            objects[record["image_id"]].append(record)
    detections = {
        image: make_noisy_detections(rng, [record["bbox"] for record in rows])
        for image, rows in objects.items()
    }
    detections = {
        image: [detection for detection in rows if min(detection[0][2:]) > 0]
        for image, rows in detections.items()
    }
    expected = []
    for low, high, min_visibility, max_visibility in SETUPS:
        images = []
        for image, rows in objects.items():
            in_range = [
                low <= record["height"] <= high
                and min_visibility
                <= record["vis_ratio"]
                <= (max_visibility if max_visibility < 1 else 9)
                for record in rows
            ]
            filtered_detections = [
                detection
                for detection in detections[image]
                if low / 1.25 <= detection[0][3] < high * 1.25
            ]
            images.append(
                (
                    [
                        (record["bbox"], record["ignore"] or not is_in_range)
                        for record, is_in_range in zip(rows, in_range)
                    ],
                    filtered_detections,
                )
            )
        points = compute_naive_curve(images)
        samples = [
            ([point for point in points if point[0] <= fppi] or points)[-1][1]
            for fppi in REFERENCES
        ]
        expected.append(compute_log_average_miss_rate(samples))
    results = [
        {"image_id": image, "category_id": 1, "bbox": box, "score": score}
        for image, rows in detections.items()
        for box, score in rows
    ]
    assert list(detbench.evaluate(path, results).metrics.values()) == approx(expected)


@pytest.mark.parametrize("seed", range(10))
def test_crowdhuman_matches_naive_implementation(working_directory, seed):
    def clip_box(box):
        x, y = min(max(box[0], 0), 299), min(max(box[1], 0), 199)
        return [x, y, max(0, min(box[0] + box[2], 300)) - x, max(0, min(box[1] + box[3], 200)) - y]

    rng, images, ground_truth, detection_records = random.Random(seed), [], [], []
    for image in range(25):
        boxes = [[rng.uniform(-10, 240), rng.uniform(-20, 140), 40, 90] for _ in range(5)]
        tags_and_flags = [
            rng.choice([("person", 0)] * 4 + [("person", 1), ("mask", 0)]) for _ in boxes
        ]
        detections = make_noisy_detections(rng, boxes)
        records = [
            {"fbox": box, "tag": tag, "extra": {"ignore": flag}}
            for box, (tag, flag) in zip(boxes, tags_and_flags)
        ]
        ground_truth.append({"ID": f"27,{image}", "gtboxes": records})
        records = [{"box": box, "score": score} for box, score in detections]
        detection_records.append(
            {"ID": f"27,{image}", "width": 300, "height": 200, "dtboxes": records}
        )
        objects = [
            (clip_box(box), tag_and_flag != ("person", 0))
            for box, tag_and_flag in zip(boxes, tags_and_flags)
        ]
        images.append((objects, [(clip_box(box), score) for box, score in detections]))
    write_file("gt.odgt", "\n".join(map(json.dumps, ground_truth)))
    write_file("dt.odgt", "\r\n".join(map(json.dumps, detection_records)))
    points = compute_naive_curve(images, 1e-6)
    samples = [
        next((point for point in points if point[0] >= fppi), points[-1])[1] for fppi in REFERENCES
    ]
    area = sum((b[1] - a[1]) * (a[2] + b[2]) / 2 for a, b in itertools.pairwise(points))
    assert detbench.evaluate("gt.odgt", "dt.odgt").metrics == approx(
        {"MR": compute_log_average_miss_rate(samples), "AP": area, "AR": points[-1][1]}
    )


@pytest.mark.parametrize(
    ("tag", "ignore", "recall"),
    [("Person ", 0, 0.5), ("person", "0", 0.5), ("person", "1", 1), ("mask", 0, 1), ("man", 0, 1)],
)
def test_crowdhuman_normalises_tags_and_ignore_flags(working_directory, tag, ignore, recall):
    box = [0, 0, 40, 90]
    other = {"fbox": [99, 0, 40, 90], "tag": tag, "extra": {"ignore": ignore}}
    write_file("gt.odgt", {"ID": "a", "gtboxes": [{"fbox": box, "tag": "person"}, other]})
    write_file("dt.odgt", {"ID": "a", "dtboxes": [{"box": box, "score": 0.9}]})
    result = detbench.evaluate("gt.odgt", "dt.odgt", image_sizes="300x200")
    assert result.metrics["AR"] == recall
    assert any("'man'" in notice for notice in result.notices) == (tag == "man")


@pytest.mark.parametrize("left", [-20, 20])
def test_crowdhuman_without_image_sizes_raises_or_signs_unclipped(working_directory, run_cli, left):
    box = [left, 0, 40, 90]
    write_file("gt.odgt", {"ID": "a", "gtboxes": [{"fbox": box, "tag": "person"}]})
    write_file("unsized.odgt", {"ID": "a", "dtboxes": [{"box": box, "score": 0.9}]})
    write_file("sized.odgt", {**load_json("unsized.odgt"), "width": 300, "height": 200})
    assert "unclipped" not in detbench.evaluate_shards("gt.odgt", ["sized.odgt"]).signature
    eval_result, init = (
        run_cli("eval", "gt.odgt", "unsized.odgt"),
        run_cli("leaderboard", "init", "gt.odgt"),
    )
    assert "--image-sizes" in eval_result.stderr
    assert "--image-sizes" in init.stderr
    assert "unclipped" in run_cli("eval", "gt.odgt", "unsized.odgt", "--as-given").stdout
