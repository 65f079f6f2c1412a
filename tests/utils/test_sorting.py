"""The packed-key sort agrees with Python's stable sort."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from detbench.utils import sorting

SCORES = st.one_of(
    st.floats(allow_nan=False, allow_infinity=False),
    st.integers(0, 5).map(lambda n: 0.5 + n * 2.0**-53),  # adjacent floats, which share a key
    st.sampled_from([0.0, -0.0, 5e-324]),
)


@pytest.mark.parametrize("thread_count", ["1", "3"])
@given(st.lists(st.tuples(st.integers(0, 3), SCORES), max_size=40), st.randoms())
def test_sort_by_group_then_descending_equals_builtin_sort(
    many_threads, monkeypatch, thread_count, pairs, rng
):
    monkeypatch.setenv("DETBENCH_THREADS", thread_count)
    rows = rng.sample(range(len(pairs)), len(pairs))
    groups = np.array([group for group, _ in pairs], np.int32)
    scores = np.array([score for _, score in pairs])
    order, starts, sorted_scores = sorting.sort_by_group_then_descending(
        np.int32(rows), groups, 4, scores
    )
    assert order.tolist() == sorted(rows, key=lambda row: (pairs[row][0], -pairs[row][1]))
    assert starts.tolist() == [sum(groups < group) for group in range(5)]
    assert sorted_scores.tolist() == scores[order].tolist()
