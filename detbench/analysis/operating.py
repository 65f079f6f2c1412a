"""Operating points: one score threshold on a curve, either fixed or selected for a goal."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from detbench.core.ap import mark_last_of_ties
from detbench.core.curve import Curve, compute_f_score
from detbench.utils.arguments import check_type, reject_argument, to_float_array, validate_number
from detbench.utils.arrays import FloatArray, Int64Array
from detbench.utils.exceptions import InputError, format_value
from detbench.utils.messages import Option

_TOLERANCE = 1e-12  # values this close count as equal
# Each target of `Goal`, with its inclusive bounds.
_TARGET_BOUNDS = frozendict(
    score=(-math.inf, math.inf),
    min_precision=(0, 1),
    min_recall=(0, 1),
    max_fppi=(0, math.inf),
    costs=(0, 1e100),
)


class CandidatePoints(NamedTuple):
    """The (P,) measures at the points of `curve`, which are the thresholds to select from."""

    precision: FloatArray
    recall: FloatArray
    f_score: FloatArray
    curve: Curve


@dataclass(frozen=True)
class Goal:
    """The criterion for selecting a score threshold.

    At most one of the first five attributes may be set. With none, the goal is the highest F-beta.

    Attributes:
        score: use exactly this threshold.
        min_precision: maximise recall, with at least this precision.
        min_recall: maximise precision, with at least this recall.
        max_fppi: maximise recall, with at most this many false positives per image.
        costs: minimise the total cost, given (the cost of a false positive, the cost of a miss).
        beta: the weight of recall relative to precision in the F score.
        confidence: the confidence level of the intervals.

    Raises:
        InputError: several targets are set, or a target or `confidence` is out of range.
    """

    score: float | None = None
    min_precision: float | None = None
    min_recall: float | None = None
    max_fppi: float | None = None
    costs: Sequence[float] | None = None
    beta: float = 1.0
    confidence: float = 0.95

    def __post_init__(self) -> None:
        for name, default in (("beta", Goal.beta), ("confidence", Goal.confidence)):
            value = getattr(self, name)
            vars(self)[name] = default if value is None else validate_number(value, name)
        check_confidence(self.confidence)
        targets = [name for name in _TARGET_BOUNDS if getattr(self, name) is not None]
        if len(targets) > 1:
            raise InputError(
                t"{Option(targets[0])} and {Option(targets[1])} cannot be combined. Set one goal."
            )
        for name in targets:
            value, bounds = getattr(self, name), _TARGET_BOUNDS[name]
            if name != "costs":
                vars(self)[name] = validate_number(value, name, *bounds)
            elif to_float_array(value, name).shape == (2,):
                vars(self)[name] = tuple(validate_number(cost, name, *bounds) for cost in value)
            else:
                reject_argument(value, name, "two numbers")

    def __str__(self) -> str:
        if self.score is not None:
            return f"score {self.score!r}"
        if self.min_precision is not None:
            return f"most recall at precision >= {self.min_precision:g}"
        if self.min_recall is not None:
            return f"best precision at recall >= {self.min_recall:g}"
        if self.max_fppi is not None:
            return f"most recall at FPPI <= {self.max_fppi:g}"
        if self.costs is not None:
            return "least cost at {:g} a false positive and {:g} a miss".format(*self.costs)
        return f"best F{self.beta:g}"

    def select_threshold(self, candidates: CandidatePoints) -> tuple[float, bool]:
        """Return the best threshold among `candidates`, and whether it reaches the target.

        A tie gives the highest threshold, and an unreachable target gives the closest. Without
        candidates the threshold is infinite, and only a `costs` goal counts as reached.
        """
        precision, recall, f_score, curve = candidates
        if self.costs is not None:  # keeping no detection can be cheapest
            savings = np.append(0, self.costs[1] * curve.tp - self.costs[0] * curve.fp)
            best_index = _find_first_maximum(savings / (max(self.costs) or 1))
            return float(np.append(math.inf, curve.scores)[best_index]), True
        if not len(curve):
            return math.inf, False
        if self.min_precision is not None:
            objective, slack = recall, precision - self.min_precision
        elif self.min_recall is not None:
            objective, slack = precision, recall - self.min_recall
        elif self.max_fppi is not None:
            objective, slack = recall, self.max_fppi - curve.fppi
        else:
            objective, slack = f_score, np.zeros(len(curve))
        is_feasible = slack >= min(slack.max(), 0) - _TOLERANCE
        best_index = _find_first_maximum(np.where(is_feasible, objective, -1))
        return float(curve.scores[best_index]), bool(slack.max() >= -_TOLERANCE)


def check_confidence(confidence: float) -> None:
    """Raise `InputError` unless the level `confidence` is from 0.5 to 0.999999."""
    # A lower value is most likely meant as a score.
    if not 0.5 <= validate_number(confidence, "confidence") <= 0.999999:
        raise InputError(
            t"{Option('confidence')} must be from 0.5 to 0.999999, got {format_value(confidence)}. "
            t"It is the level of the intervals, not a detection's score."
        )


def _find_first_maximum(values: FloatArray) -> int:
    return int((values >= values.max() - _TOLERANCE).argmax())


class Interval(NamedTuple):
    """A confidence interval from `low` to `high`. Both are NaN if the estimate is undefined."""

    low: float
    high: float


class OperatingPoint(NamedTuple):
    """The counts and measures of the detections that score at least `threshold`.

    The support is `tp + fn` objects and `tp + fp` detections.

    Attributes:
        threshold: the minimum score. An infinite one keeps no detection.
        reached: False if the goal is unreachable, and this is the closest point.
        tp: the number of true positives.
        fp: the number of false positives.
        fn: the number of missed objects.
        precision: tp / (tp + fp); NaN without detections.
        recall: tp / (tp + fn); NaN without objects.
        f_score: F-beta, with the goal's `beta`.
        fppi: false positives per image; NaN without images.
        precision_interval: the confidence interval of `precision`.
        recall_interval: the confidence interval of `recall`.
        cost: the total cost if the goal has `costs`, and otherwise None.
    """

    threshold: float
    reached: bool
    tp: int
    fp: int
    fn: int
    precision: float
    recall: float
    f_score: float
    fppi: float
    precision_interval: Interval
    recall_interval: Interval
    cost: float | None = None

    @property
    def miss_rate(self) -> float:
        """The fraction of objects that are missed: 1 - recall."""
        return 1 - self.recall

    @property
    def false_alarm_rate(self) -> float:
        """The fraction of detections that are false positives: 1 - precision."""
        return 1 - self.precision


def compute_wilson_interval(successes: float, trials: float, confidence: float) -> Interval:
    """Return Wilson's score interval for `successes` / `trials`, or NaNs if `trials` is 0.

    It keeps about the level `confidence` near 0, near 1 and with few trials.
    """
    if not trials:
        return Interval(math.nan, math.nan)
    z = NormalDist().inv_cdf((1 + confidence) / 2)
    centre = successes + z * z / 2
    half_width = z * math.sqrt(successes * max(trials - successes, 0) / trials + z * z / 4)
    return Interval(
        (centre - half_width) / (trials + z * z) if successes else 0.0,
        (centre + half_width) / (trials + z * z) if successes < trials else 1.0,
    )


def build_point_from_counts(
    threshold: float, reached: bool, counts: Sequence[int], image_count: int, goal: Goal
) -> OperatingPoint:
    """Derive an operating point from `counts` = (tp, fp, fn), with the settings of `goal`."""
    tp, fp, fn = counts
    return OperatingPoint(
        threshold,
        reached,
        tp,
        fp,
        fn,
        precision=tp / (tp + fp) if tp + fp else math.nan,
        recall=tp / (tp + fn) if tp + fn else math.nan,
        f_score=float(compute_f_score(tp, fp, tp + fn, goal.beta)),
        fppi=fp / image_count if image_count else math.nan,
        precision_interval=compute_wilson_interval(tp, tp + fp, goal.confidence),
        recall_interval=compute_wilson_interval(tp, tp + fn, goal.confidence),
        cost=None if goal.costs is None else goal.costs[0] * fp + goal.costs[1] * fn,
    )


def compute_point_at(curve: Curve, threshold: float, reached: bool, goal: Goal) -> OperatingPoint:
    """Return the point of `curve` at `threshold`; tp and fp are 0 if no score reaches it."""
    last_index = np.count_nonzero(curve.scores >= threshold) - 1
    tp, fp = (int(curve.tp[last_index]), int(curve.fp[last_index])) if last_index >= 0 else (0, 0)
    return build_point_from_counts(
        threshold, reached, (tp, fp, curve.positives - tp), curve.images, goal
    )


def find_candidate_points(curve: Curve) -> Int64Array:
    """Return the indices at which a distinct score adds a true positive; none if `curve` has none.

    Any other threshold adds only false positives, so it cannot be the best.
    """
    tie_ends = np.flatnonzero(mark_last_of_ties(curve.scores))
    tp = curve.tp.take(tie_ends)
    return tie_ends[np.append(tp[:1] > 0, tp[1:] > tp[:-1])]


def find_best_threshold(curve: Curve, goal: Goal) -> tuple[float, bool]:
    """Return the threshold on `curve` that best meets `goal`, and whether it reaches the target."""
    if goal.score is not None:
        return goal.score, True
    points = curve.take(find_candidate_points(curve))
    return goal.select_threshold(
        CandidatePoints(points.precision, points.recall, points.f_score(goal.beta), points)
    )


def operating_point(curve: Curve, **goal: Any) -> OperatingPoint:
    """Select the point on one curve that best meets a goal.

    Args:
        curve: a curve from `Result.curve`, `Result.presence` or `binary_curve`.
        **goal: at most one of `score`, `min_precision`, `min_recall`, `max_fppi` and `costs`, and
            optionally `beta` and `confidence`, as `Goal` describes them. Default: the highest F1.

    Returns:
        The point, with `reached` False if the goal is unreachable. If the curve has no true
        positive, as when it is empty, the threshold is infinite unless `score` sets it.

    Raises:
        InputError: several targets are set, or a value is out of range.
        TypeError: a keyword is unknown.
    """
    check_type(curve, "curve", Curve, "a curve, such as `result.curve()`")
    criterion = Goal(**goal)
    return compute_point_at(curve, *find_best_threshold(curve, criterion), criterion)
