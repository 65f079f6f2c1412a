"""Subclasses, copies and the variants of `CocoEvaluator` in training code."""

import copy
import math
from typing import override

import pycocotools.coco
import pycocotools.cocoeval
import pytest

from detbench import compat
from misread import apply_fault, make_dataset
from oracles import compute_coco_metrics
from support import approx, get_error_message, write_file

pytestmark = pytest.mark.usefixtures("working_directory")
DATASET, RESULTS = make_dataset(0, 10)


def compute_stats(evaluation):
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return list(evaluation.stats)


def assert_stats_match_pycocotools(build_evaluation):
    expected = compute_stats(build_evaluation(pycocotools.coco.COCO, pycocotools.cocoeval.COCOeval))
    assert expected[0] > 0
    assert compute_stats(build_evaluation(compat.COCO, compat.COCOeval)) == expected
    return expected


def run_epoch(evaluator, results):
    """Pass `results` with xyxy boxes to `evaluator`, and return its `stats`."""
    for image in sorted(evaluator.coco_gt.imgs):
        rows = [row for row in apply_fault(results, "xyxy") if row["image_id"] == image]
        keys = {"boxes": "bbox", "scores": "score", "labels": "category_id"}
        evaluator.update({image: {name: [row[key] for row in rows] for name, key in keys.items()}})
    evaluator.synchronize_between_processes()
    evaluator.accumulate()
    evaluator.summarize()
    return list(evaluator.coco_eval["bbox"].stats)


def load_with_get_ann_ids_override(coco_class, path):
    class FilteredCOCO(coco_class):
        @override
        def getAnnIds(self, *arguments, **options):
            return [key for key in super().getAnnIds(*arguments, **options) if key % 3]

    return FilteredCOCO(path)


def load_with_load_anns_override(coco_class, path):
    class CrowdCOCO(coco_class):
        @override
        def loadAnns(self, ids=()):
            return [row | {"iscrowd": row["id"] % 2} for row in super().loadAnns(ids)]

    return CrowdCOCO(path)


def load_and_edit_shallow_copy(coco_class, path):
    coco = coco_class(path)
    copy.copy(coco).anns[2]["bbox"] = [0, 0, 5, 5]
    return coco


@pytest.mark.parametrize(
    "load_ground_truth",
    [load_with_get_ann_ids_override, load_with_load_anns_override, load_and_edit_shallow_copy],
)
def test_customised_ground_truth_is_scored(load_ground_truth):
    path, results_path = str(write_file("gt.json", DATASET)), str(write_file("dt.json", RESULTS))

    def build_evaluation(coco_class, evaluation_class):
        coco = load_ground_truth(coco_class, path)
        return evaluation_class(coco, coco.loadRes(results_path), "bbox")

    expected = assert_stats_match_pycocotools(build_evaluation)
    assert expected[0] != compute_coco_metrics(DATASET, RESULTS)[0]
    evaluator = compat.CocoEvaluator(load_ground_truth(compat.COCO, path), ["bbox"])
    assert run_epoch(evaluator, RESULTS) == expected


def test_detections_loaded_as_dataset_are_scored():
    annotations = [row | result for row, result in zip(DATASET["annotations"], RESULTS)]
    paths = (
        write_file("gt.json", DATASET),
        write_file("dt.json", DATASET | {"annotations": annotations}),
    )
    assert_stats_match_pycocotools(
        lambda coco_class, evaluation_class: evaluation_class(
            *(coco_class(str(path)) for path in paths), "bbox"
        )
    )


def test_shapes_of_unscored_class_are_not_read():
    keypoints = [value for index in range(17) for value in (10 + index, 10 + index, 2)]
    fields = {"image_id": 1, "category_id": 5, "keypoints": keypoints}
    person = DATASET["annotations"][0] | fields | {"id": 99, "num_keypoints": 17}
    write_file("gt.json", DATASET | {"annotations": [*DATASET["annotations"], person]})

    def build_evaluation(coco_class, evaluation_class):
        coco = coco_class("gt.json")
        evaluation = evaluation_class(coco, coco.loadRes([fields | {"score": 0.9}]), "keypoints")
        evaluation.params.catIds = [5]
        return evaluation

    assert_stats_match_pycocotools(build_evaluation)


def test_coco_evaluator_scores_misread_input_as_given_in_each_epoch():
    evaluator = compat.CocoEvaluator(compat.COCO(write_file("gt.json", DATASET)), ["bbox"])
    for fault in ("cxcywh", "shifted", "unknown_class", "repeated", None):
        results = apply_fault(RESULTS, fault)
        assert run_epoch(evaluator, results)[0] == compute_coco_metrics(DATASET, results)[0]
        evaluator.cleanup()


def test_coco_evaluator_does_not_pair_label_with_class_name():
    categories = [{"id": label, "name": str(label + 10)} for label in range(1, 6)]
    coco = compat.COCO(write_file("gt.json", DATASET | {"categories": categories}))
    results = [row | {"category_id": row["category_id"] + 10} for row in RESULTS]
    assert run_epoch(compat.CocoEvaluator(coco, ["bbox"]), results)[0] == 0


def test_coco_evaluator_takes_max_dets_as_third_argument():
    """The only true positive has rank 200, so AP is 1 / 200."""
    record = DATASET["annotations"][0]
    coco = compat.COCO(write_file("gt.json", DATASET | {"annotations": [record]}))
    results = [record | {"bbox": [index, 0, 1, 1], "score": 0.9} for index in range(199)]
    stats = run_epoch(
        compat.CocoEvaluator(coco, ["bbox"], 500), [*results, record | {"score": 0.1}]
    )
    assert stats[0] == approx(1 / 200)


def test_batch_rejected_for_one_iou_type_is_added_for_none():
    dataset = DATASET | {"annotations": []}
    evaluator = compat.CocoEvaluator(
        compat.COCO(write_file("gt.json", dataset)), ["bbox", "keypoints"]
    )
    output = {"boxes": [[0, 0, 9, 9]], "scores": [0.9], "labels": [1]}
    get_error_message({1: output | {"keypoints": [[[math.nan] * 3] * 17]}}, call=evaluator.update)
    evaluator.synchronize_between_processes()
    assert not evaluator.results["bbox"].records.images
