"""Estimate the parameters of each resize from pairs of a detection and an object.

A resized corner is linear in the parameters, so each pair gives a least-squares estimate. Most
pairs are wrong. The estimate that most other pairs agree with is refined on those, as in RANSAC.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from detbench.io.loading.transform import LETTERBOX_STRIDE, Transform
from detbench.utils.arrays import FloatArray

# The root mean square of an inlier's four edge errors, as a fraction of the box size.
_MAX_INLIER_ERROR = 0.15
_MIN_INLIER_COUNT = 3
_MAX_HYPOTHESIS_COUNT = 64
_REFINEMENT_COUNT = 3
# A detector's own bias shifts an estimate by up to this fraction, however large the sample is.
_BIAS_TOLERANCE = 0.006
_CONVENTIONAL_SIZES = frozenset(
    [*range(32, 800, 32), *range(832, 8193, 64), *range(100, 2001, 100), 360, 720, 1080, 1333]
)
_CONVENTIONAL_FACTORS = frozenset(
    factor for value in (1, 1.25, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10) for factor in (value, 1 / value)
) | {0.75}
_LONG_SIDE_LIMIT_RATIO = 1333 / 800  # torchvision, Detectron2, MMDetection and DETR
_X_EDGES, _Y_EDGES = np.array([[1.0], [0], [1], [0]]), np.array([[0.0], [1], [0], [1]])


class LinearModel(NamedTuple):
    """A resize with K parameters, applied to the objects of P pairs.

    Attributes:
        basis: (K, 4, P) the xyxy corners that each parameter contributes per unit.
        create_transforms: maps (K,) estimates and their (K,) tolerances to rounded transforms.
    """

    basis: FloatArray
    create_transforms: Callable[[FloatArray, FloatArray], Iterator[Transform]]


def build_models(objects: FloatArray, sizes: FloatArray | None) -> list[LinearModel]:
    """Return the resizes to estimate, with those that have fewer parameters first.

    Args:
        objects: (P, 4) xyxy in pixels.
        sizes: (P, 2) the widths and heights of their images. If None, the models assume that all
            images have the same size.
    """
    corners = np.ascontiguousarray(objects.T)
    if sizes is None:
        return [
            LinearModel(corners[None], _create_scale),
            LinearModel(np.stack([corners * _X_EDGES, corners * _Y_EDGES]), _create_scale),
            *(
                LinearModel(
                    np.stack(np.broadcast_arrays(corners, edges)), partial(_create_padding, axis)
                )
                for axis, edges in enumerate((_X_EDGES, _Y_EDGES))
            ),
        ]
    extents = np.tile(sizes.T, (2, 1))
    fractions, centred = corners / extents, corners - extents / 2
    long_sides, short_sides = extents.max(axis=0), extents.min(axis=0)
    x_centre, y_centre = (np.broadcast_to(e / 2, corners.shape) for e in (_X_EDGES, _Y_EDGES))
    resize_bases = [
        ("stretch", [fractions]),
        ("letterbox", [centred / long_sides + 0.5]),
        ("letterbox-top-left", [corners / long_sides]),
        ("short-side", [corners / short_sides]),
        ("stretch", [fractions * _X_EDGES, fractions * _Y_EDGES]),
        # On an oblong canvas, either the width or the height limits the scale.
        ("letterbox", [centred / extents[0] + x_centre, y_centre]),
        ("letterbox", [x_centre, centred / extents[1] + y_centre]),
    ]
    return [
        LinearModel(corners[None], _create_scale),
        *(LinearModel(np.stack(b), partial(_create_resize, name)) for name, b in resize_bases),
        LinearModel(np.stack([corners * _X_EDGES, corners * _Y_EDGES]), _create_scale),
    ]


def estimate_transforms(detections: FloatArray, models: list[LinearModel]) -> Iterator[Transform]:
    """Yield the transforms of each model on which at least 3 pairs agree.

    Args:
        detections: (P, 4) xyxy, paired row by row with the objects of `models`. P may be 0.
        models: the result of `build_models`.
    """
    corners = np.ascontiguousarray(detections.T)
    weights = np.tile(1 / (corners[2:] - corners[:2]), (2, 1))
    targets = corners * weights
    for model in models:
        if estimate := _fit_consensus(model.basis * weights, targets):
            values, tolerances = estimate
            yield from model.create_transforms(values, tolerances + _BIAS_TOLERANCE * values)
            yield from model.create_transforms(values, tolerances)


def has_conventional_parameters(transform: Transform) -> bool:
    """Return whether `transform` has a usual input size or factor, such as 640 or 0.5."""
    if transform.resize in (None, "scale"):
        return _CONVENTIONAL_FACTORS.issuperset(transform.parameters)
    return _CONVENTIONAL_SIZES.issuperset(set(transform.parameters) - {math.inf})


def _fit_consensus(basis: FloatArray, targets: FloatArray) -> tuple[FloatArray, FloatArray] | None:
    """Fit (K, 4, P) `basis` to (4, P) `targets`. Return (K,) estimates and tolerances, or None."""
    gram = np.einsum("iep,jep->ijp", basis, basis)
    moments = np.einsum("iep,ep->ip", basis, targets)
    norms = np.einsum("ep,ep->p", targets, targets)
    estimates = _solve_normal_equations(gram, moments)
    max_error = 4 * _MAX_INLIER_ERROR**2
    pair_errors = norms - (estimates * moments).sum(axis=0)
    pairs = np.flatnonzero((pair_errors < max_error) & (estimates > 0).all(axis=0))
    if len(pairs) < _MIN_INLIER_COUNT:
        return None
    gram, moments, norms = gram[..., pairs], moments[:, pairs], norms[pairs]

    def compute_support(hypotheses: FloatArray) -> FloatArray:
        """Map (K, H) parameters to (H, pairs) weights, from 1 for no error to 0 for outliers."""
        products = (hypotheses[:, None] * hypotheses).reshape(-1, hypotheses.shape[1])
        errors = products.T @ gram.reshape(-1, len(norms)) - 2 * hypotheses.T @ moments + norms
        return np.asarray(np.clip(1 - errors / max_error, 0, 1) ** 2)

    hypotheses = estimates[:, pairs[np.argsort(pair_errors[pairs])[:_MAX_HYPOTHESIS_COUNT]]]
    supports = compute_support(hypotheses)
    support = supports[supports.sum(axis=1).argmax()]
    if np.count_nonzero(support) < _MIN_INLIER_COUNT:
        return None
    for _ in range(_REFINEMENT_COUNT):
        estimate = _solve_normal_equations(gram @ support, moments @ support)
        support = compute_support(estimate[:, None])[0]
    total_gram = gram @ support
    variance = max_error * (support @ (1 - np.sqrt(support))) / (3 * support.sum())
    inverse_gram = _solve_normal_equations(total_gram[..., None], np.eye(len(estimate)))
    # Overlapping detections have correlated errors, so the interval is wider than usual.
    tolerance = 4 * np.sqrt(variance * np.diag(inverse_gram))
    if not (np.isfinite(tolerance).all() and (estimate > 0).all()):
        return None
    return estimate, tolerance + 1e-6 * estimate


def _solve_normal_equations(gram: FloatArray, moments: FloatArray) -> FloatArray:
    """Solve (K, K, ...) `gram` for (K, ...) `moments`, with K <= 2. Singular systems give NaN."""
    if len(gram) == 1:
        return np.asarray(moments / gram[0])
    (a, b), (_, d) = gram
    numerators = np.stack([d * moments[0] - b * moments[1], a * moments[1] - b * moments[0]])
    return np.asarray(numerators / (a * d - b * b))


def _find_nearest(candidates: Iterable[float], value: float, tolerance: float) -> float | None:
    nearest = min(candidates, key=lambda candidate: abs(candidate - value))
    return nearest if abs(nearest - value) <= tolerance else None


def _round_size(value: float, tolerance: float) -> float:
    """Return a conventional size within `tolerance` of `value`, or else a positive integer."""
    return _find_nearest(_CONVENTIONAL_SIZES, value, tolerance) or max(1, round(value))


def _round_factor(value: float, tolerance: float) -> float:
    """Return a conventional factor within `tolerance` of `value`, or else 4 significant digits."""
    return _find_nearest(_CONVENTIONAL_FACTORS, value, tolerance) or float(f"{value:.4g}")


def _create_scale(estimates: FloatArray, tolerances: FloatArray) -> Iterator[Transform]:
    factors = list(map(_round_factor, estimates.tolist(), tolerances.tolist()))
    yield Transform.create("scale", *factors)


def _create_padding(
    axis: int, estimates: FloatArray, tolerances: FloatArray
) -> Iterator[Transform]:
    (factor, padding), (factor_tolerance, tolerance) = estimates.tolist(), tolerances.tolist()
    padding = _find_nearest([4 * round(padding / 4)], padding, tolerance) or round(padding, 1)
    transform = Transform.create("scale", _round_factor(factor, factor_tolerance))
    yield transform._replace(padding=(0, padding) if axis else (padding, 0))


def _create_resize(
    resize: str, estimates: FloatArray, tolerances: FloatArray
) -> Iterator[Transform]:
    """Yield the estimated `resize`, and its variants that are not linear in the parameters."""
    sides = list(map(_round_size, estimates.tolist(), tolerances.tolist()))
    yield Transform.create(resize, *sides)
    if resize == "short-side":
        yield Transform.create(resize, sides[0], round(sides[0] * _LONG_SIDE_LIMIT_RATIO))
    elif resize == "letterbox-top-left" and (stride_count := round(sides[0] / LETTERBOX_STRIDE)):
        yield Transform.create("letterbox-rect", stride_count * LETTERBOX_STRIDE)
