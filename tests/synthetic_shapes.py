"""Synthetic COCO files whose records also hold masks, keypoints or quadrilaterals."""

import random

import numpy as np
from pycocotools import mask

from support import make_random_coco

IMAGE_SIDE = 320


def _generate_polygon(rng, box, vertex_count):
    x, y, width, height = box
    angles = (np.arange(vertex_count) + rng.random()) * 2 * np.pi / vertex_count
    points = np.column_stack([np.cos(angles), np.sin(angles)]) + 1
    return ([x, y] + points * [width / 2, height / 2]).round(1).ravel().tolist()


def encode_compressed_rle(polygons):
    rle = mask.merge(mask.frPyObjects(polygons, IMAGE_SIDE, IMAGE_SIDE))
    return {"size": rle["size"], "counts": rle["counts"].decode()}


def encode_uncompressed_rle(polygons):
    pixels = mask.decode(encode_compressed_rle(polygons)).ravel(order="F")
    edges = np.flatnonzero(np.diff(pixels, prepend=0, append=1 - pixels[-1]))
    return {"size": [IMAGE_SIDE, IMAGE_SIDE], "counts": np.diff(edges, prepend=0).tolist()}


def make_dataset_with_shapes(seed, iou_type, boxes=False, tie_free=False, points=17):
    """Add shapes of `iou_type` to `make_random_coco`. Results keep their boxes only if `boxes`."""
    rng = random.Random(seed)
    dataset, results = make_random_coco(seed, tie_free)
    for record in (*dataset["annotations"], *results):
        box, is_result = record["bbox"], "score" in record
        if iou_type == "segm":
            polygons = [
                _generate_polygon(rng, box, rng.randint(5, 9)) for _ in range(rng.randint(1, 2))
            ]
            encode_polygons = (
                encode_compressed_rle
                if is_result
                else rng.choice([list, encode_compressed_rle, encode_uncompressed_rle])
            )
            record["segmentation"] = encode_polygons(polygons)
        elif iou_type == "obb":
            record["poly"] = _generate_polygon(random.Random(rng.randint(0, 2)), box, 4)
        else:
            coordinates = np.reshape(_generate_polygon(random.Random(0), box, points), (-1, 2))
            visible_fraction = 1 if is_result else rng.choice([0, 0.5, 1, 1])
            triples = [
                (x + rng.gauss(0, 2), y, 2 * (rng.random() < visible_fraction))
                for x, y in coordinates
            ]
            record["keypoints"] = np.ravel(triples).tolist()
            record["num_keypoints"] = sum(visibility > 0 for _, _, visibility in triples)
        if is_result and not boxes:
            del record["bbox"]
    return dataset, results


def add_lvis_fields(dataset, seed):
    rng = random.Random(seed)
    classes = [category["id"] for category in dataset["categories"]]
    for category in dataset["categories"]:
        category["frequency"] = rng.choice("rcf")
    for image in dataset["images"]:
        image_labels = {
            record["category_id"]
            for record in dataset["annotations"]
            if record["image_id"] == image["id"]
        }
        image["neg_category_ids"] = [
            label for label in classes if label not in image_labels and rng.random() < 0.5
        ]
        image["not_exhaustive_category_ids"] = [
            label for label in image_labels if rng.random() < 0.3
        ]
    for annotation in dataset["annotations"]:
        annotation["iscrowd"] = 0
    return dataset
