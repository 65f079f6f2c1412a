"""Curves and operating points against brute force: filter by each score, then score again."""

import csv
import json
import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import detbench
from detbench.analysis.operating import compute_wilson_interval
from oracles import run_pycocotools
from support import (
    GROUND_TRUTH,
    MEDIUM,
    STRONG,
    approx,
    get_error_message,
    load_json,
    make_random_coco,
)

GOALS = [
    {},
    {"beta": 2},
    {"beta": 0.5},
    {"min_precision": 0.75},
    {"min_recall": 0.5},
    {"max_fppi": 0.5},
    {"costs": (1, 3)},
    {"costs": (5, 1)},
]


def compute_official_counts(dataset, results, threshold):
    """Return class id -> [tp, fp, fn] at IoU 0.5, from pycocotools on the filtered detections."""
    counts = {category["id"]: [0, 0, 0] for category in dataset["categories"]}
    for record in dataset["annotations"]:
        counts[record["category_id"]][2] += not record["iscrowd"]
    if filtered_results := [record for record in results if record["score"] >= threshold]:
        settings = {"iouThrs": np.array([0.5]), "areaRng": [[0, 1e10]], "maxDets": [4]}
        for group in filter(
            None, run_pycocotools(dataset, filtered_results, False, **settings).evalImgs
        ):
            is_scored, row = ~group["dtIgnore"][0].astype(bool), counts[group["category_id"]]
            tp = int((is_scored & (group["dtMatches"][0] > 0)).sum())
            row[:] = row[0] + tp, row[1] + int(is_scored.sum()) - tp, row[2] - tp
    return counts


def compute_objective(rows, goal, image_count):
    """Return the exact macro objective of (tp, fp, fn) `rows`, or None if they miss the target."""
    populated_rows = [row for row in rows if row[0] + row[2]]
    tp, fp, fn = map(sum, zip(*rows))
    if "costs" in goal:
        return -goal["costs"][0] * fp - goal["costs"][1] * fn
    if not tp:
        return None
    beta_squared = Fraction(goal.get("beta", 1)) ** 2
    precision = sum(Fraction(t, t + f or 1) for t, f, _ in populated_rows) / len(populated_rows)
    recall = sum(Fraction(t, t + n) for t, _, n in populated_rows) / len(populated_rows)
    if "min_precision" in goal:
        return recall if precision >= goal["min_precision"] else None
    if "min_recall" in goal:
        return precision if recall >= goal["min_recall"] else None
    if "max_fppi" in goal:
        return recall if fp / image_count <= goal["max_fppi"] else None
    return sum(
        (1 + beta_squared) * t / ((1 + beta_squared) * t + beta_squared * n + f)
        for t, f, n in populated_rows
    ) / len(populated_rows)


@pytest.mark.parametrize("seed", range(40))
def test_thresholds_equal_brute_force_for_every_goal_and_average(seed):
    dataset, results = make_random_coco(seed)
    results = [{**record, "score": round(record["score"], 1)} for record in results]
    result = detbench.evaluate(dataset, results, max_dets=4, as_given=True)
    counts_by_threshold = {
        t: compute_official_counts(dataset, results, t)
        for t in {math.inf, *(record["score"] for record in results)}
    }

    def check_point(point, goal, select_rows):
        objectives = {
            t: compute_objective(select_rows(counts), goal, len(dataset["images"]))
            for t, counts in counts_by_threshold.items()
        }
        reachable = {t: value for t, value in objectives.items() if value is not None}
        assert point.reached == bool(reachable)
        if reachable:
            assert point.threshold == max(reachable, key=lambda t: (reachable[t], t))
        assert [point.tp, point.fp, point.fn] == list(
            map(sum, zip(*select_rows(counts_by_threshold[point.threshold])))
        )

    if not any(counts.objects for counts in result.counts.values()):
        return
    for goal in GOALS:
        micro, macro = (result.thresholds(average=a, **goal) for a in ("micro", "macro"))
        check_point(micro.micro, goal, lambda counts: [list(map(sum, zip(*counts.values())))])
        check_point(macro.macro, goal, lambda counts: list(counts.values()))
        for name, point in result.thresholds(average="per-class", **goal).per_class.items():
            check_point(point, goal, lambda counts, key=int(name[5:]): [counts[key]])


def test_curve_measures_equal_arithmetic():
    curve = detbench.Curve(
        np.array([9.0, 8, 8, 5]), np.array([1, 1, 2, 3]), np.array([0, 1, 1, 1]), 4, 20
    )
    expected = {
        "threshold": [9, 8, 5],
        "tp": [1, 2, 3],
        "fp": [0, 1, 1],
        "fn": [3, 2, 1],
        "precision": [1, 2 / 3, 3 / 4],
        "recall": [1 / 4, 1 / 2, 3 / 4],
        "miss_rate": [3 / 4, 1 / 2, 1 / 4],
        "false_alarm_rate": [0, 1 / 3, 1 / 4],
        "fppi": [0, 0.05, 0.05],
        "f_score": [5 / 17, 10 / 19, 3 / 4],
        "e_measure": [12 / 17, 9 / 19, 1 / 4],
    }
    frame = curve.to_frame(beta=2)
    assert list(frame) == list(expected)
    assert approx(np.array(list(expected.values()))) == frame.to_numpy().T
    # 0.01, 0.018 and 0.032 lie below one false positive in 20 images. The other six do not.
    assert curve.log_average_miss_rate() == approx((0.75**3 * 0.25**6) ** (1 / 9))
    assert curve.froc() == 0.75
    assert curve.at([10, 8, 6]).tp.tolist() == [0, 2, 2]
    assert not hasattr(curve, "accuracy")


@given(st.integers(1, 500), st.floats(0, 1), st.sampled_from([0.8, 0.95, 0.99]))
def test_wilson_interval_agrees_with_scipy(trials, fraction, confidence):
    successes = round(fraction * trials)
    expected = stats.binomtest(successes, trials).proportion_ci(confidence, "wilson")
    assert compute_wilson_interval(successes, trials, confidence) == approx(tuple(expected), 1e-9)


def test_printed_threshold_reproduces_printed_counts():
    rng = np.random.default_rng(0)
    results = [
        {**record, "score": float(np.float32(record["score"] + rng.random() / 1e4))}
        for record in load_json(MEDIUM)
    ]
    output = repr(detbench.evaluate(GROUND_TRUTH, results, max_dets=4).thresholds())
    row = next(line for line in output.splitlines() if line.startswith("circle")).split()
    score = float(output.split("Score threshold:")[1])
    assert (
        list(map(int, row[1:4]))
        == compute_official_counts(load_json(GROUND_TRUTH), results, score)[1]
    )


def test_saved_thresholds_apply_at_saved_iou_by_default(run_cli, working_directory):
    def get_iou_and_tp(*options):
        content = json.loads(run_cli("threshold", GROUND_TRUTH, MEDIUM, "--json", *options).stdout)
        return content["iou"], content["micro"]["tp"]

    strict_result = get_iou_and_tp("--iou", 0.72, "--save", "t.json")
    assert get_iou_and_tp("--apply", "t.json") == strict_result
    iou, tp = get_iou_and_tp("--apply", "t.json", "--iou", 0.5)
    assert (iou, tp > strict_result[1]) == (0.5, True)


@pytest.mark.parametrize("average", ["macro", "per-class"])
def test_thresholds_from_one_split_apply_to_another(run_cli, working_directory, average):
    first_split, second_split = (",".join(map(str, range(n, n + 30))) for n in (1, 31))
    common_arguments = ("threshold", GROUND_TRUTH, MEDIUM, "--json", "--max-dets", 4, "--images")
    selected = json.loads(
        run_cli(*common_arguments, first_split, "--average", average, "--save", "t.json").stdout
    )
    applied = json.loads(run_cli(*common_arguments, second_split, "--apply", "t.json").stdout)[
        "per_class"
    ]["square"]
    assert applied["threshold"] == selected["per_class"]["square"]["threshold"]
    dataset = load_json(GROUND_TRUTH)
    dataset["annotations"] = [
        record for record in dataset["annotations"] if record["image_id"] > 30
    ]
    results = [record for record in load_json(MEDIUM) if record["image_id"] > 30]
    expected = compute_official_counts(dataset, results, applied["threshold"])[2]
    assert [applied["tp"], applied["fp"], applied["fn"]] == expected


def test_threshold_command_saves_curves_and_reports_unreachable_goal(run_cli, working_directory):
    command_result = run_cli(
        "threshold", GROUND_TRUTH, MEDIUM, "--min-recall", "0.99", "--save-curves", "c.csv"
    )
    assert "cannot be reached" in command_result.stdout
    rows = list(csv.DictReader((working_directory / "c.csv").read_text().splitlines()))
    assert {row["class"] for row in rows} == {"", "circle", "square", "triangle", "diamond"}
    assert int(rows[-1]["tp"]) + int(rows[-1]["fp"]) == len(load_json(MEDIUM))


@pytest.mark.parametrize(
    ("goal", "expected"),
    [
        ({"min_precision": 90}, "`min_precision` must be a number from 0 to 1, got 90"),
        ({"beta": 0}, "beta"),
        ({"costs": 3}, "`costs` must be two numbers"),
        ({"score": 1, "max_fppi": 1}, "`score` and `max_fppi` cannot be combined"),
        ({"average": "x"}, "micro, macro, per-class"),
    ],
)
def test_thresholds_rejects_invalid_goal(goal, expected):
    result = detbench.evaluate(GROUND_TRUTH, STRONG)
    assert expected in get_error_message(call=result.thresholds, **goal)


def test_invalid_goal_names_flag_in_cli(run_cli):
    command_result = run_cli("threshold", GROUND_TRUTH, STRONG, "--min-precision", 90)
    assert "--min-precision must be a number from 0 to 1" in command_result.stderr
