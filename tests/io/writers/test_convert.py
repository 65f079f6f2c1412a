import csv
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import detbench
from oracles import compute_coco_metrics, run_pycocotools
from outputs import skip_without_extended_attributes
from support import approx, get_error_message, load_json, write_file
from synthetic import (
    compute_expected_metrics,
    get_metric_values,
    make_dataset,
    save_detections,
    save_ground_truth,
)

pytestmark = pytest.mark.usefixtures("working_directory")
SUFFIX_BY_FORMAT = {"coco": ".json", "voc": "", "yolo": "", "csv": ".csv"}


def convert_dataset_and_results(dataset, results, to, directory):
    paths = [Path(directory, role + SUFFIX_BY_FORMAT[to]) for role in ("gt", "dt")]
    notices = detbench.convert(dataset, to=to, output=paths[0])
    detbench.convert(dataset, results, to=to, output=paths[1])
    return paths, " ".join(notices)


@pytest.mark.parametrize("to", SUFFIX_BY_FORMAT)
@settings(max_examples=20)
@given(st.integers(0, 10**6), st.sampled_from(["=1+1", "a,b", "it's", "<b>&", "no", "7", "#1 x"]))
def test_round_trip_preserves_metrics_and_class_names(to, seed, name):
    dataset, results = make_dataset(seed)
    dataset["categories"][0]["name"] = name
    dataset["annotations"] = [
        record for record in dataset["annotations"] if record["image_id"] != 11
    ]
    with tempfile.TemporaryDirectory() as directory:
        result = detbench.evaluate(
            *convert_dataset_and_results(dataset, results, to, directory)[0], "coco"
        )
    assert get_metric_values(result) == approx(compute_coco_metrics(dataset, results))
    assert name in result.classes


def test_written_coco_is_read_by_pycocotools():
    paths, _ = convert_dataset_and_results(
        save_ground_truth("voc")[0], save_detections("devkit"), "coco", "."
    )
    assert run_pycocotools(*map(load_json, paths)).stats.tolist() == approx(
        compute_expected_metrics()
    )


@pytest.mark.parametrize("to", SUFFIX_BY_FORMAT)
def test_crowd_flags_and_areas_are_preserved_or_reported_as_lost(to):
    dataset, results = make_dataset()
    dataset["annotations"][0]["iscrowd"], dataset["annotations"][1]["area"] = 1, 5
    paths, notices = convert_dataset_and_results(dataset, results, to, ".")
    if to in ("coco", "csv"):
        assert get_metric_values(detbench.evaluate(*paths)) == approx(
            compute_coco_metrics(dataset, results)
        )
    else:
        assert "1 crowd region" in notices
        assert "1 stated area" in notices


def test_csv_guards_class_name_that_is_a_formula():
    dataset = make_dataset()[0]
    dataset["categories"][0]["name"] = "=1+1"
    detbench.convert(dataset, to="csv", output="gt.csv")
    rows = csv.DictReader(Path("gt.csv").read_text(encoding="utf-8").splitlines())
    assert "'=1+1" in {row["class"] for row in rows}


def test_image_name_with_parent_path_is_written_inside_output_directory():
    dataset = make_dataset()[0]
    dataset["images"][0]["file_name"] = "../../up.jpg"
    detbench.convert(dataset, to="voc", output="a/b/out")
    assert [str(path) for path in Path().rglob("up.xml")] == ["a/b/out/up.xml"]


def test_force_is_required_to_replace_output_and_never_replaces_input(run_cli):
    ground_truth, _ = save_ground_truth("voc")
    write_file("out.json", "original")
    assert run_cli("convert", ground_truth, "--to", "coco", "-o", "out.json").status == 2
    assert Path("out.json").read_text() == "original"
    assert run_cli("convert", ground_truth, "--to", "coco", "-o", "out.json", "--force").status == 0
    assert len(load_json("out.json")["annotations"]) == 36
    for output in (ground_truth, ground_truth.parent):
        assert "input" in get_error_message(
            ground_truth, call=detbench.convert, to="voc", output=output, force=True
        )


def read_tree(directory):
    paths = (path for path in Path(directory).rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


@pytest.mark.parametrize(
    ("to", "has_detections", "stale_name"),
    [
        ("voc", False, "im900.xml"),
        ("voc", False, "old/IM900.XML"),
        ("voc", True, "notes.txt"),
        ("voc", True, "old/comp3_det_test_cat.txt"),
        ("yolo", False, "labels/im900.txt"),
        ("yolo", False, "classes.txt"),
        ("yolo", True, "labels/val/im900.txt"),
    ],
)
def test_stale_file_is_named_and_nothing_changes_even_with_force(to, has_detections, stale_name):
    inputs = make_dataset()[: 1 + has_detections]
    detbench.convert(*inputs, to=to, output="out")
    write_file(f"out/{stale_name}", "original")
    expected = read_tree("out")
    inputs = make_dataset(seed=1)[: 1 + has_detections]
    message = get_error_message(*inputs, call=detbench.convert, to=to, output="out", force=True)
    assert Path(stale_name).name in message
    assert read_tree("out") == expected


@pytest.mark.parametrize("to", ["voc", "yolo"])
def test_unrelated_files_and_links_are_retained(to):
    write_file("photos/image.jpg", "original")
    write_file("out/README.md", "original")
    Path("out/images").symlink_to("../photos")
    for seed, force in enumerate([False, True]):
        detbench.convert(make_dataset(seed)[0], to=to, output="out", force=force)
        assert Path("out/images").is_symlink()
        assert Path("out/README.md").read_text() == "original"
        assert read_tree("photos") == {"image.jpg": b"original"}


@pytest.mark.parametrize("to", SUFFIX_BY_FORMAT)
@pytest.mark.parametrize("input_count", [1, 2])
def test_earlier_conversion_is_replaced_unless_it_was_edited(to, input_count):
    skip_without_extended_attributes()
    inputs = make_dataset(seed=1, image_count=3)[:input_count]
    detbench.convert(*inputs, to=to, output="expected/out")
    detbench.convert(*make_dataset()[:input_count], to=to, output="actual/out")
    detbench.convert(*inputs, to=to, output="actual/out")
    assert read_tree("actual") == read_tree("expected")

    edited_path = Path("actual", max(read_tree("actual")))
    edited_path.write_bytes(edited_content := edited_path.read_bytes() + b"\n")
    message = get_error_message(*inputs, call=detbench.convert, to=to, output="actual/out")
    assert f"{edited_path} was changed" in message
    assert edited_path.read_bytes() == edited_content


@pytest.mark.parametrize("to", ["coco", "csv", "yolo"])
def test_detections_do_not_replace_converted_ground_truth(to):
    detbench.convert(make_dataset()[0], to=to, output="out")
    expected = read_tree(".")
    get_error_message(*make_dataset(), call=detbench.convert, to=to, output="out")
    assert read_tree(".") == expected


def test_conversion_in_subdirectory_is_not_deleted():
    detbench.convert(make_dataset()[0], to="voc", output="out/train")
    expected = read_tree("out")
    get_error_message(make_dataset()[0], call=detbench.convert, to="voc", output="out", force=True)
    assert read_tree("out") == expected


@pytest.mark.parametrize("to", SUFFIX_BY_FORMAT)
@pytest.mark.parametrize("is_file", [False, True])
def test_notices_count_fields_that_are_not_written(to, is_file):
    dataset, results = make_dataset()
    for record in (*dataset["annotations"][:3], *results[:2]):
        record["segmentation"] = [[0, 0, 9, 0, 9, 9]]
    dataset["annotations"][3] |= {"segmentation": [], "keypoints": [1, 1, 2]}
    for image in dataset["images"]:
        image |= {"neg_category_ids": [], "not_exhaustive_category_ids": []}
    dataset["images"][0]["not_exhaustive_category_ids"] = [dataset["categories"][0]["id"]]
    for category in dataset["categories"]:
        category["frequency"] = "r"
    dataset["categories"][0]["supercategory"] = "animal"
    class_count = len(dataset["categories"])
    if is_file:
        dataset, results = write_file("gt.json", dataset), write_file("dt.json", results)
    notices = " ".join(detbench.convert(dataset, to=to, output="gt_out"))
    for expected in (
        "'segmentation' (3), 'keypoints' (1)",
        "'supercategory' (1)",
        "6 verified-class lists",
        "1 incomplete-class list",
        f"{class_count} class frequency labels",
        "protocol changes from lvis",
    ):
        assert expected in notices
    assert ("6 image ids" in notices) == (to != "coco")
    notices = " ".join(detbench.convert(dataset, results, to=to, output="dt_out"))
    assert "'segmentation' (2)" in notices


def test_lossless_conversion_has_no_notice():
    assert detbench.convert(make_dataset()[0], to="coco", output="gt.json") == []


def test_failed_write_preserves_existing_file(monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError(28, "No space left on device")

    write_file("out.json", "original")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    assert "space" in get_error_message(
        make_dataset()[0], call=detbench.convert, to="coco", output="out.json", force=True
    )
    assert (os.listdir(), Path("out.json").read_text()) == (["out.json"], "original")
