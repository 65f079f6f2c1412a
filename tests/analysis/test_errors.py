"""Error analysis against tidecv, pycocotools and arithmetic."""

import collections
import csv
import json
import math
import random
import types

import numpy as np
import pytest

import detbench
from oracles import run_pycocotools
from support import (
    GROUND_TRUTH,
    WEAK,
    approx,
    build_containers,
    get_error_message,
    load_json,
    make_random_coco,
    make_single_image,
)

TIDE_NAMES = dict(
    zip(
        ("Cls", "Loc", "Both", "Dupe", "Bkg", "Miss"),
        ("classification", "localisation", "both", "duplicate", "background", "missed"),
    )
)
REAL_DATASETS = [
    (
        "coco2014-100-fake",
        "instances_val2014_100.json",
        "instances_val2014_fakebbox100_results.json",
    ),
    ("coco2017-500-yolov8n", "instances_val2017_subset.json", "yolov8n_pytorch_320.json"),
    ("coco128-yolov5s", "instances_coco128.json", "yolov5s_coco_ids.json"),
]


@pytest.fixture
def tide():
    return pytest.importorskip("tidecv")


def run_tide(tide, dataset, results, cap=10**6):
    ground_truth, detections = tide.Data("ground_truth", cap), tide.Data("detections")
    for image in dataset["images"]:
        ground_truth.add_image(image["id"], "")
    for category in dataset["categories"]:
        ground_truth.add_class(category["id"], category["name"])
    for record in dataset["annotations"]:
        add_annotation = (
            ground_truth.add_ignore_region if record["iscrowd"] else ground_truth.add_ground_truth
        )
        add_annotation(record["image_id"], record["category_id"], record["bbox"])
    for record in results:
        detections.add_detection(
            *(record[key] for key in ("image_id", "category_id", "score", "bbox"))
        )
    run = tide.TIDE().evaluate(ground_truth, detections)
    costs = {
        TIDE_NAMES[error_type.short_name]: v / 100
        for error_type, v in run.fix_main_errors().items()
    }
    counts = {TIDE_NAMES[error_type.short_name]: n for error_type, n in run.count_errors().items()}
    return run.ap / 100, costs, counts


@pytest.mark.parametrize(("directory", "ground_truth", "detections"), REAL_DATASETS)
def test_errors_equal_tidecv_without_the_documented_differences(
    data_directory, tide, monkeypatch, directory, ground_truth, detections
):
    dataset = load_json(data_directory / directory / ground_truth)
    results = load_json(data_directory / directory / detections)
    rng = random.Random(0)
    results = [
        {**record, "score": record["score"] + rng.random() * 1e-9} for record in results
    ]  # no ties
    result = detbench.evaluate(dataset, results)
    errors = result.errors()
    assert errors.ap == approx(result.metrics["AP50"])

    populated_classes = {a["category_id"] for a in dataset["annotations"] if not a["iscrowd"]}

    def compute_mean_ap(self):
        aps = [
            class_data
            for key, class_data in self.objs.items()
            if key in populated_classes and not class_data.is_empty()
        ]
        return np.mean([class_data.get_ap() for class_data in aps])

    def search_coco_recall_levels(recalls, _, side):
        return np.searchsorted(recalls, np.linspace(0, 1, 101), side)

    monkeypatch.setattr("tidecv.ap.ClassedAPDataObject.get_mAP", compute_mean_ap)
    assert errors.cost == approx(run_tide(tide, dataset, results, cap=100)[1], 0.025)
    monkeypatch.setattr(
        "tidecv.ap.np",
        types.SimpleNamespace(array=np.array, searchsorted=search_coco_recall_levels),
    )
    scored_results = [
        record
        for record, outcome in zip(results, errors.detections()["outcome"])
        if outcome != "ignored"
    ]
    ap, costs, counts = run_tide(tide, dataset, scored_results)
    assert errors.counts == counts
    assert errors.ap == approx(ap)
    assert errors.cost == approx(costs)


def make_inputs(objects, detections):
    """Build one COCO image from (class, box, crowd) objects and (class, box, score) detections."""
    annotations = [
        {"id": n, "image_id": 1, "category_id": label, "bbox": box, "iscrowd": crowd, "area": 100}
        for n, (label, box, crowd) in enumerate(objects, 1)
    ]
    results = [{"image_id": 1, "category_id": c, "bbox": b, "score": s} for c, b, s in detections]
    categories = [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}]
    return {"images": [{"id": 1}], "categories": categories, "annotations": annotations}, results


def analyse_errors(inputs, protocol="coco"):
    return detbench.evaluate(*build_containers(*inputs), protocol).errors()


def test_errors_differ_from_tidecv_as_documented(tide):
    box, distant_box = [0, 0, 10, 10], [50, 50, 10, 10]
    no_dogs = make_inputs([(1, box, 0)], [(1, box, 0.9), (2, distant_box, 0.8)])
    assert [analyse_errors(no_dogs).ap, run_tide(tide, *no_dogs)[0]] == approx([1, 0.5])
    crowd = make_inputs([(1, box, 0), (1, distant_box, 1)], [(1, box, 0.9), (1, distant_box, 0.8)])
    assert [
        analyse_errors(crowd).counts["background"],
        run_tide(tide, *crowd)[2]["background"],
    ] == [
        0,
        1,
    ]
    over_cap = make_inputs(
        [(1, box, 0), (2, distant_box, 0)],
        [(1, box, 0.9)] * 100 + [(2, distant_box, 0.1)],
    )
    assert [analyse_errors(over_cap).ap, run_tide(tide, *over_cap, cap=100)[0]] == approx([1, 0.5])
    boxes = [[20 * n, 0, 10, 10] for n in range(20)]
    seven_matches = make_inputs(
        [(1, box, 0) for box in boxes], [(1, box, 0.9) for box in boxes[:7]]
    )
    assert [analyse_errors(seven_matches).ap, run_tide(tide, *seven_matches)[0]] == approx(
        [35 / 101, 36 / 101]
    )
    tied = make_inputs(
        [(1, box, 0)],
        [(1, distant_box, 0.9), (1, box, 0.5), (1, box, 0.5)],
    )
    assert [
        analyse_errors(tied).cost["background"],
        run_tide(tide, *tied)[1]["background"],
    ] == approx([0.5, 0])


def test_errors_classify_one_example_of_each_type():
    cats = [[100 * n, 0, 40, 40] for n in range(4)]
    detections = [
        (1, [500, 500, 40, 40], 0.9),
        (1, cats[0], 0.8),
        (1, cats[0], 0.7),
        (1, [100, 0, 40, 10], 0.6),
        (2, cats[2], 0.5),
        (2, [0, 0, 40, 10], 0.4),
    ]
    errors = analyse_errors(make_inputs([(1, box, 0) for box in cats], detections), "voc12")
    rows = errors.detections()
    assert list(rows["error"]) == [
        "background",
        None,
        "duplicate",
        "localisation",
        "classification",
        "both",
    ]
    assert list(rows["partner"]) == [None, 0, 0, 1, 2, 0]
    assert list(rows["iou"]) == approx([math.nan, 1, 1, 11 / 41, 1, 11 / 41])
    assert list(errors.objects()["error"]) == [None, "localisation", "classification", "missed"]
    assert errors.ap == approx(1 / 8)
    corrected_aps = {
        "classification": (1 / 2 + 2 / 5) / 4,
        "localisation": 1 / 4,
        "background": 1 / 4,
        "missed": 1 / 6,
    }
    assert errors.cost == approx(
        {"both": 0, "duplicate": 0} | {k: v - 1 / 8 for k, v in corrected_aps.items()}
    )
    assert errors.confusion(0).matrix.tolist() == [[1, 1, 2], [0, 0, 0], [3, 1, 0]]
    assert errors.confusion(0).pairs() == [("cat", "dog", 1, 0.25)]
    assert list(errors.label_errors(score=0)["detection"]) == [0, 4]
    calibration = errors.calibration(bins=2)
    assert calibration.error == approx((0.4 + abs(3.5 - 1)) / 6)


@pytest.mark.parametrize("protocol", ["coco", "voc12", "citypersons"])
@pytest.mark.parametrize("seed", range(15))
def test_error_assignments_sum_to_curve_counts(seed, protocol, many_threads):
    result = detbench.evaluate(*build_containers(*make_random_coco(seed)), protocol, max_dets=8)
    errors, point = result.errors(), result.curve().at([0.5, -1])
    outcomes = collections.Counter(errors.detections()["outcome"])
    assert [outcomes["hit"], outcomes["false alarm"]] == [point.tp[1], point.fp[1]]
    outcomes = collections.Counter(errors.objects()["outcome"])
    assert [outcomes["hit"], outcomes["miss"]] == [point.tp[1], point.fn[1]]
    images = errors.images(0.5)
    totals = [images[name].sum() for name in ("hits", "false_alarms", "misses")]
    assert totals == [point.tp[0], point.fp[0], point.fn[0]]
    matrix = errors.confusion(0.5).matrix
    assert [matrix.trace(), matrix[:-1].sum()] == [point.tp[0], point.positives]
    assert matrix[:, :-1].sum() == point.tp[0] + point.fp[0]
    for name, class_row in errors.per_class.items():
        assert class_row["AP"] == approx(result.curve(name).ap(result.protocol.ap_kind))
    assert sum(band.objects for band in errors.by_aspect()) == point.positives


def test_optimal_lrp_equals_arithmetic():
    objects = [[0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10]]
    detections = [
        (0.9, [0, 0, 10, 9]),
        (0.8, [70, 0, 80, 9]),
        (0.7, [20, 0, 30, 8]),
        (0.6, [70, 0, 80, 9]),
    ]
    errors = detbench.evaluate(*make_single_image(objects, detections)).errors()
    assert list(errors.lrp) == approx([(0.3 / 0.5 + 2) / 4, 0.15, 1 / 3, 1 / 3, 0.7])


def test_size_bands_equal_pycocotools():
    dataset, results = load_json(GROUND_TRUTH), load_json(WEAK)
    for record in dataset["annotations"]:
        record["area"] = record["bbox"][2] * record["bbox"][3]
    ranges = [[0, 1e10], [0, 1024 - 1e-9], [1024, 9216 - 1e-9], [9216, 1e10]]
    expected = run_pycocotools(dataset, results, iouThrs=np.array([0.5]), areaRng=ranges).stats
    bands = detbench.evaluate(dataset, results).errors().by_size([32, 96])
    assert [band.ap for band in bands] == approx(expected[3:6])
    assert [band.recall for band in bands] == approx(expected[9:])


def test_errors_count_misses_without_detections_and_reject_saved_result(working_directory):
    result = detbench.evaluate(GROUND_TRUTH, [])
    assert result.errors().counts["missed"] == len(load_json(GROUND_TRUTH)["annotations"]) - sum(
        record["iscrowd"] for record in load_json(GROUND_TRUTH)["annotations"]
    )
    result.save("saved")
    assert "needs the boxes" in get_error_message(call=detbench.load_result("saved").errors)


def test_errors_command_prints_and_saves_rows(run_cli, working_directory):
    command_result = run_cli(
        "errors",
        GROUND_TRUTH,
        WEAK,
        "--save-detections",
        "d.csv",
        "--save-images",
        "i.csv",
        "--json",
    )
    assert json.loads(command_result.stdout)["ap"] == approx(
        run_pycocotools(load_json(GROUND_TRUTH), load_json(WEAK)).stats[1]
    )
    with open("d.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [float(row["score"]) for row in rows] == [record["score"] for record in load_json(WEAK)]
    assert rows[0]["file_name"].endswith(".png")
    assert "Labels to check" in run_cli("errors", GROUND_TRUTH, WEAK).stdout
    assert run_cli("errors", GROUND_TRUTH, "d.csv", "--save-objects", "d.csv").status == 2


def test_cost_table_names_classes_without_detections():
    detections = [record for record in load_json(WEAK) if record["category_id"] != 4]
    assert "'diamond'" in repr(detbench.evaluate(GROUND_TRUTH, detections).errors())
    assert "without any" not in repr(detbench.evaluate(GROUND_TRUTH, WEAK).errors())
