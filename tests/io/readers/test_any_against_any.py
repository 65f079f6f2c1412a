"""Every ground-truth format scores identically against every detection format."""

import gzip
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import detbench
from bench.exports import DETECTION_WRITERS, GROUND_TRUTH_WRITERS
from support import approx, get_error_message, write_file
from synthetic import (
    CLASS_NAMES,
    compute_expected_metrics,
    get_metric_values,
    make_dataset,
    save_detections,
    save_ground_truth,
)

pytestmark = pytest.mark.usefixtures("working_directory")
FORMATS_WITH_CLASS_IDS = ("coco.json", "yolo")
FORMATS_WITHOUT_CLASS_NAMES = ("coco.json", "lines.jsonl", "ultralytics.json", "yolo", "kaggle.csv")


@pytest.mark.parametrize("dt_name", DETECTION_WRITERS)
@pytest.mark.parametrize("gt_name", GROUND_TRUTH_WRITERS)
def test_every_format_pair_matches_pycocotools(gt_name, dt_name):
    (ground_truth, options), detections = save_ground_truth(gt_name), save_detections(dt_name)
    if dt_name in ("coco.json", "lines.jsonl") and gt_name != "coco.json":
        # Only the COCO ground truth maps their integer image ids to file names.
        assert "`ignore_unknown_images" in get_error_message(ground_truth, detections, **options)
        return
    if dt_name in FORMATS_WITHOUT_CLASS_NAMES and gt_name not in FORMATS_WITH_CLASS_IDS:
        assert "`class_map" in get_error_message(ground_truth, detections, **options)
        options["class_map"] = write_file("names.txt", "\n".join(CLASS_NAMES))
    assert get_metric_values(
        detbench.evaluate(ground_truth, detections, "coco", **options)
    ) == approx(compute_expected_metrics())


def create_archive(path, archive_format):
    if archive_format != "gz":
        return shutil.make_archive(f"{path}-archive", archive_format, path.parent, path.name)
    for file in [*path.iterdir()] if path.is_dir() else [path]:
        write_file(f"{file}.gz", gzip.compress(file.read_bytes()))
        file.unlink()
    return path if path.is_dir() else f"{path}.gz"


@pytest.mark.parametrize("archive_format", ["gz", "zip", "gztar"])
@pytest.mark.parametrize("name", GROUND_TRUTH_WRITERS)
def test_archived_ground_truth_matches_pycocotools(name, archive_format):
    ground_truth, options = save_ground_truth(name)
    result = detbench.evaluate(
        create_archive(ground_truth, archive_format), save_detections("text"), "coco", **options
    )
    assert get_metric_values(result) == approx(compute_expected_metrics())


@pytest.mark.parametrize("archive_format", ["gz", "zip", "gztar"])
@pytest.mark.parametrize("name", DETECTION_WRITERS)
def test_archived_detections_match_pycocotools(name, archive_format):
    result = detbench.evaluate(
        make_dataset()[0], create_archive(save_detections(name), archive_format)
    )
    assert get_metric_values(result) == approx(compute_expected_metrics())


@pytest.mark.parametrize("name", GROUND_TRUTH_WRITERS)
def test_ground_truth_passed_as_detections_is_reported_as_swapped(name):
    ground_truth, _ = save_ground_truth(name)
    assert "swapped" in get_error_message(make_dataset()[0], ground_truth)


@pytest.mark.parametrize("name", DETECTION_WRITERS)
def test_detections_passed_as_ground_truth_are_reported_as_swapped(name):
    assert "swapped" in get_error_message(save_detections(name), make_dataset()[1])


def test_ground_truth_format_selects_default_protocol():
    protocols = {
        name: detbench.check(save_ground_truth(name)[0]).protocol for name in GROUND_TRUTH_WRITERS
    }
    assert protocols == {**dict.fromkeys(GROUND_TRUTH_WRITERS, "coco"), "voc": "voc12"}


def test_two_yolo_directories_score_without_image_sizes():
    result = detbench.evaluate(save_ground_truth("yolo")[0], save_detections("yolo"))
    is_size_metric = [name[-1] in "sml" for name in result.metrics]
    assert get_metric_values(result) == approx(
        np.where(is_size_metric, np.nan, compute_expected_metrics()).tolist()
    )
    assert "`image_sizes" in get_error_message("gt/yolo", "dt/yolo", "voc12")
    assert "`image_sizes" in get_error_message("gt/yolo", save_detections("text"))


def test_dt_format_overrides_file_suffix():
    detections = save_detections("table.csv").rename("detections.json")
    assert get_metric_values(
        detbench.evaluate(make_dataset()[0], detections, dt_format="csv")
    ) == approx(compute_expected_metrics())
    assert "devkit" in get_error_message(make_dataset()[0], detections, dt_format="excel")


def test_data_frames_and_parquet_files_match_pycocotools():
    ground_truth = pd.read_csv(save_ground_truth("table.csv")[0])
    detections = pd.read_csv(save_detections("table.csv"))
    detections.to_parquet("detections.parquet")
    records = pd.DataFrame(make_dataset()[1])  # image_id, category_id, bbox, score
    records.to_parquet("records.parquet")
    records.to_csv("records.csv")
    for source in (detections, pa.Table.from_pandas(detections), "detections.parquet"):
        assert get_metric_values(detbench.evaluate(ground_truth, source)) == approx(
            compute_expected_metrics()
        )
    for source in (records, "records.parquet", "records.csv"):
        assert get_metric_values(detbench.evaluate(make_dataset()[0], source)) == approx(
            compute_expected_metrics()
        )
    detections.loc[3, "ymax"] = np.nan
    assert "row 3" in get_error_message(ground_truth, detections)


def test_in_memory_records_accept_numpy_values():
    dataset, results = make_dataset()
    results = [{key: np.array(value)[()] for key, value in record.items()} for record in results]
    assert get_metric_values(detbench.evaluate(dataset, results)) == approx(
        compute_expected_metrics()
    )
    results[4]["bbox"][0] = np.nan
    assert "record 5" in get_error_message(dataset, results)


def test_detections_in_coco_dataset_are_paired_by_file_and_class_name():
    dataset, results = make_dataset()
    renumbered_dataset = {
        "images": [{**image, "id": 25 - image["id"]} for image in dataset["images"]],
        "categories": [{**c, "id": 2 - c["id"]} for c in dataset["categories"]],
        "annotations": [
            {**r, "image_id": 25 - r["image_id"], "category_id": 2 - r["category_id"], "area": 1}
            for r in results
        ],
    }
    assert get_metric_values(detbench.evaluate(dataset, renumbered_dataset)) == approx(
        compute_expected_metrics()
    )
