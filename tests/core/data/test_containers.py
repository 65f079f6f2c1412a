import copy
import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import detbench
from detbench.utils.categorical import encode_ids
from oracles import compute_coco_metrics
from support import (
    GROUND_TRUTH,
    STRONG,
    approx,
    build_containers,
    get_error_message,
    make_random_coco,
    make_single_image,
)

VALID_COLUMNS = {
    "image_ids": [7, 8],
    "labels": [1, 1],
    "boxes": [[0, 0, 10, 10], [5, 5, 20, 20]],
    "scores": [0.9, 0.8],
    "box_format": "xyxy",
}


@pytest.mark.parametrize(
    ("change", "expected_texts"),
    [
        ({"boxes": [[0, 0, 9, 9], [0, math.nan, 9, 9]]}, ["NaN", "row 1", "image 8"]),
        ({"boxes": [[0, 0, 9, math.inf], [0, 0, 9, 9]]}, ["infinite", "row 0"]),
        ({"boxes": [[0, 0, 9, 9], [10, 0, 9, 9]]}, ["negative", "row 1", "xywh"]),
        ({"scores": [0.5, math.nan]}, ["Scores", "row 1"]),
        ({"scores": [0.5]}, ["scores has shape (1,)"]),
        ({"boxes": [[0, 0, 9, 9, 1]] * 2}, ["must be (2, 4)"]),
        ({"boxes": [[0, 0, 9, 9], [1]]}, ["must be numbers"]),
        ({"labels": [1]}, ["labels has shape"]),
        ({"image_ids": [1.5, 2]}, ["1.5", "integer or text"]),
        ({"image_ids": [None, 2]}, ["None"]),
        ({"image_ids": np.float32([2**24 + 2, 1])}, ["too large"]),
        ({"image_ids": "ab"}, ["list of ids"]),
        ({"box_format": "ltrb"}, ["cxcywh"]),
    ],
)
def test_detections_error_names_invalid_column(change, expected_texts):
    message = get_error_message(call=detbench.Detections, **{**VALID_COLUMNS, **change})
    assert all(text in message for text in expected_texts), message


def test_box_format_has_no_default():
    with pytest.raises(TypeError, match="box_format"):
        detbench.GroundTruth(image_ids=[], labels=[], boxes=[])


def test_columns_are_read_only_copies():
    boxes, scores, ids = (
        np.array(VALID_COLUMNS["boxes"], float),
        np.array(VALID_COLUMNS["scores"]),
        np.int32([0, 1]),
    )
    detections = detbench.Detections(
        **{**VALID_COLUMNS, "boxes": boxes, "scores": scores, "image_ids": ids}
    )
    boxes[:], scores[:], ids[:] = 0, 0, 9
    assert (detections.boxes.tolist(), detections.scores.tolist()) == (
        VALID_COLUMNS["boxes"],
        VALID_COLUMNS["scores"],
    )
    assert detections.image_ids.tolist() == [0, 1]
    with pytest.raises(ValueError, match="read-only"):
        detections.boxes[0, 0] = 1


@given(st.lists(st.integers(-5, 5) | st.integers(-(2**63), 2**63 - 1)), st.sampled_from([1, 20]))
def test_encode_ids_round_trips_integer_arrays(ids, run_length):
    column = np.repeat(np.array(ids, np.int64), run_length)
    encoded = encode_ids(column, "ids")
    assert list(encoded.values) == sorted(set(ids))
    assert [encoded.values[code] for code in encoded.codes] == column.tolist()


@pytest.mark.parametrize(
    "rename_id",
    [lambda n: n + 2**53, lambda n: n + 10**30, lambda n: n - 10**7, "이미지{:07d}".format],
)
@pytest.mark.parametrize("convert_inputs", [build_containers, lambda *case: case])
def test_metrics_are_independent_of_image_id_type(rename_id, convert_inputs):
    case = make_random_coco(3)
    dataset, results = copy.deepcopy(case)
    for record in dataset["annotations"] + results:
        record["image_id"] = rename_id(record["image_id"])
    for image in dataset["images"]:
        image["id"] = rename_id(image["id"])
    result = detbench.evaluate(*convert_inputs(dataset, results))
    assert list(result.metrics.values()) == approx(compute_coco_metrics(*case), 0)


@pytest.mark.parametrize(
    ("box_format", "box", "shifted"),
    [
        ("xyxy", [10, 20, 50, 80], [20, 20, 60, 80]),
        ("xywh", [10, 20, 40, 60], [20, 20, 40, 60]),
        ("cxcywh", [30, 50, 40, 60], [40, 50, 40, 60]),
    ],
)
def test_box_formats_give_equal_overlaps(box_format, box, shifted):
    inputs = make_single_image([box], [(1, shifted)], box_format)
    coco = detbench.evaluate(*inputs, iou=[0.6, 0.601])  # 30 of 50
    voc = detbench.evaluate(*inputs, "voc12", iou=[31 / 51, 0.608])
    assert coco.recall[:, 0, 0, -1].tolist() == voc.recall[:, 0, 0, -1].tolist() == [1, 0]


def test_class_names_are_derived_from_classes_argument():
    columns = {
        "image_ids": [1, 1],
        "labels": [2, 0],
        "boxes": VALID_COLUMNS["boxes"],
        "box_format": "xyxy",
    }

    def get_class_names(classes):
        return detbench.GroundTruth(**columns, classes=classes).class_names

    assert get_class_names(None) == ("0", "2")
    assert get_class_names(["z", "y", "x"]) == ("z", "y", "x")
    assert get_class_names(["car", "car", "bus"]) == ("car", "car (1)", "bus")
    assert get_class_names({0: "car", 2: "car"}) == ("car (0)", "car (2)")
    assert "category" in get_error_message(call=detbench.GroundTruth, **columns, classes=[0, 1])
    assert "image" in get_error_message(call=detbench.GroundTruth, **columns, images=[5])


def test_inputs_and_results_round_trip_through_pickle():
    ground_truth = detbench.read_ground_truth(GROUND_TRUTH)
    inputs = ground_truth, detbench.read_detections(STRONG, ground_truth)
    result = detbench.evaluate(*inputs)
    assert detbench.evaluate(*pickle.loads(pickle.dumps(inputs))).to_json() == result.to_json()
    assert pickle.loads(pickle.dumps(result)).to_json() == result.to_json()
