"""Select score thresholds for the classes of a result: one shared threshold, or one per class."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from detbench.analysis.operating import (
    CandidatePoints,
    Goal,
    Interval,
    OperatingPoint,
    build_point_from_counts,
    compute_point_at,
    find_best_threshold,
    find_candidate_points,
)
from detbench.core.accumulator import build_pooled_curve
from detbench.core.curve import Curve
from detbench.core.records import MatchRecords
from detbench.utils.arrays import FloatArray

Average = Literal["micro", "macro", "per-class"]  # not a `type` alias, so that `get_args` works


def search_thresholds(
    records: MatchRecords, iou_index: int, curves: Sequence[Curve], goal: Goal, average: Average
) -> list[tuple[float, bool]]:
    """Select a score threshold for each class.

    Args:
        records: the match records.
        iou_index: the index of the IoU threshold in the protocol.
        curves: one curve per class, at that IoU threshold.
        goal: the criterion.
        average: "micro" applies it to the pooled counts, "macro" to the mean over classes, and
            "per-class" to each class separately.

    Returns:
        For each curve, the threshold and whether it reaches `goal`.
    """
    if average == "per-class" or goal.score is not None:
        return [find_best_threshold(curve, goal) for curve in curves]
    pooled_curve = build_pooled_curve(records, iou_index)
    if average == "micro":
        return [find_best_threshold(pooled_curve, goal)] * len(curves)
    return [_find_macro_threshold(pooled_curve, curves, goal)] * len(curves)


def find_fallback_thresholds(
    records: MatchRecords, iou_index: int, curves: Sequence[Curve], goal: Goal
) -> dict[str, float]:
    """Return class name -> threshold, for the classes that have no objects or no detections.

    Their own best threshold is infinite, which would disable them on other images. Each gets the
    threshold of all classes pooled or, if that is higher, the lowest that excludes its detections,
    so its counts in `records` do not change. The arguments are those of `search_thresholds`.
    """
    max_scores = {
        name: float(curve.scores.max(initial=-math.inf))
        for name, curve in zip(records.classes, curves)
        if not (curve.positives and len(curve))
    }
    if not max_scores:
        return {}
    pooled_threshold, _ = find_best_threshold(build_pooled_curve(records, iou_index), goal)
    return {
        name: max(pooled_threshold, math.nextafter(score, math.inf))
        for name, score in max_scores.items()
    }


def _find_macro_threshold(
    pooled_curve: Curve, curves: Sequence[Curve], goal: Goal
) -> tuple[float, bool]:
    """Select one threshold by the mean of the measures over the classes.

    A detection changes only the measures of its class, so each mean is a cumulative sum of steps.
    """
    candidates = find_candidate_points(pooled_curve)
    order = np.argsort(-np.concatenate([curve.scores for curve in curves]), kind="stable")
    class_count = max(1, sum(curve.positives > 0 for curve in curves))

    def compute_macro_mean(class_values: Sequence[FloatArray]) -> FloatArray:
        steps = np.concatenate([np.diff(np.nan_to_num(v), prepend=0) for v in class_values])
        return np.asarray(
            steps[order].cumsum(dtype=np.longdouble)[candidates] / class_count, np.float64
        )

    return goal.select_threshold(
        CandidatePoints(
            compute_macro_mean([curve.precision for curve in curves]),
            compute_macro_mean([curve.recall for curve in curves]),
            compute_macro_mean([curve.f_score(goal.beta) for curve in curves]),
            pooled_curve.take(candidates),
        )
    )


def compute_operating_points(
    records: MatchRecords,
    curves: Sequence[Curve],
    selections: Sequence[tuple[float, bool]],
    goal: Goal,
) -> tuple[dict[str, OperatingPoint], OperatingPoint, OperatingPoint]:
    """Evaluate each class at its threshold, and average over the classes.

    Args:
        records: supplies the class names and the number of images.
        curves: one curve per class.
        selections: for each class, the threshold and whether it reaches `goal`.
        goal: supplies `beta`, `confidence` and `costs`.

    Returns:
        Class name -> point; the micro average, from summed counts; and the macro average over the
        classes with objects, whose measures are NaN if there are none. The averages have a NaN
        threshold unless all classes share one.
    """
    points = [
        compute_point_at(curve, *selection, goal) for curve, selection in zip(curves, selections)
    ]
    populated_points = [point for point in points if point.tp + point.fn]
    thresholds = {point.threshold for point in points}
    micro = build_point_from_counts(
        thresholds.pop() if len(thresholds) == 1 else math.nan,
        all(point.reached for point in populated_points),
        [sum(getattr(point, name) for point in points) for name in ("tp", "fp", "fn")],
        len(records.images),
        goal,
    )
    precision, precision_interval = _average_estimates(
        [(point.precision, *point.precision_interval) for point in populated_points]
    )
    recall, recall_interval = _average_estimates(
        [(point.recall, *point.recall_interval) for point in populated_points]
    )
    f_scores = [point.f_score for point in populated_points]
    macro = micro._replace(
        precision=precision,
        recall=recall,
        f_score=float(np.mean(f_scores)) if f_scores else math.nan,
        precision_interval=precision_interval,
        recall_interval=recall_interval,
    )
    return dict(zip(records.classes, points)), micro, macro


def _average_estimates(estimates: Sequence[tuple[float, ...]]) -> tuple[float, Interval]:
    """Average (value, low, high) triples, adding the margins in quadrature (MOVER). NaN is 0."""
    if not estimates:
        return math.nan, Interval(math.nan, math.nan)
    values, lows, highs = np.nan_to_num(np.array(estimates)).T
    mean = float(values.mean())
    return mean, Interval(
        mean - float(np.linalg.norm(lows - values)) / len(values),
        mean + float(np.linalg.norm(highs - values)) / len(values),
    )
