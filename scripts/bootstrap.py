#!/usr/bin/env python3
"""Set up a virtual environment in .venv, then score the sample or run the tests.

usage: bootstrap.py demo
       bootstrap.py test [PYTEST ARGUMENTS]

It needs only Python and pip. DETBENCH_VENV names another directory for the environment.
"""

# This file must also run on older Pythons as far as the version check, so it uses no new syntax.
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SAMPLE = ["datasets/sample/ground_truth.json", "datasets/sample/detections/strong.json"]
TASKS = {"demo": (".", ["detbench", "eval", *SAMPLE]), "test": (".[test]", ["pytest"])}


def check_python_version(python: Path) -> None:
    """Exit with a message if the interpreter `python` is older than .python-version states."""
    required = (ROOT / ".python-version").read_text().strip()
    output = subprocess.check_output([python, "-c", "import sys; print(*sys.version_info[:2])"])
    actual = tuple(map(int, output.split()))
    if actual < tuple(map(int, required.split("."))):
        sys.exit(
            f"detbench needs Python {required} or later, but {python} is {actual[0]}.{actual[1]}. "
            f"Run this script with python{required}, and delete any older virtual environment."
        )


def main(arguments: list) -> int:
    if not arguments or arguments[0] not in TASKS:
        print(__doc__, file=sys.stderr)
        return 2
    requirement, command = TASKS[arguments[0]]
    environment_directory = ROOT / os.environ.get("DETBENCH_VENV", ".venv")
    python = environment_directory / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    check_python_version(python if python.exists() else Path(sys.executable))
    if not python.exists():
        venv.create(environment_directory, with_pip=True, symlinks=os.name != "nt")
    print(f"Installing detbench in {environment_directory}", file=sys.stderr)
    install = ["pip", "install", "--quiet", "--prefer-binary", "--editable", requirement]
    for step in (install, command + arguments[1:]):
        status = subprocess.call([python, "-m", *step], cwd=ROOT)
        if status:
            return status
    if arguments[0] == "demo":
        activate = os.path.relpath(python.with_name("activate"))
        activation_command = activate if os.name == "nt" else f"source {activate}"
        print(f"\nTo get the detbench command in this shell: {activation_command}", file=sys.stderr)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
