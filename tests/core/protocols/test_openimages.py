import math
import random

import pytest

import detbench
from oracles import compute_all_point_ap
from support import approx, get_error_message, write_file

PARENT = {"/m/cat": "/m/animal", "/m/dog": "/m/animal"}
CLASSES = ["/m/animal", "/m/cat", "/m/dog"]


def evaluate_rows(objects, verified, detections):
    """Evaluate rows of (image, class, xyxy, group-of or score), and (image, class, present)."""

    def format_csv(last_column, rows):
        lines = (
            f"{image},{label},{x1},{x2},{y1},{y2},{value}\n"
            for image, label, (x1, y1, x2, y2), value in rows
        )
        return f"ImageID,LabelName,XMin,XMax,YMin,YMax,{last_column}\n" + "".join(lines)

    children = [{"LabelName": name} for name in PARENT]
    tree = {
        "LabelName": "root",
        "Subcategory": [{"LabelName": "/m/animal", "Subcategory": children}],
    }
    labels = "".join(
        f"{image},verification,{name},{present}\n" for image, name, present in verified
    )
    return detbench.evaluate(
        write_file("boxes.csv", format_csv("IsGroupOf", objects)),
        write_file("detections.csv", format_csv("Score", detections)),
        hierarchy=write_file("hierarchy.json", tree),
        image_labels=write_file("labels.csv", "ImageID,Source,LabelName,Confidence\n" + labels),
    )


def compute_area(box):
    return max(0, box[2] - box[0]) * max(0, box[3] - box[1])


def compute_intersection(a, b):
    return compute_area([max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])])


def compute_naive_ap(name, objects, verified, detections):
    class_objects = [
        (image, box, is_group)
        for image, label, box, is_group in objects
        if name in (label, PARENT.get(label))
    ]
    verified_images = {image for image, _, _ in class_objects}
    for image, label, present in verified:
        if label == name or (PARENT.get(label) == name if present else PARENT.get(name) == label):
            verified_images.add(image)
    matched, counts, fp = set(), [], 0
    for image, label, box, score in sorted(detections, key=lambda row: -row[3]):
        if label != name or image not in verified_images or score <= -10:
            continue
        singles, groups = [], []
        for index, (object_image, object_box, is_group) in enumerate(class_objects):
            intersection = compute_intersection(box, object_box)
            if object_image == image and is_group:
                groups.append((round(intersection / compute_area(box), 12), -index))
            elif object_image == image:
                singles.append(
                    (
                        intersection
                        / (compute_area(box) + compute_area(object_box) - intersection),
                        index,
                    )
                )
        (iou, single), (coverage, group) = max(singles, default=(0, 0)), max(groups, default=(0, 0))
        if iou >= 0.5 and single not in matched:
            matched.add(single)
        elif coverage < 0.5:
            fp += 1
        elif score > 0:
            matched.add(-group)
        counts.append((len(matched), fp))
    return compute_all_point_ap(counts, len(class_objects)) if class_objects else math.nan


@pytest.mark.parametrize("seed", range(15))
def test_openimages_matches_naive_implementation(working_directory, seed):
    rng = random.Random(seed)

    def make_box(side_length):
        x, y = rng.uniform(0.1, 0.4), rng.uniform(0.1, 0.4)
        return [x, y, x + side_length, y + side_length]

    images = [f"{n}f0" for n in range(8)]
    groups = [int(rng.random() < 0.3) for _ in range(14)]
    objects = [
        (rng.choice(images), CLASSES[n % 3], make_box(0.2 + 0.2 * is_group), is_group)
        for n, is_group in enumerate(groups)
    ]
    verified = [(image, rng.choice(CLASSES), rng.randint(0, 1)) for image in images]
    detections = [
        (rng.choice(images), rng.choice(CLASSES), make_box(0.2), rng.random()) for _ in range(60)
    ]
    detections += [
        (image, label, [value + rng.gauss(0, 0.02) for value in box], rng.random())
        for image, label, box, _ in objects * 2
    ]
    if seed % 2:  # logits, some of which are too low to count
        detections = [(*row[:3], 20 * row[3] - 13) for row in detections]
    result = evaluate_rows(objects, verified, detections)
    for name in CLASSES:
        assert result.per_class[name]["AP"] == approx(
            compute_naive_ap(name, objects, verified, detections)
        )


def test_openimages_matches_worked_example(working_directory):
    inside, elsewhere = [0.1, 0.1, 0.2, 0.2], [0.6, 0.6, 0.9, 0.9]
    objects = [("a", "/m/cat", [0, 0, 0.5, 0.5], 1), ("a", "/m/cat", elsewhere, 0)]
    verified = [("b", "/m/animal", 0), ("c", "/m/dog", 1)]
    detections = [
        ("c", "/m/cat", inside, 0.9),  # cats are not verified in this image
        ("a", "/m/cat", inside, 0.8),  # true positive for the group-of box
        ("a", "/m/cat", inside, 0.7),  # ignored by it
        ("b", "/m/cat", inside, 0.6),  # false positive: verified to have no animals
        ("a", "/m/cat", elsewhere, 0.5),
    ]
    result = evaluate_rows(objects, verified, detections)
    assert result.per_class["/m/cat"]["AP"] == approx((1 + 2 / 3) / 2)
    assert result.per_class["/m/animal"]["AP"] == 0  # detections are not expanded
    assert "`image_labels" in get_error_message(
        "boxes.csv", "detections.csv", ignore_unknown_images=True
    )


def evaluate_with_image_labels(image="{}", name="/m/cat"):
    """Evaluate six cats, with a false positive in an image without any, then a true positive."""
    objects = [(f"i{n}", "/m/cat", [0.1, 0.1, 0.5, 0.5], 0) for n in range(6)]
    objects.append(("empty", "/m/dog", [0.1, 0.1, 0.5, 0.5], 0))
    detections = [
        (image_id, "/m/cat", objects[0][2], score)
        for image_id, score in (("empty", 0.9), ("i0", 0.8))
    ]
    verified = [(image.format(image_id), name, image_id != "empty") for image_id, *_ in objects]
    return evaluate_rows(objects, verified, detections)


@pytest.mark.parametrize("spelling", [{}, {"image": "{}.JPG"}, {"name": "/M/CAT"}])
def test_image_labels_match_despite_suffix_and_letter_case(working_directory, spelling):
    assert evaluate_with_image_labels(**spelling).per_class["/m/cat"]["AP"] == approx(1 / 2 / 6)


def test_image_labels_without_common_images_or_classes_are_rejected(working_directory):
    assert "shares no image" in get_error_message(call=evaluate_with_image_labels, image="train-{}")
    assert "shares no class" in get_error_message(call=evaluate_with_image_labels, name="Cat")
