#!/usr/bin/env python3
"""Install detbench outside the checkout, from a wheel and from a git URL, and score the sample."""

import json
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SAMPLE = ROOT / "datasets" / "sample"


def main(working_directory: Path) -> None:
    def run_command(*command: object) -> str:
        return subprocess.check_output(list(map(str, command)), cwd=working_directory, text=True)

    run_command(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", ROOT)
    venv.create(working_directory / "env", with_pip=True, symlinks=True)
    bin_directory = working_directory / "env" / "bin"
    for source in (next(working_directory.glob("*.whl")), f"git+{ROOT.as_uri()}"):
        run_command(bin_directory / "pip", "install", "--quiet", "--prefer-binary", source)
        paths = SAMPLE / "ground_truth.json", SAMPLE / "detections" / "strong.json"
        score = json.loads(run_command(bin_directory / "detbench", "eval", *paths, "--json"))[
            "metrics"
        ]["AP"]
        if not 0 < score < 1 or not list(
            working_directory.glob("env/lib/*/site-packages/detbench/py.typed")
        ):
            sys.exit(
                f"The installation from {source} lacks py.typed, or AP {score} is not in (0, 1)."
            )
        print(f"Installed from {source}: AP {score:.4f}")
        run_command(bin_directory / "pip", "uninstall", "--quiet", "--yes", "detbench")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(Path(directory))
