"""Fixtures for the evaluator and shard tests."""

import numpy as np
import pytest

from support import approx

RECORD_COLUMNS = (
    "class_starts",
    "scores",
    "image",
    "rank",
    "in_size_range",
    "matched",
    "true_positive_bits",
    "ignored_bits",
)


@pytest.fixture
def assert_same_result():
    """A function that asserts that a merged result is bit-identical to one from `evaluate`."""

    def assert_same_result(actual, expected):
        assert actual.signature == expected.signature.replace("|as-given", "")
        for name in RECORD_COLUMNS:
            np.testing.assert_array_equal(
                getattr(actual.records, name), getattr(expected.records, name), err_msg=name
            )
        assert actual.to_json()["per_class"] == expected.to_json()["per_class"]
        assert actual.metrics == approx(expected.metrics, 0)

    return assert_same_result
