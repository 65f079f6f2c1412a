"""Signals during a write, and signal handlers in child processes."""

import os
import signal
import sys

import pytest

from support import run_python, write_file

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="requires Linux")

WRITE_SCRIPT = """
import os, signal, sys
from detbench.io.files.output import write_file

def generate_blocks():
    yield b"first"
    os.kill(os.getpid(), signal.SIGTERM)
    yield b"second"

signal.signal(signal.SIGTERM, eval(sys.argv[1]))
write_file("out", generate_blocks())
"""
# The host signals its process group after each fork, and each task signals its own process.
HOST_SCRIPT = """
import os, signal, sys, threading
from detbench.leaderboard.config import SubmissionLimits
from detbench.leaderboard.sandbox import run_isolated
from detbench.utils import processes

def log_signal(*_):
    os.write(1, b"host\\n" if os.getpid() == int(os.environ["HOST_PID"]) else b"child\\n")

def run_task(*_):
    os.kill(os.getpid(), signal.SIGTERM)
    return os.getpid()

signal.signal(signal.SIGTERM, log_signal)
if __name__ == "__main__":
    os.environ["HOST_PID"] = str(os.getpid())
    assert os.getpgrp() == os.getpid()
    os.register_at_fork(after_in_parent=lambda: os.killpg(os.getpid(), signal.SIGTERM))
    if sys.argv[1] == "pool":
        processes.choose_worker_count = lambda *_: 2
        with processes.ForkPool(run_task, 4, work_seconds=100) as pool:
            os.wait()
            assert pool.collect_results()[0] != os.getpid()
    else:
        if sys.argv[1] == "spawn":
            threading.Thread(target=threading.Event().wait, daemon=True).start()
        assert isinstance(dict(run_isolated([run_task], SubmissionLimits()))[0], int)
    run_task()
"""


@pytest.mark.parametrize(
    ("handler", "expected_status", "expected_files"),
    [
        ("signal.SIG_DFL", -signal.SIGTERM, {}),
        ("lambda *_: sys.exit(7)", 7, {}),
        ("lambda *_: None", 0, {"out": b"firstsecond"}),
    ],
)
def test_signal_during_write_has_its_usual_effect_and_leaves_no_temporary_file(
    tmp_path, handler, expected_status, expected_files
):
    assert run_python("-c", WRITE_SCRIPT, handler, cwd=tmp_path).status == expected_status
    assert {name: (tmp_path / name).read_bytes() for name in os.listdir(tmp_path)} == expected_files


@pytest.mark.parametrize("start_method", ["pool", "fork", "spawn"])
def test_handler_of_host_never_runs_in_child(tmp_path, start_method):
    script = write_file(tmp_path / "host.py", HOST_SCRIPT)
    command_result = run_python(script, start_method, start_new_session=True, timeout=300)
    assert command_result.status == 0, command_result.stderr
    assert set(command_result.stdout.split()) == {"host"}
