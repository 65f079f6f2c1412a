"""The Python 3.14 environment of ultrafast-pycocotools, which has no build for Python 3.15."""

import atexit
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

from bench.worker import Worker

NAME = "ultrafast-pycocotools"
_BASE_INTERPRETER = "python3.14"
_ROOT = Path(__file__).resolve().parents[2]
_VERSION_SCRIPT = f"""
from importlib.metadata import version
from platform import python_version
print(f"{NAME} {{version('{NAME}')}} (Python {{python_version()}}, numpy {{version('numpy')}})")
"""


@cache
def get_interpreter() -> Path:
    """Return the environment's interpreter, creating or completing the environment if needed."""
    directory = _ROOT / (os.environ.get("DETBENCH_PEER_VENV") or ".venv-ultrafast")
    interpreter = directory / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not interpreter.exists():
        base_interpreter = shutil.which(_BASE_INTERPRETER)
        if base_interpreter is None:
            sys.exit(
                f"{NAME} needs Python 3.14, but {_BASE_INTERPRETER} is not on PATH. Install it, "
                "or set DETBENCH_PEER_VENV to an existing Python 3.14 virtual environment."
            )
        _run_setup_command(base_interpreter, "-m", "venv", directory)
    if not read_versions(interpreter):
        print(f"Installing {NAME} in {directory}", file=sys.stderr)
        _run_setup_command(
            interpreter, "-I", "-m", "pip", "install", "--quiet", "--prefer-binary", NAME, "numpy"
        )
    return interpreter


@cache
def get_worker() -> Worker:
    """Return the worker that runs all warm jobs, starting it on the first call."""
    worker = Worker(get_interpreter())
    atexit.register(worker.close)
    return worker


def read_versions(interpreter: Path) -> str:
    """Return the versions of the peer, Python and NumPy, or "" if a package is not installed."""
    command = [interpreter, "-I", "-c", _VERSION_SCRIPT]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def _run_setup_command(*command: str | Path) -> None:
    # stdout is reserved for the benchmark's tables.
    if status := subprocess.call(command, stdout=sys.__stderr__):
        sys.exit(
            f"Cannot set up the environment of {NAME}: `{' '.join(map(str, command))}` exited "
            f"with status {status}."
        )
