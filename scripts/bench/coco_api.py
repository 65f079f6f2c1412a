"""The job of every evaluator that has pycocotools' interface.

usage: coco_api.py EVALUATOR GROUND_TRUTH DETECTIONS...

The same code runs in the benchmark's process, in the Python 3.14 worker and as a script. It must
therefore run on Python 3.14, and it imports only the evaluator, because a script's time includes
its imports.
"""

import sys
from importlib import import_module

# Evaluator name -> the modules that define COCO and COCOeval.
_MODULE_NAMES = {
    "detbench.compat": ("detbench.compat", "detbench.compat"),
    "pycocotools": ("pycocotools.coco", "pycocotools.cocoeval"),
    "ultrafast-pycocotools": ("ultrafast_pycocotools", "ultrafast_pycocotools"),
    "hotcoco": ("hotcoco", "hotcoco"),
}


def load_ground_truth(name: str, path: str):
    return import_module(_MODULE_NAMES[name][0]).COCO(path)


def run_evaluator(name: str, ground_truth, detections, iou_type: str = "bbox", **options: object):
    """Return evaluator `name`'s COCOeval after `summarize`.

    `detections` must be a path or an (N, 7) array: ultrafast-pycocotools is slow on anything else.
    """
    evaluator = import_module(_MODULE_NAMES[name][1]).COCOeval(
        ground_truth, ground_truth.loadRes(detections), iou_type, **options
    )
    evaluator.evaluate()
    evaluator.accumulate()
    evaluator.summarize()
    return evaluator


def prepare_file_job(name: str, ground_truth_path: str, detections_path: str, **options: object):
    """Return a job that reads both files and returns the metrics."""

    def score_files():
        ground_truth = load_ground_truth(name, ground_truth_path)
        return run_evaluator(name, ground_truth, detections_path, **options).stats

    return score_files


def prepare_array_job(name: str, ground_truth_path: str, detection_matrix):
    """Load the ground truth, and return a job that scores the (N, 7) `detection_matrix`."""
    ground_truth = load_ground_truth(name, ground_truth_path)
    return lambda: run_evaluator(name, ground_truth, detection_matrix).stats


def main(name: str, ground_truth_path: str, *detections_paths: str) -> None:
    """Load the ground truth once, and print each file's metrics as a last line of JSON."""
    ground_truth = load_ground_truth(name, ground_truth_path)
    evaluators = (run_evaluator(name, ground_truth, path) for path in detections_paths)
    print([list(map(float, evaluator.stats)) for evaluator in evaluators])


if __name__ == "__main__":
    main(*sys.argv[1:])
