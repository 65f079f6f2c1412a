"""Misread inputs are rejected, the option in the hint corrects them, and weak detectors pass."""

import json
import math
import random
import re
import shlex

import pytest

import detbench
from oracles import compute_coco_metrics
from support import GROUND_TRUTH, STRONG, approx, build_containers, get_error_message, write_file
from synthetic import (
    CLASS_NAMES,
    IMAGE_SIZE,
    compute_expected_metrics,
    get_metric_values,
    make_dataset,
    save_detections,
    save_ground_truth,
)

pytestmark = pytest.mark.usefixtures("working_directory")


def transform_field(records, key, transform):
    return [{**record, key: transform(record[key])} for record in records]


def convert_to_xyxy(box):
    return [box[0], box[1], box[0] + box[2], box[1] + box[3]]


def convert_to_cxcywh(box):
    return [box[0] + box[2] / 2, box[1] + box[3] / 2, box[2], box[3]]


def normalize_box(box):
    return [value / side_length for value, side_length in zip(box, IMAGE_SIZE * 2)]


@pytest.fixture
def apply_hint(run_cli):
    """Expect an input error, rerun with the flag that it suggests, and return the result."""

    def rerun_with_hint(dataset, results, option):
        inputs = write_file("gt.json", dataset), write_file("dt.json", results)
        failure = run_cli("eval", *inputs)
        assert failure.status == 2
        hint = re.search(rf"{option}( '.*'| -?\w[\w=-]*(,[\w=-]+)*)?", failure.stderr)
        assert hint, failure.stderr
        command_result = run_cli(
            "eval", *inputs, "--json", *shlex.split(hint[0].removesuffix(" to"))
        )
        assert command_result.status == 0, command_result.stderr
        return json.loads(command_result.stdout)

    return rerun_with_hint


def read_metric_values(result):
    return [math.nan if value is None else value for value in result["metrics"].values()]


@pytest.mark.parametrize("transform", [convert_to_xyxy, convert_to_cxcywh, normalize_box])
def test_hint_corrects_detection_layout(apply_hint, transform):
    dataset, results = make_dataset()
    results = transform_field(results, "bbox", transform)
    result = apply_hint(dataset, results, "--dt-layout")
    assert read_metric_values(result) == approx(compute_expected_metrics())
    assert "dt-layout" in result["signature"]
    as_given = detbench.evaluate(dataset, results, as_given=True)
    assert get_metric_values(as_given) == approx(compute_coco_metrics(dataset, results))
    assert re.search(
        "box_format|normalised", get_error_message(*build_containers(dataset, results))
    )


@pytest.mark.parametrize("transform", [convert_to_xyxy, convert_to_cxcywh, normalize_box])
@pytest.mark.parametrize("with_sizes", [True, False])
def test_hint_corrects_ground_truth_layout(apply_hint, transform, with_sizes):
    dataset, results = make_dataset()
    dataset["annotations"] = transform_field(dataset["annotations"], "bbox", transform)
    if not with_sizes and transform is not normalize_box:
        dataset["images"] = [{"id": image["id"]} for image in dataset["images"]]
    if transform is convert_to_cxcywh:  # the same shift in either input explains it
        assert "_layout=" in get_error_message(dataset, results)
        assert get_metric_values(detbench.evaluate(dataset, results, gt_layout="cxcywh")) == approx(
            compute_expected_metrics()
        )
    else:
        assert read_metric_values(apply_hint(dataset, results, "--gt-layout")) == approx(
            compute_expected_metrics()
        )


def test_image_bounds_reveal_xyxy_boxes_in_both_inputs():
    dataset, results = make_dataset()
    dataset["annotations"] = transform_field(dataset["annotations"], "bbox", convert_to_xyxy)
    assert "`gt_layout='xyxy'`" in get_error_message(
        dataset, transform_field(results, "bbox", convert_to_xyxy)
    )


def test_hint_corrects_xywh_boxes_in_xyxy_columns():
    dataset, results = make_dataset()
    rows = [
        f"{record['image_id']},{record['category_id']},{record['score']},{str(record['bbox'])[1:-1]}"
        for record in results
    ]
    write_file("dt.csv", "\n".join(["image_id,class,score,xmin,ymin,xmax,ymax", *rows]))
    assert "`dt_layout='xywh'`" in get_error_message(dataset, "dt.csv")
    assert get_metric_values(detbench.evaluate(dataset, "dt.csv", dt_layout="xywh")) == approx(
        compute_expected_metrics()
    )


@pytest.mark.parametrize("transform", [list, convert_to_cxcywh])
def test_text_format_infers_the_layout_that_fits(transform):
    dataset, results = make_dataset()
    for image in dataset["images"]:
        image_records = [record for record in results if record["image_id"] == image["id"]]
        rows = [
            [CLASS_NAMES[record["category_id"]], record["score"], *transform(record["bbox"])]
            for record in image_records
        ]
        write_file(
            f"dt/{image['file_name'][:-4]}.txt",
            "\n".join(" ".join(map(str, record)) for record in rows),
        )
    result = detbench.evaluate(dataset, "dt")
    assert get_metric_values(result) == approx(compute_expected_metrics())
    assert "`dt_layout" in result.notices[0]


@pytest.mark.parametrize("offset", [1, -1])
@pytest.mark.parametrize("unused_ids", [[], [-1, 3]])
def test_hint_corrects_class_offset(apply_hint, offset, unused_ids):
    dataset, results = make_dataset()
    dataset["categories"] += [{"id": key, "name": f"unused {key}"} for key in unused_ids]
    result = apply_hint(
        dataset, transform_field(results, "category_id", offset.__add__), "--class-offset"
    )
    assert read_metric_values(result) == approx(compute_expected_metrics())
    assert f"class-offset:{-offset}" in result["signature"]


def test_hint_suggests_coco80_when_every_class_id_is_valid(apply_hint):
    dataset, results = make_dataset()
    dataset["categories"] = [{"id": key, "name": f"class {key}"} for key in range(1, 91)]
    dataset["annotations"] = transform_field(
        dataset["annotations"], "category_id", [3, 18, 62].__getitem__
    )
    results = transform_field(results, "category_id", [2, 16, 56].__getitem__)
    assert read_metric_values(apply_hint(dataset, results, "--class-map")) == approx(
        compute_expected_metrics()
    )


def test_hint_corrects_permuted_classes(apply_hint):
    dataset, results = make_dataset(0, 20)
    results = transform_field(results, "category_id", [2, 1, 0].__getitem__)
    assert read_metric_values(apply_hint(dataset, results, "(?<=as in )--class-map")) == approx(
        compute_expected_metrics(0, 20)
    )


def test_hint_maps_class_synonym():
    ground_truth, detections = save_ground_truth("voc")[0], save_detections("table.csv")
    write_file(
        detections, detections.read_text(encoding="utf-8").replace("traffic light", "signal")
    )
    assert "`class_map='signal=traffic light'`" in get_error_message(ground_truth, detections)
    result = detbench.evaluate(ground_truth, detections, "coco", class_map="signal=traffic light")
    assert get_metric_values(result) == approx(compute_expected_metrics())


def test_unknown_class_is_an_error_only_if_classes_are_listed():
    dataset, results = make_dataset()
    extra = {**results[0], "category_id": 9, "bbox": [0, 0, 3, 3]}
    assert "`ignore_unknown_classes" in get_error_message(dataset, [*results, extra])
    ignored = detbench.evaluate(dataset, [*results, extra], ignore_unknown_classes=True)
    del dataset["categories"]
    undeclared = detbench.evaluate(dataset, [*results, extra])
    assert (
        get_metric_values(ignored)
        == get_metric_values(undeclared)
        == approx(compute_expected_metrics())
    )
    assert any(notice.endswith("the classes 9.") for notice in undeclared.notices)


def test_hint_drops_detections_on_unknown_images(apply_hint):
    dataset, results = make_dataset()
    results.insert(3, {**results[0], "image_id": 999})
    assert read_metric_values(apply_hint(dataset, results, "--ignore-unknown-images")) == approx(
        compute_expected_metrics()
    )


def test_hint_matches_numeric_file_stems_by_name(apply_hint):
    dataset, results = make_dataset()
    for image in dataset["images"]:
        image["file_name"] = f"{25 - image['id']:06d}.jpg"
    results = transform_field(results, "image_id", lambda image: 25 - image)
    assert read_metric_values(apply_hint(dataset, results, "--match-images")) == approx(
        compute_expected_metrics()
    )
    assert "`match_images" in get_error_message(dataset, transform_field(results, "image_id", str))


def test_images_with_the_same_stem_match_only_by_path():
    dataset, results = make_dataset()
    for image in dataset["images"]:
        image["file_name"] = f"video{image['id']}/frame.jpg"
    by_path = transform_field(results, "image_id", "video{}/frame.jpg".format)
    assert get_metric_values(detbench.evaluate(dataset, by_path)) == approx(
        compute_expected_metrics()
    )
    assert "tell apart" in get_error_message(
        dataset, transform_field(results, "image_id", lambda _: "frame")
    )


@pytest.mark.parametrize("copy_count", [1, 2])
def test_hint_drops_image_repeated_by_sampler(apply_hint, copy_count):
    dataset, results = make_dataset()
    results += [record for record in results if record["image_id"] == 12] * copy_count
    assert read_metric_values(apply_hint(dataset, results, "--drop-repeats")) == approx(
        compute_expected_metrics()
    )
    as_given = detbench.evaluate(dataset, results, as_given=True)
    assert get_metric_values(as_given) == approx(compute_coco_metrics(dataset, results))


def test_error_lists_every_validation_error_with_its_count():
    dataset, results = make_dataset()
    for record in results[:5]:
        del record["score"]
    results[6]["bbox"][0] = results[7]["bbox"][1] = math.nan
    results[8]["bbox"][2] = -4
    results[9]["image_id"], results[10]["category_id"] = 777, 55
    message = get_error_message(dataset, write_file("dt.json", results))
    for phrase in ("score (5)", "range value (2)", "height (1)", "record 9 ", "777", "55"):
        assert phrase in message


@pytest.mark.parametrize("seed", range(40))
def test_evaluate_accepts_output_of_untrained_model(seed):
    rng = random.Random(seed)
    dataset, _ = make_dataset(seed, rng.choice([1, 6, 30]))
    max_extent, has_one_class = rng.choice([0.2, 1, 2]), rng.random() < 0.5

    def make_random_record():
        box = [rng.uniform(-0.1, 1) * side_length for side_length in IMAGE_SIZE]
        box += [rng.uniform(0, max_extent) * side_length for side_length in IMAGE_SIZE]
        if seed % 2:  # good boxes with an untrained classifier
            annotation = rng.choice(dataset["annotations"])
            image, box = annotation["image_id"], annotation["bbox"]
        else:
            image = rng.choice(dataset["images"])["id"]
        label = 1 if has_one_class else rng.randrange(3)
        return {"image_id": image, "category_id": label, "bbox": box, "score": rng.random()}

    results = [make_random_record() for _ in range(rng.choice([5, 60, 600]))]
    assert get_metric_values(detbench.evaluate(dataset, results)) == approx(
        compute_coco_metrics(dataset, results)
    )


def test_notice_reports_filtered_scores():
    dataset, results = make_dataset()
    assert not detbench.evaluate(dataset, results).notices
    filtered_results = [record for record in results if record["score"] > 0.25]
    assert "filtered" in detbench.evaluate(dataset, filtered_results).notices[0]


def test_boxes_inverted_by_darknet_clipping_are_false_positives():
    ground_truth, detections = save_ground_truth("voc")[0], save_detections("devkit")
    file, line_template = detections / "comp4_det_test_고양이.txt", "사진 1.rf.x 2 {}\n"
    lines = file.read_text(encoding="utf-8")
    write_file(file, lines + line_template.format("600 600 610 610") * 2)
    expected_metrics = detbench.evaluate(ground_truth, detections).metrics
    write_file(
        file, lines + line_template.format("10 1 40 -5.5") + line_template.format("520 9 512 40")
    )
    assert detbench.evaluate(ground_truth, detections).metrics == expected_metrics
    write_file(file, lines + line_template.format("10 30 40 20"))
    assert "negative" in get_error_message(ground_truth, detections)


def test_read_ground_truth_merges_class_spellings():
    write_file("gt/a.txt", "car 0 0 9 9\ncar 20 20 29 29\nCar 40 40 49 49\nA 1 1 5 5\na 2 2 6 6\n")
    assert detbench.read_ground_truth("gt").class_names == ("A", "a", "car")
    assert detbench.read_ground_truth("gt", as_given=True).class_names == ("A", "Car", "a", "car")


@pytest.mark.parametrize("option", [{"class_offset": 1}, {"class_map": "order"}])
def test_evaluate_rejects_unneeded_class_mapping(option):
    options = {**option, "ignore_unknown_classes": True}
    assert "as they are" in get_error_message(GROUND_TRUTH, STRONG, **options)
    assert detbench.evaluate(GROUND_TRUTH, STRONG, as_given=True, **options).metrics["AP"] < 0.1


def make_hint_inputs(case):
    """Return COCO ground truth and results with the mismatch that `case` names."""
    dataset, results = make_dataset(0, 20)
    match case:
        case "xyxy":
            results = transform_field(results, "bbox", convert_to_xyxy)
        case "normalised":
            results = transform_field(results, "bbox", normalize_box)
        case "one-based classes":
            results = transform_field(results, "category_id", lambda label: label + 1)
        case "one-based known classes":
            dataset["categories"].append({"id": 3, "name": "unused"})
            results = transform_field(results, "category_id", lambda label: label + 1)
        case "one-based random boxes":
            results = transform_field(results, "category_id", lambda label: label + 1)
            results = transform_field(results, "bbox", lambda _: [0, 0, 3, 3])
        case "permuted classes":
            results = transform_field(results, "category_id", [2, 1, 0].__getitem__)
        case "class names":
            results = transform_field(results, "category_id", CLASS_NAMES.__getitem__)
        case "unknown class":
            results.append({**results[0], "category_id": 9, "bbox": [0, 0, 3, 3]})
        case "unknown image":
            results.append({**results[0], "image_id": 999})
        case "repeated image":
            results += [record for record in results if record["image_id"] == 12]
        case "unknown sizes":
            dataset["images"] = [{"id": image["id"]} for image in dataset["images"]]
            results = transform_field(results, "bbox", normalize_box)
    return write_file("gt.json", dataset), write_file("dt.json", results)


@pytest.mark.parametrize(
    ("case", "options", "keyword", "flag"),
    [
        ("xyxy", {}, "`dt_layout='xyxy'`", "--dt-layout xyxy"),
        ("normalised", {}, "`dt_layout='normalised'`", "--dt-layout normalised"),
        ("one-based classes", {}, "`class_offset=-1`", "--class-offset -1"),
        ("one-based known classes", {}, "`class_offset=-1`", "--class-offset -1"),
        ("one-based random boxes", {}, "`class_offset=-1`", "--class-offset -1"),
        ("permuted classes", {}, "`class_map='0=2,2=0'`", "--class-map 0=2,2=0"),
        ("class names", {"class_offset": 1}, "`class_offset`", "--class-offset"),
        ("unknown class", {}, "`class_map`", "--class-map"),
        ("unknown image", {}, "`ignore_unknown_images=True`", "--ignore-unknown-images"),
        ("repeated image", {}, "`drop_repeats=True`", "--drop-repeats"),
        ("unknown sizes", {"dt_layout": "normalised"}, "`image_sizes`", "--image-sizes"),
        ("valid", {"class_map": "0=1,1=2,2=0"}, "`class_map`", "--class-map"),
        ("valid", {"class_map": "0=1,2"}, "`class_map`", "--class-map"),
        ("valid", {"dt_layout": "score-last"}, "`dt_layout`", "--dt-layout"),
        ("valid", {"dt_layout": "xyxy,xywh"}, "`dt_layout`", "--dt-layout"),
        ("valid", {"gt_layout": "corners"}, "`gt_layout`", "--gt-layout"),
        ("valid", {"hierarchy": "gt.json"}, "`hierarchy`", "--hierarchy"),
    ],
)
def test_error_names_keyword_in_python_and_flag_in_cli(run_cli, case, options, keyword, flag):
    inputs = make_hint_inputs(case)
    message = get_error_message(*inputs, **options)
    assert keyword in message
    assert "--" not in message
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    error_output = run_cli("eval", *inputs, *flags).stderr
    assert flag in error_output
    assert "`" not in error_output


def test_notices_name_flags_in_cli(run_cli):
    write_file("gt/a.txt", "car 0 0 9 9\ncar 20 20 29 29\nCar 40 40 49 49\n")
    write_file("dt/a.txt", "car 0.01 0 0 9 9\n" * 2)
    output = run_cli("eval", "gt", "dt").stdout
    for flag in ("--as-given", "--gt-layout", "--dt-layout", "--drop-repeats"):
        assert flag in output
    assert "`" not in output
