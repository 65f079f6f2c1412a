"""The fork pool, and the decoding of JSON files in it."""

import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import detbench
from bench import workloads
from detbench.utils import processes
from support import GROUND_TRUTH, STRONG, load_json, write_file


def run_in_pool(function, item_count):
    with processes.ForkPool(function, item_count, work_seconds=100) as pool:
        time.sleep(0.2)  # so that the workers take the first tasks
        return pool.collect_results()


def test_choose_worker_count_returns_zero_while_another_thread_exists(monkeypatch):
    monkeypatch.setenv("DETBENCH_THREADS", "4")  # with one core, the result is always 0
    with ThreadPoolExecutor(1) as executor:
        assert executor.submit(processes.choose_worker_count, 100).result() == 0


@pytest.mark.skipif(sys.platform != "linux", reason="forks only on Linux")
class TestForkPool:
    @pytest.fixture(autouse=True)
    def force_two_workers(self, monkeypatch):
        monkeypatch.setattr(processes, "choose_worker_count", lambda *_: 2)
        monkeypatch.setattr("detbench.io.loading.prefetch._MIN_PREFETCH_BYTES", 1)

    @pytest.mark.parametrize("has_memfd", [True, False])
    def test_results_are_ordered_and_no_process_or_descriptor_leaks(self, monkeypatch, has_memfd):
        if not has_memfd:
            monkeypatch.delattr(os, "memfd_create", raising=False)
        descriptors = os.listdir("/proc/self/fd")
        pids, chunks = zip(*run_in_pool(lambda task: (os.getpid(), np.arange(10**6)[task]), 10**6))
        assert np.array_equal(np.concatenate(chunks), np.arange(10**6))
        assert pids[0] != os.getpid()
        assert not os.path.exists(f"/proc/{pids[0]}")
        del chunks  # their memory maps hold descriptors
        assert os.listdir("/proc/self/fd") == descriptors

    def test_parent_reruns_tasks_of_crashed_worker(self):
        parent_pid = os.getpid()
        starts = run_in_pool(
            lambda task: task.start if os.getpid() == parent_pid else os._exit(1), 4
        )
        assert starts == [0, 1, 2, 3]

    def test_exception_in_worker_is_raised_in_parent(self):
        with pytest.raises(ZeroDivisionError):
            run_in_pool(lambda task: 1 / task.start, 4)

    def test_closing_pool_kills_running_workers(self):
        children_file = Path(f"/proc/self/task/{os.getpid()}/children")
        with processes.ForkPool(lambda task: time.sleep(600), 4, work_seconds=100):
            running_pids = set(children_file.read_text().split())
        assert len(running_pids - set(children_file.read_text().split())) == 2

    @pytest.mark.parametrize("json_options", [{}, {"indent": 1}, {"separators": (",", ":")}])
    @pytest.mark.parametrize("note", ["", "}, {"])  # the second resembles a record boundary
    def test_decoding_in_chunks_gives_same_ap(self, tmp_path, expected_ap, json_options, note):
        records = [{**record, "note": note} for record in load_json(STRONG)]
        path = write_file(tmp_path / "dt.json", json.dumps(records, **json_options))
        assert detbench.evaluate(GROUND_TRUTH, path).metrics["AP"] == expected_ap

    def test_prefetching_does_not_change_error_messages(self, tmp_path):
        records = load_json(STRONG)
        del records[199]["score"]
        path = write_file(tmp_path / "dt.json", records)
        with pytest.raises(detbench.InputError, match="record 200"):
            detbench.evaluate(GROUND_TRUTH, path)
        with pytest.raises(detbench.InputError, match="does not exist"):
            detbench.evaluate(tmp_path / "missing.json", path)

    def test_detected_polygons_use_image_sizes_of_ground_truth(self, tmp_path):
        dataset = load_json(GROUND_TRUTH)
        for record in dataset["annotations"]:
            record.update(segmentation=[workloads.build_ellipse(np.array(record["bbox"]))], score=1)
        ground_truth_path = write_file(tmp_path / "gt.json", dataset)
        detections_path = write_file(tmp_path / "dt.json", dataset["annotations"])
        result = detbench.evaluate(ground_truth_path, detections_path, iou_type="segm")
        assert result.metrics["AP"] == pytest.approx(1)
