"""A public function accepts an argument of another type or raises InputError."""

import contextlib
import functools
import inspect
import math
import types

import numpy as np
import pytest

import detbench
from detbench.core.options import Options, TableOptions
from support import build_containers, make_random_coco

VALUES = (
    None,
    True,
    -1,
    2,
    0.5,
    math.nan,
    10**400,
    "",
    "text",
    b"bytes",
    [],
    [0.5, 0.75],
    ["a", None],
    [[1, 2], [3]],
    {},
    {"a": 0.3},
    {1, 2},
    np.array([1, 2]),
    np.zeros((2, 2)),
    object(),
)
GOAL = ("score", "min_precision", "min_recall", "max_fppi", "costs", "beta", "confidence")
INTERNAL_PARAMETERS = {"diagnostics", "metadata", "copy"}
COLUMNS = {"image_ids": [1], "labels": [1], "boxes": [[0, 0, 9, 9]], "box_format": "xywh"}
METADATA = ("file_names", "image_sizes", "verified_classes", "incomplete_classes", "frequencies")


@functools.cache
def build_objects():
    ground_truth, detections = build_containers(*make_random_coco(3))
    result = detbench.evaluate(ground_truth, detections, as_given=True)
    errors = result.errors()
    return types.SimpleNamespace(
        detbench=detbench,
        plot=detbench.plot,
        ground_truth=ground_truth,
        detections=detections,
        result=result,
        errors=errors,
        confusion=errors.confusion(),
        thresholds=result.thresholds(),
        curve=result.curve(),
        binary=detbench.binary_curve([0, 1], [0.2, 0.8]),
        protocol=result.protocol,
        comparison=detbench.compare(None, {"a": result, "b": result}, resamples=20),
    )


def list_calls():
    """Return function name -> (valid required arguments, the names of its other keywords)."""
    objects = build_objects()
    inputs = {"ground_truth": objects.ground_truth, "detections": objects.detections}
    pair = {"detector": "a", "baseline": "b"}
    return {
        "detbench.evaluate": (inputs, Options.__annotations__),
        "detbench.check": ({"ground_truth": make_random_coco(3)[0]}, Options.__annotations__),
        "detbench.compare": ({"ground_truth": None, "detectors": {"a": objects.result}}, ()),
        "detbench.load_result": ({"path": "missing"}, ()),
        "detbench.average_precision": ({"recall": [1], "precision": [1], "kind": "raw"}, ()),
        "detbench.operating_point": ({"curve": objects.curve}, GOAL),
        "detbench.binary_curve": ({"labels": [0, 1], "scores": [0.2, 0.8]}, ()),
        "detbench.GroundTruth": (COLUMNS, METADATA),
        "detbench.Detections": (COLUMNS | {"scores": [1]}, ()),
        "detections.take": ({"rows": [0]}, ()),
        "detections.convert_boxes": ({"box_format": "xyxy"}, ()),
        "protocol.derive": ({"name": "custom"}, vars(objects.protocol)),
        "protocol.get_metric": ({}, ()),
        "protocol.find_iou_index": ({"iou": 0.5}, ()),
        "result.curve": ({}, ()),
        "result.save_curves": ({"path": "curves.csv"}, ()),
        "result.thresholds": ({}, GOAL),
        "result.presence": ({}, ()),
        "result.errors": ({}, ()),
        "result.on_images": ({"image_mask": []}, ()),
        "result.save": ({"path": "result"}, ()),
        "result.flat": ({}, ()),
        "thresholds.save": ({"path": "thresholds.json"}, ()),
        "curve.take": ({"points": [0]}, ()),
        "curve.at": ({"thresholds": 0.5}, ()),
        "curve.f_score": ({}, ()),
        "curve.ap": ({}, ()),
        "curve.recall_at_fppi": ({"fppi": 1}, ()),
        "binary.precision_at": ({"prevalence": 0.5}, ()),
        "errors.images": ({}, ()),
        "errors.confusion": ({}, ()),
        "errors.calibration": ({}, ()),
        "errors.by_size": ({}, ()),
        "errors.label_errors": ({}, ()),
        "confusion.pairs": ({}, ()),
        "confusion.select_submatrix": ({"class_indices": [0]}, ()),
        "comparison.table": ({}, TableOptions.__annotations__),
        "comparison.to_json": ({}, ()),
        "comparison.value": ({"detector": "a"}, ()),
        "comparison.difference": (pair, ()),
        "comparison.sign_flip": (pair, ()),
        "plot.precision_recall": ({"sources": objects.result}, ("score",)),
        "plot.precision_recall_grid": ({"results": objects.result}, ()),
        "plot.class_ap": ({"results": objects.result}, ()),
        "plot.against_threshold": ({"sources": objects.curve}, ()),
        "plot.miss_rate_fppi": ({"sources": objects.curve}, ()),
        "plot.intervals": ({"comparison": objects.comparison}, ()),
        "plot.reliability": ({"errors": objects.errors}, ()),
    }


@pytest.mark.parametrize(
    "group",
    [
        "detbench",
        "detections",
        "protocol",
        "result",
        "thresholds",
        "curve",
        "binary",
        "errors",
        "confusion",
        "comparison",
        "plot",
    ],
)
def test_argument_of_any_type_is_accepted_or_rejected(group, working_directory):
    failures = []
    for call_name, (arguments, keywords) in list_calls().items():
        owner, _, attribute = call_name.partition(".")
        if owner != group:
            continue
        function = getattr(getattr(build_objects(), owner), attribute)
        names = [
            name
            for name, parameter in inspect.signature(function).parameters.items()
            if parameter.kind != parameter.VAR_KEYWORD and name not in {*INTERNAL_PARAMETERS, "ax"}
        ]
        values = (2, "text", [0.5, 0.75], {}) if group == "plot" else VALUES  # figures are slow
        for name in (*names, *keywords):
            for value in values:
                if value is None and name in ("boxes", "box_format"):  # a documented TypeError
                    continue
                try:
                    with contextlib.suppress(detbench.InputError):
                        function(**{**arguments, name: value})
                except Exception as error:
                    failures.append(f"{call_name}({name}={value!r:.30}): {error!r:.90}")
    assert not failures, "\n".join(failures)


@pytest.mark.parametrize("function_name", ["class_ap", "precision_recall_grid"])
def test_per_class_figure_rejects_curve_and_empty_dict(function_name):
    function, curve = getattr(detbench.plot, function_name), build_objects().curve
    for source in (curve, {"a": curve}, {}):
        with pytest.raises(detbench.InputError, match="takes a result, or a dict"):
            function(source)


@pytest.mark.parametrize("name", ["as_given", "class_agnostic", "drop_repeats"])
def test_switch_rejects_text(name):
    objects = build_objects()
    with pytest.raises(detbench.InputError, match=name):
        detbench.evaluate(objects.ground_truth, objects.detections, **{name: "false"})
