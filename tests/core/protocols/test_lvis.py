import copy
import random

import numpy as np
import pytest

import detbench
from oracles import replace_undefined_with_nan
from support import approx, get_error_message, load_json, make_random_coco, write_file
from synthetic_shapes import add_lvis_fields, make_dataset_with_shapes


@pytest.fixture
def run_lvis(monkeypatch):
    lvis = pytest.importorskip("lvis")
    monkeypatch.setattr(np, "float", float, raising=False)  # which the package still uses

    def run_evaluator(path, results, iou_type="bbox", cap=300):
        ground_truth = lvis.LVIS(str(path))
        detections = lvis.LVISResults(ground_truth, copy.deepcopy(results), max_dets=cap)
        evaluator = lvis.LVISEval(ground_truth, detections, iou_type)
        evaluator.run()
        return replace_undefined_with_nan(list(evaluator.results.values())).tolist()

    return run_evaluator


def test_real_annotations_match_lvis_package(data_directory, run_lvis):
    path, rng = data_directory / "lvis-100" / "lvis_val_100.json", random.Random(0)
    dataset, results = load_json(path), []
    images = {image["id"]: image for image in dataset["images"]}
    for record in dataset["annotations"] * 6:
        other_class_ids = [*images[record["image_id"]]["neg_category_ids"], 1, 2]
        results.append(
            {
                "image_id": record["image_id"],
                "category_id": record["category_id"]
                if rng.random() < 0.7
                else rng.choice(other_class_ids),
                "bbox": [value * rng.gauss(1, 0.03) for value in record["bbox"]],
                "score": round(rng.random(), 2),
            }
        )
    for record in results[::50]:
        record["bbox"][2] = 0  # the package drops these
    result = detbench.evaluate(path, results)
    assert result.protocol.name == "lvis"
    assert list(result.metrics.values()) == approx(run_lvis(path, results))


@pytest.mark.parametrize("seed", range(24))
def test_random_cases_match_lvis_package(seed, run_lvis, tmp_path):
    iou_type, cap = ("bbox", "segm")[seed % 2], (300, 5, 12)[seed % 3]
    dataset, results = make_dataset_with_shapes(seed, "segm", boxes=seed % 4 != 1)
    path = write_file(tmp_path / "gt.json", add_lvis_fields(dataset, seed))
    result = detbench.evaluate(path, results, iou_type=iou_type, max_dets=cap)
    assert list(result.metrics.values()) == approx(run_lvis(path, results, iou_type, cap))


@pytest.mark.parametrize("seed", range(6))
def test_fixed_ap_keeps_highest_scores_of_each_class(seed, run_lvis, tmp_path):
    dataset, results = make_random_coco(seed, tie_free=True)
    path = write_file(tmp_path / "gt.json", add_lvis_fields(dataset, seed))
    ranked = sorted(results, key=lambda record: -record["score"])
    top_results = [
        record
        for category in dataset["categories"]
        for record in [row for row in ranked if row["category_id"] == category["id"]][:7]
    ]
    protocol = detbench.PROTOCOLS["lvis-fixed"].derive("top-7", max_per_class=7)
    result = detbench.evaluate(path, results, protocol)
    assert list(result.metrics.values()) == approx(run_lvis(path, top_results, cap=-1))


def test_lvis_rejects_ground_truth_without_verified_classes():
    assert "which classes were checked" in get_error_message(*make_random_coco(0), "lvis")
