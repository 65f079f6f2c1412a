"""No public call passes an invalid index or shape to a kernel, which has no bounds checks."""

from dataclasses import replace

import numpy as np
import pytest

import detbench
from oracles import compute_coco_metrics
from support import GROUND_TRUTH, STRONG, approx, load_json


@pytest.fixture(scope="module")
def result():
    return detbench.evaluate(GROUND_TRUTH, STRONG)


@pytest.mark.parametrize(
    "convert",
    [
        list,
        set,
        iter,
        np.array,
        lambda ids: [f"scene_{image:03}.png" for image in ids],
        lambda ids: np.isin(np.arange(1, 61), ids),
        lambda ids: [image in ids for image in range(1, 61)],
    ],
)
@pytest.mark.parametrize("ids", [[60, 2, 7], list(range(1, 61))], ids=["subset", "all"])
def test_on_images_takes_mask_ids_or_file_names(result, convert, ids):
    subset = result.on_images(convert(ids))
    expected = compute_coco_metrics(load_json(GROUND_TRUTH), load_json(STRONG), imgIds=ids)
    assert list(subset.metrics.values()) == approx(expected)
    assert subset.signature == detbench.evaluate(GROUND_TRUTH, STRONG, images=ids).signature


@pytest.mark.parametrize(
    ("selection", "cause"),
    [
        (np.ones(59, bool), "59 booleans"),
        (np.ones(61, bool), "61 booleans"),
        (np.ones(60, int), "more than once"),
        (np.arange(60), "lacks the images 0"),
        (np.ones((60, 1), bool), "containers"),
        (np.full(60, 0.5), "integer or text"),
    ],
)
def test_on_images_rejects_invalid_selection(result, selection, cause):
    with pytest.raises(detbench.InputError, match=cause):
        result.on_images(selection)


def test_on_images_rejects_file_name_outside_the_subset(result):
    with pytest.raises(detbench.InputError, match="scene_003"):
        result.on_images([1, 2]).on_images(["scene_003.png"])


def test_images_option_rejects_boolean_mask():
    with pytest.raises(detbench.InputError, match="not booleans"):
        detbench.evaluate(GROUND_TRUTH, STRONG, images=np.ones(60, bool))


@pytest.mark.parametrize(
    "weights",
    [np.ones((1, 3), np.int32), np.full((1, 60), -1, np.int32), np.ones(60, np.int32), [[1] * 60]],
)
def test_summary_rejects_invalid_weights(result, weights):
    with pytest.raises(detbench.InputError, match="weights"):
        result.summary.compute_per_class(result.protocol.metrics, weights)


@pytest.mark.parametrize("name", ["image", "matched", "object_image", "class_starts"])
@pytest.mark.parametrize("offset", [-(10**6), 10**6])
def test_result_rejects_records_with_invalid_indices(result, name, offset):
    records = replace(result.records, **{name: getattr(result.records, name) + offset})
    with pytest.raises(detbench.InputError, match=name):
        detbench.Result(records, result.signature_fields, [])


def test_records_are_read_only(result):
    with pytest.raises(ValueError, match="read-only"):
        result.records.image[:] = 10**9


def test_records_reject_integer_mask(result):
    with pytest.raises(detbench.InputError, match="booleans"):
        result.records.select_images(np.arange(60))


def test_detections_with_other_ids_are_paired_again():
    ground_truth = detbench.read_ground_truth(GROUND_TRUTH)
    detections = detbench.read_detections(STRONG, ground_truth)
    images, labels = detections.image_column, detections.label_column
    unknown_images = images.rename_values([image + 1000 for image in images.values])
    with pytest.raises(detbench.InputError, match="1001"):
        detbench.evaluate(ground_truth, detections.with_ids(unknown_images, labels))
    with pytest.raises(detbench.InputError, match="rows"):
        detections.with_ids(images.take(slice(3)), labels)


@pytest.mark.parametrize(
    "shapes", [detbench.Quads(np.ones((3, 8))), detbench.Keypoints(np.ones((3, 6)))]
)
def test_point_shapes_are_indexed_only_by_row(shapes):
    assert shapes[1].points.shape == (1, *shapes.points.shape[1:])
    assert [len(item) for item in shapes] == [1, 1, 1]
    for rows in (np.s_[:, :1], None, 3, np.ones((3, 2), bool)):
        with pytest.raises(detbench.InputError, match="rows"):
            shapes[rows]
