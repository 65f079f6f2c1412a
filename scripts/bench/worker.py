"""A persistent process that prepares and times jobs under another Python interpreter.

Requests and replies are pickled over the process's stdin and stdout. The process imports this
module, so the module must run on Python 3.14 and must not import detbench.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from bench import timing

type JobFactory = Callable[[], timing.Job]


class Worker:
    """The client of one worker process, which holds the inputs of one job at a time."""

    def __init__(self, interpreter: str | Path) -> None:
        # -E keeps this interpreter's PYTHONPATH out of the other one.
        self._process = subprocess.Popen(
            [interpreter, "-E", "-m", "bench.worker"],
            cwd=Path(__file__).resolve().parent.parent,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self._current_factory: JobFactory | None = None

    def create_job(self, factory: JobFactory) -> timing.SelfTimedJob:
        """Return a proxy for the job that `factory` builds in the worker process.

        `factory` must be picklable, and any path that it holds must be absolute. Only the call of
        the job is timed: not the start of the process, `factory` or the transport.
        """
        return timing.SelfTimedJob(partial(self._time_job, factory))

    def close(self) -> None:
        """Close the pipes, which ends the process, and wait for it."""
        self._process.stdout.close()
        with suppress(BrokenPipeError):
            self._process.stdin.close()
        self._process.wait()

    def _time_job(self, factory: JobFactory) -> timing.Timing:
        request = None if factory is self._current_factory else factory
        self._current_factory = factory
        try:
            pickle.dump(request, self._process.stdin)
            self._process.stdin.flush()
            return pickle.load(self._process.stdout)
        except BrokenPipeError, EOFError:
            sys.exit(
                f"The worker process under {self._process.args[0]} exited with status "
                f"{self._process.wait()}."
            )


def serve_requests() -> None:
    """Reply with a `Timing` to each request: a job factory, or None to repeat the last job."""
    # Evaluators print to descriptor 1, so the replies use a duplicate of it.
    with open(os.dup(1), "wb") as replies:
        os.dup2(2, 1)
        while sys.stdin.buffer.peek(1):
            if factory := pickle.load(sys.stdin.buffer):
                with timing.suppress_output():
                    job = factory()
            pickle.dump(timing.time_job(job), replies)
            replies.flush()


if __name__ == "__main__":
    serve_requests()
