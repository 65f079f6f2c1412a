"""`Evaluator` gives the result of `evaluate`, for any batching and merge order."""

import copy
import math
import pickle
import random

import numpy as np
import pytest

import detbench
from oracles import compute_coco_metrics
from support import (
    GROUND_TRUTH,
    MEDIUM,
    STRONG,
    approx,
    build_batches,
    get_error_message,
    load_json,
    make_random_coco,
)

SETTINGS = [
    {},
    {"protocol": "voc07"},
    {"class_agnostic": True},
    {"iou": np.linspace(0.1, 1, 20), "max_dets": 2},
]


@pytest.mark.parametrize("seed", range(120))
def test_result_is_identical_for_any_batching_padding_and_merge_order(
    seed, monkeypatch, assert_same_result
):
    rng, (dataset, results) = random.Random(seed), make_random_coco(seed)
    monkeypatch.setattr(
        "detbench.evaluation.streaming.evaluator._MAX_PENDING_BOX_COUNT", rng.choice([1, 30, 9999])
    )
    settings, class_options = dict(rng.choice(SETTINGS)), {}
    if seed % 2:
        class_options = {
            "class_names": {category["id"]: category["name"] for category in dataset["categories"]}
        }
    else:
        del dataset["categories"]
    if seed % 5 == 0:
        settings["classes"] = [dataset["annotations"][0]["category_id"]]
    images = list(zip(*build_batches(dataset, results, rng.choice([list, np.array]))))
    images += rng.choices(images, k=rng.randint(0, 2))
    rng.shuffle(images)
    evaluators = [
        detbench.Evaluator(box_format="xywh", **settings, **class_options) for _ in range(3)
    ]
    while images:
        rng.choice(evaluators).update(*zip(*(images.pop() for _ in images[: rng.randint(1, 3)])))
    first, *others = pickle.loads(pickle.dumps(evaluators))
    results.sort(key=lambda record: record["image_id"])
    assert_same_result(
        first.merge(*others).compute(),
        detbench.evaluate(dataset, results, **settings, as_given=True),
    )


@pytest.fixture
def sample_batch():
    return build_batches(load_json(GROUND_TRUTH), load_json(MEDIUM), np.array)


def build_evaluator(predictions, targets, **settings):
    evaluator = detbench.Evaluator(box_format="xywh", **settings)
    evaluator.update(predictions, targets)
    return evaluator


def test_images_without_ids_are_numbered_across_merges(sample_batch):
    predictions, targets = sample_batch
    for target in targets:
        del target["image_id"]
    merged = build_evaluator(predictions[:25], targets[:25]).merge(
        build_evaluator(predictions[25:], targets[25:])
    )
    assert list(merged.compute().metrics.values()) == compute_coco_metrics(
        load_json(GROUND_TRUTH), load_json(MEDIUM)
    )


def test_update_neither_retains_nor_mutates_input_arrays(sample_batch):
    original_batch = copy.deepcopy(sample_batch)
    evaluator = build_evaluator(*sample_batch)
    np.testing.assert_equal(sample_batch, original_batch)
    for prediction in sample_batch[0]:
        prediction["boxes"][:] = 0
    assert (
        evaluator.compute().metrics["AP"]
        == compute_coco_metrics(load_json(GROUND_TRUTH), load_json(MEDIUM))[0]
    )


def test_streamed_result_supports_analyses_that_need_no_boxes(sample_batch):
    result = build_evaluator(
        *sample_batch, class_names=dict(enumerate(["circle", "square", "triangle", "diamond"], 1))
    ).compute()
    expected = detbench.evaluate(GROUND_TRUTH, MEDIUM)
    assert result.thresholds().to_json() == expected.thresholds().to_json()
    comparison = detbench.compare(None, {"a": result, "b": expected}, resamples=30)
    assert comparison.interval("a") == comparison.interval("b")
    assert "boxes" in get_error_message("circle", call=result.curve, iou=0.12)
    flat = result.flat("val/", per_class=True)
    assert (flat["val/AP50"], flat["val/AP/square"]) == (
        expected.metrics["AP50"],
        expected.per_class["square"]["AP"],
    )


def test_evaluator_accepts_empty_and_random_predictions(sample_batch):
    rng, evaluator = np.random.default_rng(0), detbench.Evaluator(box_format="xywh")
    assert math.isnan(evaluator.compute().metrics["AP"])
    evaluator.update([{"boxes": [], "scores": [], "labels": []}] * 60, sample_batch[1])
    assert evaluator.compute().metrics["AP"] == 0
    evaluator.reset()
    random_predictions = [
        {
            "boxes": rng.normal(0, 99, (9, 4)),
            "scores": rng.random(9),
            "labels": rng.integers(91, size=9),
        }
        for _ in range(60)
    ]
    evaluator.update(random_predictions, sample_batch[1])
    assert evaluator.compute().metrics["AP"] < 0.01
    assert "negative size" in evaluator.compute().notices[0]


def test_invalid_input_raises_input_error_without_changing_state(sample_batch):
    (predictions, targets), evaluator = sample_batch, build_evaluator(*sample_batch)
    original_metrics = evaluator.compute().metrics
    nan_prediction = {**predictions[1], "boxes": predictions[1]["boxes"] * math.nan}
    assert "image 2" in get_error_message([nan_prediction], targets[1:2], call=evaluator.update)
    assert "'scores'" in get_error_message(targets, predictions, call=evaluator.update)
    assert "one of each" in get_error_message(predictions, targets[1:], call=evaluator.update)
    assert "max-dets:5" in get_error_message(
        build_evaluator(*sample_batch, max_dets=5), call=evaluator.merge
    )
    assert evaluator.compute().metrics == original_metrics

    evaluator.update(*build_batches(load_json(GROUND_TRUTH), load_json(STRONG)))
    assert "reset()" in get_error_message(call=evaluator.compute)
    duplicate_id_evaluator = build_evaluator(
        predictions[1:3], [{**target, "image_id": 0} for target in targets[1:3]]
    )
    assert "two different targets" in get_error_message(call=duplicate_id_evaluator.compute)


@pytest.mark.parametrize("classes", ["cat", ["Cat"], [0], ["0"]])
def test_classes_option_accepts_names_and_ids(classes):
    boxes = {"boxes": [[0, 0, 9, 9], [20, 20, 29, 29]], "labels": [0, 1]}
    evaluator = detbench.Evaluator(class_names=["cat", "dog"], classes=classes)
    evaluator.update([{**boxes, "labels": [0, 0], "scores": [0.9, 0.8]}], [boxes])
    assert {
        name: metrics["AP"] for name, metrics in evaluator.compute().per_class.items()
    } == approx({"cat": 1})


def test_unknown_or_misspelt_class_raises_input_error():
    assert "lacks" in get_error_message(
        call=detbench.Evaluator, class_names=["cat"], classes=["cow"]
    )
    boxes = {"boxes": [[0, 0, 9, 9]], "labels": ["cat"]}
    evaluator = detbench.Evaluator(classes=["Cat"])
    evaluator.update([{**boxes, "scores": [0.9]}], [boxes])
    assert "'cat'" in get_error_message(call=evaluator.compute)
