"""Bit-for-bit agreement with pycocotools."""

import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import detbench
from bench import workloads
from oracles import replace_undefined_with_nan, run_pycocotools
from support import approx, build_containers, load_json, make_random_coco, make_single_image


def assert_identical(result, reference):
    assert_array_equal(result.precision, replace_undefined_with_nan(reference.eval["precision"]))
    assert_array_equal(result.recall, replace_undefined_with_nan(reference.eval["recall"]))
    if len(reference.stats):
        assert_array_equal(
            list(result.metrics.values()), replace_undefined_with_nan(reference.stats)
        )


@pytest.mark.parametrize("batch", range(10))
def test_random_cases_match_pycocotools(batch):
    for seed in range(150 * batch, 150 * (batch + 1)):
        case = make_random_coco(seed)
        assert_identical(detbench.evaluate(*build_containers(*case)), run_pycocotools(*case))


def make_random_settings(rng, dataset):
    """Return equivalent random settings for detbench and for pycocotools."""
    options, params = {}, {}
    if rng.random() < 0.6:
        options["iou"] = sorted(
            step / 40 for step in rng.sample(range(1, 41), rng.choice([1, 3, 17, 40]))
        )
        params["iouThrs"] = np.array(options["iou"])
    if rng.random() < 0.6:
        options["max_dets"] = params["maxDets"] = sorted(rng.sample(range(1, 9), rng.randint(1, 4)))
    if rng.random() < 0.4:
        options["size_ranges"] = {"tiny": (0, 256), "wide": (100, 5000)}
        params["areaRng"] = [[0, 1e10], [0, 256], [100, 5000]]
    if rng.random() < 0.3:
        options["class_agnostic"], params["useCats"] = True, 0
    for option, param, key in (("classes", "catIds", "categories"), ("images", "imgIds", "images")):
        if rng.random() < 0.3:
            ids = [record["id"] for record in dataset[key]]
            options[option] = params[param] = sorted(rng.sample(ids, rng.randint(1, len(ids))))
    return options, params


@pytest.mark.parametrize("batch", range(5))
def test_random_cases_match_pycocotools_with_custom_settings(batch):
    for seed in range(10_000 + 150 * batch, 10_000 + 150 * (batch + 1)):
        case = make_random_coco(seed)
        options, params = make_random_settings(random.Random(seed), case[0])
        reference = run_pycocotools(*case, summarize=False, **params)
        assert_identical(detbench.evaluate(*case, **options), reference)


def test_random_cases_match_pycocotools_on_many_threads(many_threads):
    for seed in range(20_000, 20_100):
        case = make_random_coco(seed)
        assert_identical(detbench.evaluate(*case), run_pycocotools(*case))


@pytest.mark.parametrize(
    "spec",
    [
        workloads.WorkloadSpec(40, 12, 400, 100),
        workloads.WorkloadSpec(3, 1, 1200, 400, (300, 300), 90.0, 0.2, even=True),  # several blocks
    ],
)
def test_larger_workloads_match_pycocotools(spec, tmp_path):
    files = workloads.write_coco(workloads.generate_workload(spec), tmp_path)
    reference = run_pycocotools(*map(load_json, files), summarize=False, maxDets=[1, 10, 300])
    assert_identical(detbench.evaluate(*files, max_dets=[1, 10, 300]), reference)


@pytest.mark.parametrize(
    "directory", ["coco2017-500-yolov8n", "coco128-yolov5s", "coco2014-100-fake"]
)
def test_real_detections_match_pycocotools(data_directory, directory):
    runs = [
        run
        for run in load_json(data_directory / directory / "expected.json")
        if run["iou_type"] == "bbox"
    ]
    assert runs
    for run in runs:
        files = data_directory / directory / run["gt"], data_directory / directory / run["dt"]
        result = detbench.evaluate(*files)
        assert_identical(result, run_pycocotools(*map(load_json, files)))
        assert result.metrics == approx(run["pycocotools_2_0_11"], 1e-15)


def test_per_class_metrics_match_pycocotools_on_single_class():
    case = make_random_coco(5)
    result = detbench.evaluate(*case)
    for category in case[0]["categories"]:
        expected = replace_undefined_with_nan(run_pycocotools(*case, catIds=[category["id"]]).stats)
        assert list(result.per_class[category["name"]].values()) == approx(expected.tolist())


def test_curve_ap_equals_mean_of_sampled_precision():
    for seed in range(50):
        result = detbench.evaluate(*make_random_coco(seed), iou=np.linspace(0.05, 0.95, 19))
        for class_index, name in enumerate(result.classes):
            for size_index, size in enumerate(result.protocol.size_ranges):
                for threshold_index in (0, 9, 18):
                    curve = result.curve(name, result.protocol.iou[threshold_index], size.name)
                    assert curve.ap("101-point") == approx(
                        result.precision[threshold_index, :, class_index, size_index, -1].mean()
                    )


def test_evaluate_handles_twenty_thousand_objects_in_one_image():
    boxes = [[20 * (n % 200), 20 * (n // 200), 10, 10] for n in range(20_000)]
    detections = [(1 - n / 1e5, box) for n, box in enumerate(boxes[::2])]
    result = detbench.evaluate(*make_single_image(boxes, detections, "xywh"), max_dets=20_000)
    assert result.metrics["AR20000"] == 0.5
    assert result.metrics["AP"] == approx(51 / 101)
