"""Results do not depend on the thread count, on concurrent callers or on a fork."""

import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import detbench
from bench import workloads
from detbench.utils import threads


def compute_precision_bytes(class_count=20):
    """Evaluate 100,000 generated detections, which is enough to start threads."""
    workload = workloads.generate_workload(workloads.WorkloadSpec(1000, class_count, 8000, 100))
    ground_truth = detbench.GroundTruth(
        **workload.ground_truth, images=workload.images, box_format="xywh"
    )
    detections = detbench.Detections(**workload.detections, box_format="xywh")
    return detbench.evaluate(ground_truth, detections).precision.tobytes()


@pytest.mark.parametrize("class_count", [1, 20])
def test_precision_is_bit_identical_for_any_thread_count(monkeypatch, class_count):
    monkeypatch.setattr("detbench.utils.threads.ROWS_PER_THREAD", 1000)
    results = set()
    for thread_count in ("1", "2", "7"):
        monkeypatch.setenv("DETBENCH_THREADS", thread_count)
        results.add(compute_precision_bytes(class_count))
    assert len(results) == 1


def test_concurrent_evaluations_equal_serial_evaluation():
    with ThreadPoolExecutor(4) as executor:
        assert set(executor.map(compute_precision_bytes, [20] * 4)) == {compute_precision_bytes()}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_evaluation_in_forked_child_equals_evaluation_in_parent():
    expected = compute_precision_bytes()
    child = multiprocessing.get_context("fork").Process(
        target=lambda: os._exit(compute_precision_bytes() != expected)
    )
    child.start()
    child.join(timeout=120)
    child.kill()
    assert child.exitcode == 0


def test_map_tasks_propagates_exception_from_any_task():
    with pytest.raises(IndexError):
        threads.map_tasks(lambda index: [1, 2][index], [0, 1, 2, 1], 3)


def test_map_tasks_propagates_exception_from_worker_thread():
    barrier = threading.Barrier(2, timeout=60)  # forces the two tasks onto different threads

    def compute_reciprocal(value):
        barrier.wait()
        return 1 / value

    with pytest.raises(ZeroDivisionError):
        threads.map_tasks(compute_reciprocal, [1, 0], 2)


@pytest.mark.parametrize("setting", ["0", "-1", "1.5", "all"])
def test_get_core_count_rejects_invalid_environment_variable(monkeypatch, setting):
    monkeypatch.setenv("DETBENCH_THREADS", setting)
    with pytest.raises(detbench.InputError, match=f"DETBENCH_THREADS is '{setting}'"):
        threads.get_core_count()
