"""Run the call patterns of real training code on pycocotools and on `detbench.compat`."""

import copy
import os
import pickle
import re
import types
from typing import override

import numpy as np
import pycocotools.coco
import pycocotools.cocoeval
import pytest
from pycocotools import mask

import detbench
from detbench import compat
from oracles import compute_coco_metrics, replace_undefined_with_nan
from support import (
    GROUND_TRUTH,
    MEDIUM,
    build_batches,
    get_error_message,
    load_json,
    make_random_coco,
    write_file,
)

OFFICIAL = types.SimpleNamespace(COCO=pycocotools.coco.COCO, COCOeval=pycocotools.cocoeval.COCOeval)
pytestmark = pytest.mark.usefixtures("working_directory")


def run_all_steps(evaluation):
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation


def get_arrays(evaluation):
    return {
        "stats": evaluation.stats,
        **{k: evaluation.eval[k] for k in ("precision", "recall", "scores", "counts")},
    }


def create_evaluation(api, dataset_path, results_path):
    coco = api.COCO(dataset_path)
    return api.COCOeval(coco, coco.loadRes(results_path), "bbox")


def evaluate_with_defaults(api, dataset_path, results_path):
    return get_arrays(run_all_steps(create_evaluation(api, dataset_path, results_path)))


def gather_batches_like_torchvision(api, dataset_path, results_path):
    coco = copy.deepcopy(api.COCO(dataset_path))
    evaluation = api.COCOeval(coco, iouType="bbox")
    images, batch_matches = sorted(coco.getImgIds()), []
    for batch in (images[:1], images[1:])[: len(images)]:
        results = [record for record in load_json(results_path) if record["image_id"] in batch]
        evaluation.cocoDt, evaluation.params.imgIds = (
            api.COCO.loadRes(coco, results) if results else api.COCO(),
            batch,
        )
        evaluation.evaluate()
        batch_matches.append(np.asarray(evaluation.evalImgs).reshape(-1, 4, len(batch)))
    evaluation.evalImgs = list(
        np.concatenate(pickle.loads(pickle.dumps(batch_matches)), 2).flatten()
    )
    evaluation.params.imgIds = images
    evaluation._paramsEval = copy.deepcopy(evaluation.params)
    evaluation.accumulate()
    evaluation.summarize()
    return get_arrays(evaluation)


def call_steps_like_detr(api, dataset_path, results_path):
    evaluation = create_evaluation(api, dataset_path, results_path)
    params = evaluation.params
    params.maxDets = [1, 10, 100]
    evaluation._prepare()
    evaluation.ious = {
        (i, k): evaluation.computeIoU(i, k) for i in params.imgIds for k in params.catIds
    }
    evaluation.evalImgs = [
        evaluation.evaluateImg(i, k, a, 100)
        for k in params.catIds
        for a in params.areaRng
        for i in params.imgIds
    ]
    evaluation._paramsEval = copy.deepcopy(params)
    evaluation.accumulate()
    evaluation.summarize()
    return get_arrays(evaluation), pickle.loads(pickle.dumps(evaluation.eval))["params"].recThrs


def read_eval_imgs_like_rf_detr(api, dataset_path, results_path):
    evaluation = create_evaluation(api, dataset_path, results_path)
    evaluation.params.maxDets = [1, 10, 500]
    evaluation.evaluate()
    evaluation.accumulate()
    return (
        evaluation.evalImgs,
        evaluation.ious,
        evaluation.eval["precision"],
        evaluation.cocoGt.loadCats(evaluation.params.catIds),
    )


def load_array_like_rf_detr(api, dataset_path, results_path):
    rows = [
        [r["image_id"], *r["bbox"], r["score"], r["category_id"]] for r in load_json(results_path)
    ]
    coco = api.COCO(dataset_path)
    return get_arrays(run_all_steps(api.COCOeval(coco, coco.loadRes(np.array(rows)), "bbox")))


def override_compute_iou_like_detectron2(api, dataset_path, results_path):
    class SquaredIouEval(api.COCOeval):
        @override
        def computeIoU(self, image, label):
            return np.square(super().computeIoU(image, label))

    coco = api.COCO(dataset_path)
    return get_arrays(
        run_all_steps(SquaredIouEval(coco, coco.loadRes(load_json(results_path)), "bbox"))
    )


def override_summarize_like_detectron2(api, dataset_path, results_path):
    class MaxPrecisionEval(api.COCOeval):
        def summarize(self):
            self.stats = self.eval["precision"][..., 0, 2].max()

    coco = api.COCO(dataset_path)
    return get_arrays(run_all_steps(MaxPrecisionEval(coco, coco.loadRes(results_path), "bbox")))


def score_masks_like_detectron2(api, dataset_path, results_path):
    def add_mask(record):
        rle = mask.frPyObjects([record["bbox"]] * np.ones((1, 4)), 320, 320)[0]
        return {**record, "segmentation": {**rle, "counts": rle["counts"].decode()}}

    dataset = load_json(dataset_path)
    dataset["annotations"] = list(map(add_mask, dataset["annotations"]))
    results = [
        {k: v for k, v in add_mask(r).items() if k != "bbox"} for r in load_json(results_path)
    ]
    coco = api.COCO(str(write_file("masks.json", dataset)))
    return get_arrays(
        run_all_steps(
            api.COCOeval(coco, coco.loadRes(str(write_file("mask_results.json", results))), "segm")
        )
    )


def score_proposals_with_subclass_like_mmdet(api, dataset_path, results_path):
    class AliasedCOCO(api.COCO):
        def __init__(self, annotation_file=None):
            super().__init__(annotation_file=annotation_file)
            self.img_ann_map = self.imgToAnns

    coco = AliasedCOCO(dataset_path)
    evaluation = api.COCOeval(coco, coco.loadRes(load_json(results_path)), "bbox")
    evaluation.params.catIds, evaluation.params.imgIds = (
        coco.getCatIds([], [], [])[::-1],
        coco.getImgIds([], [])[:4],
    )
    evaluation.params.maxDets, evaluation.params.useCats = [100, 300, 1000], 0
    return get_arrays(run_all_steps(evaluation)), evaluation.params.catIds


def override_evaluate_img_like_mmdet(api, dataset_path, results_path):
    evaluation = create_evaluation(api, dataset_path, results_path)
    evaluate_image = evaluation.evaluateImg
    evaluation.evaluateImg = lambda image, label, size, cap: evaluate_image(image, label, size, 2)
    return get_arrays(run_all_steps(evaluation))


def edit_dataset_and_delete_file_like_yolox(api, dataset_path, results_path):
    coco = api.COCO(dataset_path)
    del coco.dataset["info"]
    coco.dataset["annotations"][0]["bbox"][0] += 7
    results = coco.loadRes(str(write_file("temporary.json", load_json(results_path))))
    os.remove("temporary.json")
    evaluation = run_all_steps(api.COCOeval(coco, results, "bbox"))
    return get_arrays(evaluation), results.anns, coco.cats, isinstance(coco, OFFICIAL.COCO)


def assign_datasets_and_areas_like_torchmetrics(api, dataset_path, results_path):
    coco, results = api.COCO(), api.COCO()
    coco.dataset = load_json(dataset_path)
    records = [
        {**record, "id": n, "area": 0} for n, record in enumerate(load_json(results_path), 1)
    ]
    results.dataset = {**coco.dataset, "annotations": records}
    coco.createIndex()
    results.createIndex()
    for record in records:
        record["area"] = record["bbox"][2] ** 2
    evaluation, class_outputs = api.COCOeval(coco, results, "bbox"), []
    evaluation.params.iouThrs = np.float32(evaluation.params.iouThrs).astype(float)[::-1]
    evaluation.params.recThrs = np.linspace(0, 1, 21, dtype=np.float32).astype(float)
    for label in coco.getCatIds():
        evaluation.params.catIds = [label]
        class_outputs.append(
            (run_all_steps(evaluation).stats, get_arrays(evaluation), evaluation.ious)
        )
    return class_outputs


def restrict_params_after_evaluate(api, dataset_path, results_path):
    evaluation = pickle.loads(pickle.dumps(create_evaluation(api, dataset_path, results_path)))
    evaluation.evaluate()
    evaluation.params.imgIds = evaluation.params.imgIds[:2]
    evaluation.accumulate()
    evaluation.eval["recall"][0] = 0
    evaluation.summarize()
    return get_arrays(evaluation)


PATTERNS = [
    evaluate_with_defaults,
    gather_batches_like_torchvision,
    call_steps_like_detr,
    read_eval_imgs_like_rf_detr,
    load_array_like_rf_detr,
    override_compute_iou_like_detectron2,
    override_summarize_like_detectron2,
    score_masks_like_detectron2,
    score_proposals_with_subclass_like_mmdet,
    override_evaluate_img_like_mmdet,
    edit_dataset_and_delete_file_like_yolox,
    assign_datasets_and_areas_like_torchmetrics,
    restrict_params_after_evaluate,
]


def read_output_without_timings(capsys):
    """Return the captured output without durations and pycocotools' array conversion progress."""
    return re.sub(r"t=[\d.]+s|Converting.*\n.*\n0/.*\n", "", capsys.readouterr().out)


@pytest.mark.parametrize("pattern", PATTERNS)
def test_values_and_printed_text_equal_pycocotools(pattern, capsys):
    for seed in range(60 if pattern is evaluate_with_defaults else 6):
        dataset, results = make_random_coco(seed)
        paths = (
            str(write_file("gt.json", {"info": {}, **dataset})),
            str(write_file("dt.json", results)),
        )
        expected = pattern(OFFICIAL, *paths), read_output_without_timings(capsys)
        actual = pattern(compat, *paths), read_output_without_timings(capsys)
        np.testing.assert_equal(actual, expected)


def test_default_evaluation_builds_no_dicts(monkeypatch):
    monkeypatch.delattr(OFFICIAL.COCO, "loadRes")
    evaluation = run_all_steps(create_evaluation(compat, GROUND_TRUTH, MEDIUM))
    assert not {"dataset", "evalImgs", "eval"} & {
        *vars(evaluation),
        *vars(evaluation.cocoGt),
        *vars(evaluation.cocoDt),
    }
    monkeypatch.undo()
    assert evaluation.stats.tolist() == compute_coco_metrics(
        load_json(GROUND_TRUTH), load_json(MEDIUM)
    )


@pytest.mark.parametrize("pattern", [evaluate_with_defaults, call_steps_like_detr])
def test_annotation_with_id_0_is_matched(pattern):
    dataset = load_json(GROUND_TRUTH)
    dataset["annotations"][3]["id"] = 0
    output = pattern(compat, str(write_file("gt.json", dataset)), str(MEDIUM))
    stats = (output if pattern is evaluate_with_defaults else output[0])["stats"].tolist()
    assert (
        stats
        == compute_coco_metrics(load_json(GROUND_TRUTH), load_json(MEDIUM))
        != compute_coco_metrics(dataset, load_json(MEDIUM))
    )


def test_stats_are_defined_for_custom_max_dets_and_empty_results():
    evaluation = create_evaluation(compat, GROUND_TRUTH, MEDIUM)
    evaluation.params.maxDets = [1, 10, 300]
    assert run_all_steps(evaluation).stats.tolist() == compute_coco_metrics(
        load_json(GROUND_TRUTH), load_json(MEDIUM)
    )
    for empty_results in ([], write_file("none.json", []), np.empty((0, 7))):
        assert not run_all_steps(create_evaluation(compat, GROUND_TRUTH, empty_results)).stats.any()


def test_evaluate_raises_input_error_for_nan_boxes():
    results = [{**record, "bbox": [np.nan] * 4} for record in load_json(MEDIUM)]
    assert "NaN" in get_error_message(
        create_evaluation(compat, GROUND_TRUTH, results), call=run_all_steps
    )


def test_context_exit_and_uninstall_restore_official_classes():
    with compat.install():
        assert (pycocotools.coco.COCO, pycocotools.cocoeval.COCOeval) == (
            compat.COCO,
            compat.COCOeval,
        )
    assert pycocotools.coco.COCO is OFFICIAL.COCO
    compat.install()
    compat.uninstall()
    assert (pycocotools.coco.COCO, pycocotools.cocoeval.COCOeval) == (
        OFFICIAL.COCO,
        OFFICIAL.COCOeval,
    )


@pytest.mark.parametrize("api", [OFFICIAL, compat])
def test_coco_evaluator_stats_equal_pycocotools(api, capsys):
    results = [
        {**record, "bbox": np.round(record["bbox"]).tolist()} for record in load_json(MEDIUM)
    ]
    evaluator = compat.CocoEvaluator(api.COCO(GROUND_TRUTH), ("bbox",))
    predictions, _ = build_batches(load_json(GROUND_TRUTH), results, np.array)
    for image_id, prediction in enumerate(predictions, 1):
        prediction["boxes"][:, 2:] += prediction["boxes"][:, :2]
        evaluator.update({image_id: prediction})
    evaluator.synchronize_between_processes()
    evaluator.accumulate()
    evaluator.summarize()
    stats = replace_undefined_with_nan(evaluator.coco_eval["bbox"].stats).tolist()
    assert stats == compute_coco_metrics(load_json(GROUND_TRUTH), results)
    assert "IoU metric: bbox\n Average Precision" in capsys.readouterr().out
    assert isinstance(evaluator.results["bbox"], detbench.Result)
