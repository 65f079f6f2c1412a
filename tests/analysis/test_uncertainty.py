"""Significance tests against SciPy and arithmetic."""

import math

import numpy as np
import pytest
from scipy import stats

from detbench.analysis import uncertainty
from support import approx


def test_holm_correction_equals_arithmetic():
    assert uncertainty.apply_holm_correction([0.01, 0.04, 0.03, 0.5]) == approx(
        [0.04, 0.09, 0.09, 0.5]
    )
    assert uncertainty.apply_holm_correction([0.01, math.nan, 0.6]) == approx([0.02, math.nan, 0.6])


@pytest.mark.parametrize("degrees_of_freedom", [3, 30, 3000])
def test_t_distribution_agrees_with_scipy(degrees_of_freedom):
    quantile = stats.t.ppf(0.975, degrees_of_freedom)
    assert uncertainty._compute_t_quantile(0.95, degrees_of_freedom) == pytest.approx(
        quantile, rel=0.001
    )
    assert uncertainty._compute_t_p_value(quantile, degrees_of_freedom) == approx(0.05, 0.001)


@pytest.mark.parametrize(("class_count", "tolerance"), [(8, 1e-12), (17, 0.005)])
def test_sign_flip_test_agrees_with_scipy(class_count, tolerance):
    differences = np.random.default_rng(class_count).normal(0.3, 1, class_count)
    settings = {"permutation_type": "samples", "n_resamples": np.inf, "vectorized": True}
    expected = stats.permutation_test([differences], np.mean, **settings).pvalue
    assert uncertainty.run_sign_flip_test(differences, 0) == approx(expected, tolerance)
