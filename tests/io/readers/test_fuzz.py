"""A mutated input gives a score or an `InputError`, whichever reader it reaches.

DETBENCH_FUZZ_SECONDS enables a run of that duration, which reports every distinct failure.
DETBENCH_FUZZ_SEED sets the first seed. Each failure states the command that reproduces it.
"""

import math
import os
import random
import shutil
import time
import traceback
from contextlib import chdir, suppress
from functools import partial
from itertools import count
from pathlib import Path

import pytest

import detbench
from detbench import registry
from detbench.io.readers.base import Format
from fuzz_inputs import INPUT_FACTORIES, SYNTHETIC_FACTORIES
from mutators import mutate_input
from support import write_file

FIRST_SEED = int(os.environ.get("DETBENCH_FUZZ_SEED") or 0)
DURATION_SECONDS = float(os.environ.get("DETBENCH_FUZZ_SECONDS") or 0)
SEED_COUNT = 10
PACKAGE_DIRECTORY = Path(detbench.__file__).parent


def evaluate_input(fuzz_input, directory):
    """Write the files of `fuzz_input` to `directory`, and return their score."""
    # The extra level keeps other inputs out of the parent directory, which readers search.
    for path, content in fuzz_input.files.items():
        write_file(directory / "input" / path, content)
    with chdir(directory / "input"):
        return detbench.evaluate(*fuzz_input.sources, **fuzz_input.options)


def check_mutation(name, original, seed, tmp_path):
    """Evaluate one mutation of `original`. Its files remain in `tmp_path` only if it fails."""
    fuzz_input = mutate_input(original, random.Random(f"{name}:{seed}"))
    directory = tmp_path / f"{name}-{seed}"
    try:
        with suppress(detbench.InputError):
            metrics = evaluate_input(fuzz_input, directory).metrics
            assert all(math.isnan(value) or 0 <= value <= 1 for value in metrics.values()), metrics
    except Exception as error:
        error.add_note(
            f"Mutations in {directory}: {'; '.join(fuzz_input.history)}\n"
            f"Reproduce: DETBENCH_FUZZ_SEED={seed} pytest "
            f"'tests/io/readers/test_fuzz.py::test_mutations_give_score_or_input_error[{name}]'"
        )
        raise
    shutil.rmtree(directory)


def locate_failure(error):
    """Return the type of `error`, and the innermost line of the package in its traceback."""
    frames = traceback.extract_tb(error.__traceback__)
    package_frames = [
        frame for frame in frames if Path(frame.filename).is_relative_to(PACKAGE_DIRECTORY)
    ]
    frame = (package_frames or frames)[-1]
    return f"{type(error).__name__} at {frame.filename}:{frame.lineno}"


@pytest.mark.parametrize("name", INPUT_FACTORIES)
def test_mutations_give_score_or_input_error(name, tmp_path):
    original = INPUT_FACTORIES[name]()
    for seed in range(FIRST_SEED, FIRST_SEED + SEED_COUNT):
        check_mutation(name, original, seed, tmp_path)


@pytest.mark.skipif(not DURATION_SECONDS, reason="DETBENCH_FUZZ_SECONDS is not set")
def test_further_mutations_give_score_or_input_error(tmp_path):
    originals = {name: make_input() for name, make_input in INPUT_FACTORIES.items()}
    deadline, report_by_location, mutation_count = time.monotonic() + DURATION_SECONDS, {}, 0
    for seed in count(FIRST_SEED + SEED_COUNT):
        if time.monotonic() > deadline:
            break
        for name, original in originals.items():
            mutation_count += 1
            try:
                check_mutation(name, original, seed, tmp_path)
            except Exception as error:
                location = locate_failure(error)
                report = f"{location}: {str(error)!a:.200}\n{error.__notes__[-1]}"
                report_by_location.setdefault(location, report)
    summary = f"{len(report_by_location)} distinct failures in {mutation_count:,} mutations"
    print(summary)
    if report_by_location:
        pytest.fail("\n\n".join([summary, *report_by_location.values()]), pytrace=False)


def test_inputs_cover_every_format(tmp_path, monkeypatch):
    """Each reader must produce the boxes of an input that is scored before its mutation."""
    format_names, read_names, scored_names = set(), set(), set()

    def record_read(name, read, *arguments):
        read_names.add(name)
        return read(*arguments)

    for name in registry.FORMATS:
        for file_format in registry.find_named_values(f"io.readers.{name}", Format, name):
            format_names.add(name)
            read = partial(record_read, name, file_format.read)
            monkeypatch.setitem(vars(file_format), "read", read)
    for name, make_input in INPUT_FACTORIES.items():
        read_names.clear()
        with suppress(() if name in SYNTHETIC_FACTORIES else detbench.InputError):
            evaluate_input(make_input(), tmp_path / name)
            scored_names |= read_names
    assert scored_names == format_names


def test_mutations_depend_only_on_the_seed():
    for make_input in SYNTHETIC_FACTORIES.values():
        original = make_input()
        first, second = (mutate_input(original, random.Random(1)) for _ in range(2))
        assert first == second != original == make_input()
