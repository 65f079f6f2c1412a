"""Every interface gives the same bits, or the same error, for the same data."""

import pickle
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import detbench
from detbench.leaderboard import Challenge
from misread import CLASS_NAMES, FAULTS, IMAGE_SIZE, apply_fault, make_dataset
from oracles import compute_coco_metrics
from support import build_batches, build_containers, write_file

pytestmark = pytest.mark.usefixtures("working_directory")


def score_files(dataset, results, rng, protocol, as_given):
    paths = write_file("gt.json", dataset), write_file("dt.json", results)
    return detbench.evaluate(*paths, protocol, as_given=as_given)


def score_table(dataset, results, rng, protocol, as_given):
    rows = [(row["image_id"], row["category_id"], *row["bbox"], row["score"]) for row in results]
    lines = ["image_id,category_id,x,y,w,h,score", *(",".join(map(str, row)) for row in rows)]
    path = write_file("dt.csv", "\n".join(lines))
    layout = "pixels" if as_given else None  # a table does not state its units
    return detbench.evaluate(dataset, path, protocol, as_given=as_given, dt_layout=layout)


def score_arrays(dataset, results, rng, protocol, as_given):
    detections = build_containers(dataset, results)[1]
    return detbench.evaluate(dataset, detections, protocol, as_given=as_given)


def score_batches(dataset, results, rng, protocol, as_given):
    predictions, targets = build_batches(dataset, results, np.array)
    evaluators = [
        detbench.Evaluator(protocol, "xywh", class_names=CLASS_NAMES, as_given=as_given)
        for _ in range(3)
    ]
    for indices in np.array_split(rng.permutation(len(targets)), rng.integers(1, 12)):
        evaluators[rng.integers(3)].update(
            [predictions[index] for index in indices],
            [targets[index] | {"image_size": IMAGE_SIZE} for index in indices],
        )
    first, *others = pickle.loads(pickle.dumps(evaluators))
    return first.merge(*others).compute()


def score_shards(dataset, results, rng, protocol, as_given):
    shards = [[] for _ in range(rng.integers(2, 5))]
    for row in results:
        shards[(row["image_id"] - 1) * len(shards) // len(dataset["images"])].append(row)
    paths = [write_file(f"rank{rank}.json", shard) for rank, shard in enumerate(shards)]
    return detbench.evaluate_shards(dataset, paths, protocol, as_given=as_given)


def score_entry(dataset, results, rng, protocol, as_given):
    write_file("gt.json", dataset)
    config = {"format_version": 1, "ground_truth": "gt.json", "protocol": protocol}
    path = write_file("challenge.yaml", config | {"submissions": {"as_given": as_given}})
    challenge = Challenge.load(path)
    return challenge.score_split(challenge.manifest.read(write_file("dt.json", results)), "public")


INTERFACES = (score_files, score_table, score_arrays, score_batches, score_shards, score_entry)


def extract_cause(message):
    """Return the cause in `message`, without the input's name, numbers, examples and remedies."""
    # Image sizes and overlaps can reveal the same cause. A manifest has only the sizes.
    if match := re.search(r"(?:they look like|but read as) (xyxy|xywh|cxcywh)", message):
        return match[1]
    if re.search(r"should be in pixels|look normalised", message):
        return "normalised"
    if "cannot be used" in message:
        cause = message.split("\n")[1]
    else:
        cause = re.split(r"[.:] ", message.split(": ", 1)[1])[0]
    return re.sub(r"[\d.,]+", "", cause.replace("the challenge", "the ground truth"))


def get_outcome(score, *arguments):
    """Return the task and the bits of the metrics of `score`, or the cause of its error."""
    try:
        result = score(*arguments)
    except detbench.InputError as error:
        return extract_cause(str(error))
    rows = (result.metrics, *result.per_class.values())
    return result.signature_fields.task, [value.hex() for row in rows for value in row.values()]


@pytest.mark.parametrize("as_given", [False, True])
@pytest.mark.parametrize("fault", [None, *FAULTS])
@settings(max_examples=2)
@given(seed=st.integers(0, 2**32), protocol=st.sampled_from(["coco", "voc12"]))
def test_interfaces_give_same_bits_or_same_error(fault, as_given, seed, protocol):
    dataset, results = make_dataset(seed)
    results = apply_fault(results, fault)
    arguments = dataset, results, np.random.default_rng(seed), protocol, as_given
    outcomes = {score.__name__: get_outcome(score, *arguments) for score in INTERFACES}
    if fault == "normalised" and not as_given:  # in a table, which has no default unit, it is valid
        correct_results = make_dataset(seed)[1]
        correct = get_outcome(score_files, dataset, correct_results, *arguments[2:])
        assert outcomes.pop("score_table") == correct
    expected = outcomes["score_files"]
    assert outcomes == dict.fromkeys(outcomes, expected)

    is_invalid = fault in ("unknown_class", "infinite_box", "nan_score")
    assert isinstance(expected, str) == (is_invalid or (fault is not None and not as_given))
    if protocol == "coco" and not isinstance(expected, str):
        assert expected[1][0] == float(compute_coco_metrics(dataset, results)[0]).hex()
