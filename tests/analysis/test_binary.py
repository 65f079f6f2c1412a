"""Binary and presence curves against scikit-learn."""

import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

import detbench
from detbench.analysis.binary import compute_presence_points
from detbench.evaluation.thresholds import build_presence_table
from support import GROUND_TRUTH, MEDIUM, approx, get_error_message, load_json

labels_and_scores = st.lists(st.tuples(st.booleans(), st.integers(1, 9)), max_size=25).map(
    lambda rows: np.array([*rows, (True, 4), (False, 6)]).T / [[1], [10]]
)


@given(labels_and_scores)
def test_binary_curve_agrees_with_scikit_learn(case):
    labels, scores = case
    curve = detbench.binary_curve(labels, scores)
    assert curve.ap() == approx(metrics.average_precision_score(labels, scores))
    assert curve.roc_auc() == approx(metrics.roc_auc_score(labels, scores))
    null_log_loss = metrics.log_loss(labels, np.full(len(labels), labels.mean()))
    assert curve.pseudo_r2() == approx(1 - metrics.log_loss(labels, scores) / null_log_loss)
    fpr, tpr, thresholds = metrics.roc_curve(labels, scores, drop_intermediate=False)
    assert (curve.false_positive_rate, curve.recall) == (approx(fpr[1:]), approx(tpr[1:]))

    index = len(curve) // 2 - (len(curve) == 2)
    predictions = scores >= thresholds[1 + index]
    informedness = metrics.balanced_accuracy_score(labels, predictions, adjusted=True)
    assert curve.accuracy[index] == approx(metrics.accuracy_score(labels, predictions))
    assert curve.balanced_accuracy[index] == approx(
        metrics.balanced_accuracy_score(labels, predictions)
    )
    assert curve.informedness[index] == approx(informedness)
    assert curve.mcc[index] == approx(metrics.matthews_corrcoef(labels, predictions), 1e-7)
    assert curve.markedness[index] == approx(
        labels[predictions].mean() - labels[~predictions].mean()
    )
    assert curve.f_score(2)[index] == approx(metrics.fbeta_score(labels, predictions, beta=2))
    assert curve.positive_rate[index] == approx(predictions.mean())


@given(labels_and_scores)
def test_precision_at_prevalence_equals_repeating_the_negatives(case):
    repeat_counts = np.where(case[0] == 1, 1, 7)
    repeated_curve = detbench.binary_curve(*case.repeat(repeat_counts, axis=1))
    assert detbench.binary_curve(*case).precision_at(repeated_curve.prevalence) == approx(
        repeated_curve.precision
    )


def test_presence_scores_each_image_by_its_best_detection(run_cli):
    positive_images = {
        record["image_id"]
        for record in load_json(GROUND_TRUTH)["annotations"]
        if record["category_id"] == 4
    }
    detections = [record for record in load_json(MEDIUM) if record["category_id"] == 4]
    labels = [image in positive_images for image in range(1, 61)]
    scores = [
        max([record["score"] for record in detections if record["image_id"] == image], default=0)
        for image in range(1, 61)
    ]
    row = json.loads(run_cli("threshold", GROUND_TRUTH, MEDIUM, "--presence", "--json").stdout)[
        "per_class"
    ]["diamond"]
    assert row["roc_auc"] == approx(metrics.roc_auc_score(labels, scores))
    assert row["accuracy"] == approx(
        metrics.accuracy_score(labels, np.array(scores) >= row["threshold"])
    )


def test_pseudo_r2_is_nan_for_scores_outside_unit_interval():
    assert math.isnan(detbench.binary_curve([1, 0], [2.0, -1.0]).pseudo_r2())


@pytest.mark.parametrize(
    ("labels", "scores", "expected"),
    [
        ([0.9, 0.2], [1, 0], "`labels[0]` must be 0 or 1, got 0.9"),
        ([1, 0], [0.5], "(2,) and (1,)"),
        ([1], [math.nan], "`scores[0]` is NaN"),
    ],
)
def test_binary_curve_rejects_invalid_arrays(labels, scores, expected):
    assert expected in get_error_message(labels, scores, call=detbench.binary_curve)


def test_presence_points_keep_class_name_when_goal_is_unreachable():
    boxes = {"labels": ["a"], "boxes": [[0, 0, 9, 9]], "box_format": "xywh"}
    ground_truth = detbench.GroundTruth(**boxes, image_ids=[1], images=[1, 2])
    result = detbench.evaluate(
        ground_truth, detbench.Detections(**boxes, image_ids=[2], scores=[0.9])
    )
    points = compute_presence_points(result.records, min_precision=1)
    assert points["a"]["reached"] is False
    assert "a *" in build_presence_table(points).to_text()
