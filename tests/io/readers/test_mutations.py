"""A corrupted file gives a valid result or an `InputError`, never another exception."""

import gzip
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import detbench
from bench.exports import DETECTION_WRITERS, GROUND_TRUTH_WRITERS
from support import get_error_message, write_file
from synthetic import make_dataset, save_detections, save_ground_truth

pytestmark = pytest.mark.usefixtures("working_directory")
REPLACEMENTS = [
    *b'" , ; : - . < > [ ] { } # & NaN null true 1e999 1e300 -1 "x" [] {} \\ud800 e'.split(),
    *(b"", b" ", b"\n", b"\r", b"\x00", b"\xff", b"9" * 30, b"9" * 5000),
]
# Each mutation is (offset in 1/10,000 of the file size, number of bytes to delete, replacement).
MUTATION_LISTS = st.lists(
    st.tuples(
        st.integers(0, 9999),
        st.sampled_from([0, 0, 1, 3, 20, 10**6]),
        st.sampled_from(REPLACEMENTS),
    ),
    min_size=1,
    max_size=3,
)


def apply_mutations(content, mutations):
    for relative_offset, deleted_count, replacement in mutations:
        start = relative_offset * len(content) // 10_000
        content = content[:start] + replacement + content[start + deleted_count :]
    return content


def assert_rejected_or_valid(ground_truth_source, detections_source, **options):
    """Assert that the inputs raise `InputError`, or give valid boxes and metrics."""
    try:
        result = detbench.evaluate(ground_truth_source, detections_source, **options)
    except detbench.InputError:
        return
    ground_truth = detbench.read_ground_truth(ground_truth_source, **options)
    detections = detbench.read_detections(detections_source, ground_truth)

    boxes = np.concatenate([ground_truth.convert_boxes("xywh"), detections.convert_boxes("xywh")])
    assert np.isfinite(boxes).all()
    assert (boxes[:, 2:] >= 0).all()
    assert np.isfinite(detections.scores).all()

    # AP is undefined only if there is no object to detect. NaN fails the range check.
    if (ground_truth.crowd | ground_truth.difficult).all():
        assert np.isnan(result.metrics["AP"])
    else:
        assert 0 <= result.metrics["AP"] <= 1


def check_mutations(path, *inputs, **options):
    """Evaluate `inputs` with mutations of the file `path`, or of the last file inside it."""
    file = max(path.iterdir()) if path.is_dir() else path
    original_content = file.read_bytes()

    @settings(max_examples=150)
    @given(MUTATION_LISTS)
    def check_example(mutations):
        file.write_bytes(apply_mutations(original_content, mutations))
        assert_rejected_or_valid(*inputs, **options)

    check_example()


@pytest.mark.parametrize("name", GROUND_TRUTH_WRITERS)
def test_mutated_ground_truth_is_rejected_or_valid(name):
    ground_truth, options = save_ground_truth(name)
    check_mutations(ground_truth, ground_truth, save_detections("text"), **options)


@pytest.mark.parametrize("name", DETECTION_WRITERS)
def test_mutated_detections_are_rejected_or_valid(name):
    detections = save_detections(name)
    check_mutations(detections, detbench.read_ground_truth(make_dataset()[0]), detections)


@pytest.mark.parametrize("file_format", ["zip", "gztar", "tar", "gz", "parquet"])
def test_mutated_binary_file_is_rejected_or_valid(file_format):
    table = save_detections("table.csv")
    path = Path(f"detections.csv.{file_format}")
    if file_format == "parquet":
        pd.read_csv(table).to_parquet(path)
    elif file_format == "gz":
        write_file(path, gzip.compress(table.read_bytes()))
    else:
        path = Path(shutil.make_archive("detections", file_format, "dt"))
    check_mutations(path, detbench.read_ground_truth(make_dataset()[0]), path)


@pytest.mark.parametrize("score", ["NaN", "1e999"])
def test_non_finite_score_is_rejected_or_valid(score):
    """Random mutations rarely replace exactly one score."""
    ground_truth = write_file("gt/a.txt", "cat 10 10 50 50\n")
    detections = write_file("dt.csv", f"image,class,x1,y1,x2,y2,score\na,cat,10,10,50,50,{score}\n")
    assert_rejected_or_valid(ground_truth, detections)


def test_ground_truth_with_only_crowds_is_rejected_or_valid():
    """Random mutations rarely leave no object to detect."""
    dataset, results = make_dataset()
    crowds = [{**annotation, "iscrowd": 1} for annotation in dataset["annotations"]]
    assert_rejected_or_valid({**dataset, "annotations": crowds}, results)


@pytest.mark.parametrize("archive_format", ["zip", "gztar", "tar"])
def test_truncated_archive_is_rejected(archive_format):
    save_detections("text")
    archive = Path(shutil.make_archive("detections", archive_format, "dt"))
    content = archive.read_bytes()
    for length in range(512, len(content.rstrip(b"\0")), 512):
        write_file(archive, content[:length])
        assert archive.name in get_error_message(make_dataset()[0], archive)


@pytest.mark.parametrize("name", ["coco.json", "ultralytics.json"])
def test_truncated_json_is_rejected(name):
    file = save_detections(name)
    content = file.read_bytes()
    for length in range(0, len(content), 37):
        assert name in get_error_message(make_dataset()[0], write_file(file, content[:length]))
