"""Parse the arguments `GT [NAME=]DT...` of the commands that take several detectors."""

import os
import re
from collections.abc import Sequence

import click

lazy from detbench.io.files.nodes import get_run_name
lazy from detbench.io.result_file import is_saved_result


def split_inputs(inputs: Sequence[str]) -> tuple[str | None, list[tuple[str, str]]]:
    """Split one or more arguments into the ground truth and the detector runs.

    Returns:
        The ground truth's path, or None if the first argument is a saved result, and each run's
        name and path. An unnamed run takes its file's stem as its name, or its path if another
        unnamed run has the same stem, as in a/predictions.json and b/predictions.json.

    Raises:
        click.UsageError: the ground truth or the runs are missing.
    """
    first_name, first_path = _parse_run(inputs[0])
    ground_truth = None if is_saved_result(first_path) else inputs[0]
    if ground_truth and first_name and os.path.exists(first_path):
        raise click.UsageError(f"The ground truth comes first, before {ground_truth}.")
    runs = list(map(_parse_run, inputs if ground_truth is None else inputs[1:]))
    if not runs:
        raise click.UsageError("Give at least one set of detections after the ground truth.")
    stems = [_get_stem(path) for name, path in runs if name is None]
    return ground_truth, [
        (name or (_get_stem(path) if stems.count(_get_stem(path)) == 1 else path), path)
        for name, path in runs
    ]


def index_runs_by_name(runs: Sequence[tuple[str, str]]) -> dict[str, str]:
    """Return the paths of `runs` by name, or raise `click.UsageError` if a name is repeated."""
    if len(dict(runs)) < len(runs):
        raise click.UsageError("Two detectors have the same name. Name each as NAME=DT.")
    return dict(runs)


def _parse_run(argument: str) -> tuple[str | None, str]:
    """Split `[NAME=]PATH`. Both may contain "=", so prefer the split whose path exists."""
    if os.path.exists(argument):
        return None, argument
    candidates = [
        (argument[: match.start()], argument[match.end() :])
        for match in re.finditer("=", argument)
        if match.start()
    ]
    return next(
        ((name, path) for name, path in candidates if os.path.exists(path)),
        candidates[0] if candidates else (None, argument),
    )


def _get_stem(path: str) -> str:
    return get_run_name(os.path.basename(os.path.abspath(path)))
