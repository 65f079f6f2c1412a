"""Curves for tasks with true negatives: binary labels, and the presence of a class in an image."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from detbench.analysis.operating import operating_point
from detbench.core.curve import Curve, divide_or_nan
from detbench.core.records import MatchRecords
from detbench.utils.arguments import validate_number
from detbench.utils.arrays import FloatArray, Int64Array
from detbench.utils.exceptions import InputError

_PRESENCE_MEASURES = (
    "tp",
    "fp",
    "fn",
    "tn",
    "precision",
    "recall",
    "accuracy",
    "balanced_accuracy",
    "informedness",
    "markedness",
    "mcc",
)


@dataclass(frozen=True, eq=False, repr=False)
class BinaryCurve(Curve):
    """A curve that also counts negatives, with P points: one per distinct score.

    A measure is NaN where its denominator is 0. Without samples, P is 0.

    Attributes:
        negatives: the number of samples with label 0.
    """

    negatives: int = 0

    @property
    def tn(self) -> Int64Array:
        """(P,) true negatives."""
        return self.negatives - self.fp

    @property
    def prevalence(self) -> float:
        """The fraction of samples that are positive: the precision of a random classifier."""
        return float(divide_or_nan(self.positives, self.positives + self.negatives))

    @property
    def positive_rate(self) -> FloatArray:
        """(P,) the fraction predicted positive: the recall of a random classifier at that rate."""
        return divide_or_nan(self.tp + self.fp, self.positives + self.negatives)

    @property
    def false_positive_rate(self) -> FloatArray:
        """(P,) fp / negatives, which is 1 - specificity."""
        return divide_or_nan(self.fp, self.negatives)

    @property
    def accuracy(self) -> FloatArray:
        """(P,) the fraction of samples that are classified correctly."""
        return divide_or_nan(self.tp + self.tn, self.positives + self.negatives)

    @property
    def informedness(self) -> FloatArray:
        """(P,) recall + specificity - 1."""
        return self.recall - self.false_positive_rate

    @property
    def balanced_accuracy(self) -> FloatArray:
        """(P,) the mean of recall and specificity."""
        return (self.informedness + 1) / 2

    @property
    def markedness(self) -> FloatArray:
        """(P,) precision + negative predictive value - 1."""
        return self.precision - divide_or_nan(self.fn, self.fn + self.tn)

    @property
    def mcc(self) -> FloatArray:
        """(P,) Matthews correlation: the signed geometric mean of informedness and markedness."""
        return np.sign(self.informedness) * np.sqrt(np.abs(self.informedness * self.markedness))

    def precision_at(self, prevalence: float) -> FloatArray:
        """Compute the precision in a population with another prevalence, by Bayes' rule.

        Args:
            prevalence: the fraction of samples that are positive, from 0 to 1.

        Returns:
            (P,) precision values; NaN unless both labels occur.

        Raises:
            InputError: `prevalence` is out of range.
        """
        prevalence = validate_number(prevalence, "prevalence", 0, 1)
        tp_fraction = prevalence * self.recall
        return divide_or_nan(tp_fraction, tp_fraction + (1 - prevalence) * self.false_positive_rate)

    def roc_auc(self) -> float:
        """Return the area under the ROC curve, or NaN unless both labels occur.

        It is the probability that a positive scores above a negative, counting a tie as one half.
        """
        mean_tp = self.tp - np.diff(self.tp, prepend=0) / 2
        area = (np.diff(self.fp, prepend=0) * mean_tp).sum()
        return float(divide_or_nan(area, self.positives * self.negatives))

    def pseudo_r2(self) -> float:
        """Return McFadden's 1 - log L / log L0, where L0 predicts the prevalence for every sample.

        The result is NaN unless the scores are from 0 to 1 and both labels occur.
        """
        if not (self.positives and self.negatives and 0 <= self.scores[-1] <= self.scores[0] <= 1):
            return np.nan
        counts = np.concatenate([np.diff(self.tp, prepend=0), np.diff(self.fp, prepend=0)])
        probabilities = np.concatenate([self.scores, 1 - self.scores])
        with np.errstate(divide="ignore"):
            log_likelihood = counts[counts > 0] @ np.log(probabilities[counts > 0])
        null_log_likelihood = np.array([self.positives, self.negatives]) @ np.log(
            [self.prevalence, 1 - self.prevalence]
        )
        return float(1 - log_likelihood / null_log_likelihood)

    def _get_column_names(self) -> list[str]:
        return [
            *(name for name in super()._get_column_names() if name != "fppi"),
            "tn",
            "false_positive_rate",
            "positive_rate",
            "accuracy",
            "balanced_accuracy",
            "informedness",
            "markedness",
            "mcc",
        ]


def binary_curve(labels: ArrayLike, scores: ArrayLike) -> BinaryCurve:
    """Build the curve of a binary classifier.

    Args:
        labels: (N,) ground-truth labels, each 0 or 1.
        scores: (N,) numbers other than NaN; a higher one predicts label 1.

    Returns:
        A curve with one point per distinct score, in descending order. It is empty if N is 0.

    Raises:
        InputError: the shapes differ or are not one-dimensional, or a value is invalid.
    """
    try:
        labels, scores = np.asarray(labels, np.float64), np.asarray(scores, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"`labels` and `scores` must be numbers ({error}).") from None
    if labels.ndim != 1 or labels.shape != scores.shape:
        raise InputError(
            "`labels` and `scores` must be one-dimensional and have the same length, "
            f"got the shapes {labels.shape} and {scores.shape}."
        )
    if len(invalid := np.flatnonzero((labels != 0) & (labels != 1))):
        raise InputError(
            f"`labels[{invalid[0]}]` must be 0 or 1, got {labels[invalid[0]]}. "
            "`labels` is the first argument."
        )
    if len(invalid := np.flatnonzero(np.isnan(scores))):
        raise InputError(f"`scores[{invalid[0]}]` is NaN. Fix or remove it.")
    order = np.argsort(-scores)
    is_positive, positive_count = labels[order] == 1, int(labels.sum())
    totals = positive_count, len(labels), len(labels) - positive_count
    return BinaryCurve.from_flags(scores[order], is_positive, ~is_positive, *totals).distinct()


def build_presence_curve(records: MatchRecords, class_index: int) -> BinaryCurve:
    """Build the curve that classifies each image of `records` by whether it contains a class.

    An image's score is that of its best detection of class `class_index`, regardless of overlap.
    An image without one scores 0, or minus infinity if any score in `records` is not positive.
    An image with only ignored objects of the class is excluded, as in VOC's classification task.
    """
    class_rows = slice(*records.class_starts[class_index : class_index + 2])
    scores = np.full(len(records.images), 0.0 if records.scores.min(initial=1) > 0 else -np.inf)
    np.maximum.at(scores, records.image[class_rows], records.scores[class_rows])
    has_required_object, has_any_object = np.zeros((2, len(records.images)), bool)
    is_in_class = records.object_label == class_index
    has_any_object[records.object_image[is_in_class]] = True
    has_required_object[records.object_image[is_in_class & records.required[0]]] = True
    is_included = has_required_object == has_any_object
    return binary_curve(has_required_object[is_included], scores[is_included])


def compute_presence_points(records: MatchRecords, **goal: Any) -> dict[str, dict[str, Any]]:
    """Select a threshold on the presence curve of each class that has objects.

    Args:
        records: the match records.
        **goal: the fields of `Goal`.

    Returns:
        Class name -> the threshold, whether it reaches the goal, and the measures there. It is
        empty if there are no objects.

    Raises:
        InputError: there are objects, and the goal is invalid.
    """
    rows = {}
    for class_index in np.flatnonzero(records.positives[0]).tolist():
        curve = build_presence_curve(records, class_index)
        point = operating_point(curve, **goal)
        measures = curve.at(point.threshold)
        rows[records.classes[class_index]] = {
            "reached": point.reached,
            "threshold": point.threshold,
            **{name: getattr(measures, name).item() for name in _PRESENCE_MEASURES},
            "prevalence": curve.prevalence,
            "ap": curve.ap(),
            "roc_auc": curve.roc_auc(),
        }
    return rows
