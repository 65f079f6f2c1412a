"""The benchmark's worker process and peer environment. pycocotools replaces the real peer."""

import json
import os
import subprocess
import sys
from contextlib import closing
from functools import partial

import pytest

from bench import coco_api, implementations, timing, ultrafast
from bench.worker import Worker
from oracles import run_pycocotools
from support import GROUND_TRUTH, STRONG, WEAK, load_json

# The worker cannot import this module, so the job is sent as source. Preparing it takes 1 second.
PROBE_JOB_SOURCE = """
import itertools, os, sys, time
time.sleep(1)
call_counter = itertools.count(1)
run_job = lambda: (os.getpid(), next(call_counter), list(sys.modules))
"""


def compute_expected_stats(path):
    return list(run_pycocotools(load_json(GROUND_TRUTH), load_json(path)).stats)


@pytest.fixture
def worker():
    with closing(Worker(sys.executable)) as worker:
        yield worker


def test_worker_returns_each_jobs_output_when_jobs_alternate(worker):
    jobs = {
        path: worker.create_job(
            partial(coco_api.prepare_file_job, "pycocotools", str(GROUND_TRUTH), str(path))
        )
        for path in (STRONG, WEAK)
    }
    for path in (STRONG, WEAK, STRONG):
        assert list(timing.time_job(jobs[path]).output) == compute_expected_stats(path)


def test_worker_prepares_job_once_outside_timing_and_without_detbench(worker):
    job = worker.create_job(partial(eval, f"exec({PROBE_JOB_SOURCE!r}) or run_job", {}))
    seconds, (first_pid, _, _) = timing.time_job(job)
    pid, call_count, module_names = timing.time_job(job).output
    assert seconds < 1
    assert first_pid == pid != os.getpid()
    assert call_count == 2
    assert "detbench" not in module_names


def test_worker_failure_exits_with_status_and_traceback(capfd):
    with closing(Worker(sys.executable)) as worker, pytest.raises(SystemExit, match="status 1"):
        timing.time_job(worker.create_job(partial(int, "invalid")))
    assert "ValueError" in capfd.readouterr().err


def test_peer_command_prints_metrics_of_each_file():
    command = implementations.build_peer_command("pycocotools", GROUND_TRUTH, STRONG, WEAK)
    last_line = subprocess.check_output(command, text=True).splitlines()[-1]
    assert json.loads(last_line) == [compute_expected_stats(path) for path in (STRONG, WEAK)]


def test_get_interpreter_exits_if_python_3_14_is_not_on_path(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("DETBENCH_PEER_VENV", str(tmp_path / "peer"))
    with pytest.raises(SystemExit, match=r"python3\.14 is not on PATH"):
        ultrafast.get_interpreter()
    assert not (tmp_path / "peer").exists()
