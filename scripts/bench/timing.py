"""Time jobs in turns, and print the results as Markdown tables.

The worker process imports this module, so it must run on Python 3.14 and must not import detbench.
"""

import gc
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np


class Timing(NamedTuple):
    seconds: float
    output: Any


class SelfTimedJob(NamedTuple):
    """A job that runs in another process, which reports its time."""

    measure_time: Callable[[], Timing]


type Job = Callable[[], Any] | SelfTimedJob


@contextmanager
def suppress_output() -> Iterator[None]:
    """Redirect file descriptors 1 and 2 to the null device, since peers also print from Rust."""
    sys.stdout.flush()
    original_descriptors = [os.dup(1), os.dup(2)]
    with open(os.devnull, "w") as null_file:
        for descriptor in (1, 2):
            os.dup2(null_file.fileno(), descriptor)
        try:
            yield
        finally:
            sys.stdout.flush()
            for descriptor, original in enumerate(original_descriptors, 1):
                os.dup2(original, descriptor)
                os.close(original)


def time_job(job: Job) -> Timing:
    if isinstance(job, SelfTimedJob):
        return job.measure_time()
    gc.collect()
    with suppress_output():
        start = time.perf_counter()
        output = job()
        return Timing(time.perf_counter() - start, output)


def time_jobs(jobs: Mapping[str, Job], round_count: int) -> dict[str, Timing]:
    """Return each job's median time over `round_count` rounds, and its output in the warm-up.

    The jobs take turns, so that a change in system load affects all of them.
    """
    outputs = {name: time_job(job).output for name, job in jobs.items()}
    rounds = [
        {name: time_job(job).seconds for name, job in jobs.items()} for _ in range(round_count)
    ]
    return {
        name: Timing(statistics.median(seconds[name] for seconds in rounds), outputs[name])
        for name in jobs
    }


def measure_peak_megabytes(command: list[str]) -> float:
    """Return the peak proportional set size of `command` and its descendants together."""

    def read_kilobytes(pid: int) -> int:
        try:
            children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
            kilobytes = Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0]
        except OSError, IndexError:
            return 0
        return int(kilobytes) + sum(read_kilobytes(int(child)) for child in children)

    peak_kilobytes = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak_kilobytes = max(peak_kilobytes, read_kilobytes(process.pid))
            time.sleep(0.002)
    return peak_kilobytes * 1024 / 1e6


def check_agreement(job_name: str, timings: Mapping[str, Timing], tolerance: float = 1e-12) -> None:
    """Exit if an output differs from detbench's by more than `tolerance`. NaN equals -1."""
    expected = np.nan_to_num(timings["detbench"].output, nan=-1)
    for name, (_, output) in timings.items():
        if not np.allclose(np.nan_to_num(output, nan=-1), expected, rtol=0, atol=tolerance):
            sys.exit(f"{job_name}: {name} returns {output}, but detbench returns {expected}")


def format_seconds(timing: Timing | None) -> str:
    return "" if timing is None else f"{timing.seconds:.3g}"


def format_comparison(timings: Mapping[str, Timing], names: Iterable[str]) -> list[str]:
    """Return the seconds for each of `names`, then the fastest peer's time over detbench's."""
    peer_seconds = [timing.seconds for name, timing in timings.items() if name != "detbench"]
    ratio = f"{min(peer_seconds) / timings['detbench'].seconds:.2f}x" if peer_seconds else ""
    return [*(format_seconds(timings.get(name)) for name in names), ratio]


def print_row(cells: Iterable[object]) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*titles: str) -> None:
    print()
    print_row(titles)
    print("|" + "---|" * len(titles))
