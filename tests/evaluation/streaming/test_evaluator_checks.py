"""`Evaluator` validates and checks its batches as `evaluate` does."""

import inspect
import math
import pickle
import random
import types

import numpy as np
import pytest
from pycocotools import mask

import detbench
from detbench.evaluation.streaming import sample
from misread import BOX_FAULTS, CLASS_NAMES, IMAGE_SIZE, apply_fault, make_dataset
from oracles import compute_coco_metrics
from support import approx, build_batches, get_error_message

BOX = [10, 10, 50, 50]


def build_evaluator(dataset, results, box_format="xywh", **options):
    predictions, targets = build_batches(dataset, results)
    evaluator = detbench.Evaluator(box_format=box_format, **options)
    evaluator.update(predictions, [target | {"image_size": IMAGE_SIZE} for target in targets])
    return evaluator


def score_items(predictions, targets, **options):
    evaluator = detbench.Evaluator(box_format="xywh", **options)
    evaluator.update(predictions, targets)
    return evaluator.compute()


@pytest.mark.parametrize("fault", [*BOX_FAULTS, "shifted", "repeated"])
def test_misread_input_raises_input_error_that_cites_only_evaluator_options(fault):
    dataset, results = make_dataset(0)
    results = apply_fault(results, fault)
    with pytest.raises(detbench.InputError) as error_info:
        build_evaluator(dataset, results).compute()
    assert "as_given" in error_info.value.options
    assert set(error_info.value.options) <= inspect.signature(detbench.Evaluator).parameters.keys()
    result = build_evaluator(dataset, results, as_given=True).compute()
    assert result.metrics["AP"] == compute_coco_metrics(dataset, results)[0]
    assert "|as-given|" in result.signature


@pytest.mark.parametrize("box_format", ["xyxy", "cxcywh"])
def test_suggested_box_formats_give_correct_score(box_format):
    dataset, results = make_dataset(0)
    converted = apply_fault(results, box_format)
    message = get_error_message(call=build_evaluator(dataset, converted).compute)
    assert f"`box_format='{box_format}'` and `target_box_format='xywh'`" in message
    evaluator = build_evaluator(dataset, converted, box_format, target_box_format="xywh")
    assert evaluator.compute().metrics["AP"] == compute_coco_metrics(dataset, results)[0]


def test_xywh_predictions_read_as_xyxy_are_not_scored_as_negative_sizes():
    evaluator = build_evaluator(*make_dataset(0), "xyxy", target_box_format="xywh")
    assert "`box_format='xywh'`" in get_error_message(call=evaluator.compute)


@pytest.fixture
def small_sample(monkeypatch):
    monkeypatch.setattr(sample, "MAX_IMAGE_COUNT", 20)
    monkeypatch.setattr("detbench.evaluation.streaming.evaluator._MAX_PENDING_BOX_COUNT", 90)


@pytest.mark.parametrize("max_box_count", [4, 60, 1000])
def test_sample_is_bounded_and_independent_of_batching_and_merge_order(
    small_sample, monkeypatch, max_box_count
):
    monkeypatch.setattr(sample, "MAX_BOX_COUNT", max_box_count)
    dataset, results = make_dataset(0, 80)
    results = apply_fault(random.Random(0).sample(results, 160), "cxcywh")
    samples = []
    for rng in map(random.Random, range(5)):
        items = list(zip(*build_batches(dataset, results)))
        items += rng.sample(items, 3)
        rng.shuffle(items)
        evaluators = [detbench.Evaluator(box_format="xywh") for _ in range(3)]
        while items:
            batch = [items.pop() for _ in items[: rng.randint(1, 9)]]
            rng.choice(evaluators).update(*zip(*batch))
        first, *others = pickle.loads(pickle.dumps(evaluators))
        merged = first.merge(*others)._sample
        samples.append(sorted(merged.images))
        box_count = sum(len(raw.boxes) for index in (0, 1) for raw in merged.iter_rows(index))
        assert 1 <= len(merged.images) <= 20
        assert box_count <= max_box_count or len(merged.images) == 1
    assert samples == [samples[0]] * 5


def test_pickle_has_no_boxes_outside_sample(small_sample):
    dataset, results = make_dataset(0, 80)
    for index, row in enumerate(results):
        row["bbox"][2] += 1 / (1001 + index)
    content = pickle.dumps(build_evaluator(dataset, results))
    assert sum(np.float64(row["bbox"][2]).tobytes() in content for row in results) == 3 * 20


def test_misread_input_is_detected_after_merging_images_without_ids():
    dataset, results = make_dataset(0)
    merged = detbench.Evaluator(box_format="xywh")
    for prediction, target in zip(*build_batches(dataset, apply_fault(results, "xyxy"))):
        evaluator = detbench.Evaluator(box_format="xywh")
        evaluator.update(prediction, target | {"image_id": None})
        merged.merge(evaluator)
    assert "xyxy" in get_error_message(call=merged.compute)


def test_one_unknown_class_raises_input_error_whichever_image_has_it(small_sample):
    dataset, results = make_dataset(0, 80)
    for row in results[::50]:
        extended = [*results, row | {"category_id": 99}]
        evaluator = build_evaluator(dataset, extended, class_names=CLASS_NAMES)
        assert "`ignore_unknown_classes=True`" in get_error_message(call=evaluator.compute)
    result = build_evaluator(
        dataset, extended, class_names=CLASS_NAMES, ignore_unknown_classes=True
    ).compute()
    assert result.metrics["AP"] == compute_coco_metrics(dataset, results)[0]
    assert sum("99" in notice for notice in result.notices) == 1


@pytest.mark.parametrize(
    ("class_names", "predicted_label", "target_label"),
    [
        ({"0": "bus", "1": "car"}, 1, 1),
        ({"0": "bus", "1": "car"}, "1", "1"),
        (["bus", "car"], "Car", 1),
        (["bus", "car"], 1, "car"),
    ],
)
def test_labels_are_paired_with_class_names(class_names, predicted_label, target_label):
    prediction = {"boxes": [BOX], "labels": [predicted_label], "scores": [0.9]}
    target = {"boxes": [BOX], "labels": [target_label]}
    result = score_items(prediction, target, class_names=class_names)
    assert result.per_class["car"]["AP"] == approx(1)


def test_other_spelling_of_label_without_class_names_raises_input_error():
    prediction = {"boxes": [BOX], "labels": ["Car"], "scores": [0.9]}
    message = get_error_message(prediction, {"boxes": [BOX], "labels": ["car"]}, call=score_items)
    assert "targets' spelling" in message


def test_second_epoch_with_equal_scores_and_other_boxes_raises_input_error():
    dataset, results = make_dataset(0)
    evaluator = build_evaluator(dataset, results)
    moved = [row | {"bbox": [row["bbox"][0] + 1, *row["bbox"][1:]]} for row in results]
    evaluator.update(*build_batches(dataset, moved))
    assert "reset()" in get_error_message(call=evaluator.compute)


def build_masks(side, count=1):
    masks = np.zeros((count, side, side), bool)
    masks[:, side // 4 : side // 2, side // 4 : side // 2] = True
    return masks


def build_keypoints(point_count):
    return [[[10 + index, 10 + index, 2] for index in range(point_count)]]


@pytest.mark.parametrize(
    ("options", "valid_fields", "prediction_fields", "target_fields"),
    [
        ({}, {"boxes": [BOX]}, {"scores": [math.nan]}, {}),
        ({}, {"boxes": [BOX]}, {}, {"image_id": None}),
        ({}, {"boxes": [BOX]}, {"image_id": 4}, {}),
        ({}, {"boxes": [BOX]}, {}, {"image_size": 640}),
        ({"class_names": ["a", "b"]}, {"boxes": [BOX]}, {}, {"labels": [2]}),
        ({"protocol": "crowdhuman"}, {"boxes": [BOX]}, {}, {"image_size": None}),
        ({"iou_type": "segm"}, {"masks": build_masks(40)}, {"masks": build_masks(20)}, {}),
        ({"iou_type": "segm"}, {"masks": build_masks(40)}, {"masks": build_masks(41)}, {}),
        ({"iou_type": "segm"}, {"masks": build_masks(40)}, {"boxes": [BOX, BOX]}, {}),
        (
            {"iou_type": "keypoints"},
            {"keypoints": build_keypoints(17)},
            {"keypoints": build_keypoints(5)},
            {"keypoints": build_keypoints(5)},
        ),
    ],
)
def test_rejected_update_changes_nothing(options, valid_fields, prediction_fields, target_fields):
    def build_pair(image):
        fields = valid_fields | {"labels": [1], "image_id": image}
        return fields | {"scores": [0.5]}, fields | {"image_size": (640, 480)}

    evaluator = detbench.Evaluator(box_format="xywh", **options)
    evaluator.update(*build_pair(1))
    state = pickle.dumps(evaluator)
    prediction, target = build_pair(3)
    pairs = build_pair(2), build_pair(2), (prediction | prediction_fields, target | target_fields)
    with pytest.raises(detbench.InputError):
        evaluator.update(*zip(*pairs))
    assert pickle.dumps(evaluator) == state
    assert evaluator.compute().records.images == (1,)


@pytest.mark.parametrize(
    ("iou_type", "fields"),
    [
        ("segm", {"masks": build_masks(40)}),
        ("keypoints", {"keypoints": build_keypoints(17)}),
        ("obb", {"corners": [[[0, 5], [5, 0], [10, 5], [5, 10]]]}),
    ],
)
def test_shapes_are_sampled(small_sample, iou_type, fields):
    evaluator = detbench.Evaluator(iou_type=iou_type)
    target, empty = fields | {"labels": [1]}, dict.fromkeys([*fields, "labels", "scores"], ())
    for _ in range(15):
        evaluator.update([target | {"scores": [0.5]}, empty], [target, empty])
    assert evaluator.compute().metrics["AP"] == approx(1)
    assert len(evaluator._sample.images) == 20


def test_rejected_merge_changes_nothing():
    evaluators = [detbench.Evaluator(box_format="xywh") for _ in range(3)]
    for evaluator, image in zip(evaluators, (1, 2, None)):
        target = {"boxes": [BOX], "labels": [1], "image_id": image}
        evaluator.update({"boxes": [BOX], "labels": [1], "scores": [0.5]}, target)
    assert "all or none" in get_error_message(*evaluators[1:], call=evaluators[0].merge)
    assert evaluators[0].compute().records.images == (1,)


def test_crowdhuman_without_image_size_is_scored_only_as_given():
    prediction = {"boxes": [BOX], "labels": [1], "scores": [0.5]}
    target = {"boxes": [BOX], "labels": [1]}
    message = get_error_message(prediction, target, call=score_items, protocol="crowdhuman")
    assert "image_size" in message
    result = score_items(prediction, target, protocol="crowdhuman", as_given=True)
    assert "|as-given|unclipped|" in result.signature


@pytest.mark.parametrize(("has_boxes", "expected_ap"), [(True, 1), (False, 0.5)])
def test_stated_box_decides_size_range_of_mask(has_boxes, expected_ap):
    """The false positive has 100 pixels, and is a small object only without its large box."""
    masks = np.zeros((2, 240, 240), np.uint8)
    masks[0, range(100, 200), range(100, 200)] = masks[1, 10:30, 10:30] = 1
    rles = [mask.encode(np.asfortranarray(bitmap)) for bitmap in masks]
    prediction = {"masks": rles, "labels": [1, 1], "scores": [0.9, 0.8]}
    if has_boxes:
        prediction["boxes"] = [[100, 100, 100, 100], [10, 10, 20, 20]]
    target = {"masks": rles[1:], "labels": [1]}
    other_prediction = {"masks": rles[:1], "labels": [2], "scores": [0.1], "boxes": [BOX]}
    result = score_items(
        [prediction, other_prediction], [target, {"masks": [], "labels": []}], iou_type="segm"
    )
    assert result.metrics["APs"] == approx(expected_ap)


def test_ultralytics_boxes_are_scored_and_other_objects_rejected():
    boxes = types.SimpleNamespace(xyxy=np.array([[10, 10, 60, 60]]), conf=[0.9], cls=np.zeros(1))
    target = {"boxes": [BOX], "labels": [0]}
    assert score_items([boxes], [target]).metrics["AP"] == approx(1)
    for item in (None, types.SimpleNamespace(xyxy=boxes.xyxy), types.SimpleNamespace(boxes=boxes)):
        assert "Give a dict" in get_error_message([item], [target], call=score_items)
        assert "Give a dict" in get_error_message(boxes, item, call=score_items)
