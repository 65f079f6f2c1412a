"""The selection of one set of boxes in a directory."""

import pytest

import detbench
from support import approx, get_error_message, write_file
from synthetic import compute_expected_metrics, get_metric_values, make_dataset, save_ground_truth

pytestmark = pytest.mark.usefixtures("working_directory")


def test_directory_with_several_splits_requires_split_option():
    for split, seed in (("train", 1), ("valid", 0)):
        write_file(f"set/{split}/_annotations.coco.json", make_dataset(seed)[0])
    assert "`split" in get_error_message("set", make_dataset()[1])
    assert get_metric_values(detbench.evaluate("set", make_dataset()[1], split="val")) == approx(
        compute_expected_metrics()
    )


def test_empty_directory_is_read_as_no_detections(working_directory):
    (working_directory / "none").mkdir()
    assert detbench.evaluate(save_ground_truth("yolo")[0], "none").metrics["AP"] == 0
