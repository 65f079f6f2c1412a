"""The options of `evaluate`, and the `Result` that it returns."""

import copy
import math

import pytest

import detbench
from support import GROUND_TRUTH, STRONG, WEAK, get_error_message, load_json, make_single_image


@pytest.fixture(scope="module")
def result():
    return detbench.evaluate(GROUND_TRUTH, STRONG)


def test_metric_names_depend_on_scoring_options(result):
    assert " ".join(result.metrics) == "AP AP50 AP75 APs APm APl AR1 AR10 AR100 ARs ARm ARl"
    custom = detbench.evaluate(
        GROUND_TRUTH, STRONG, iou=0.5, max_dets=[300, 5], size_ranges={"tiny": (0, 300)}
    )
    assert " ".join(custom.metrics) == "AP AP50 AP75 AP_tiny AR5 AR300 AR_tiny"
    assert math.isnan(custom.metrics["AP75"])


def test_counts_equal_input_record_counts(result):
    objects = sum(record["category_id"] == 1 for record in load_json(GROUND_TRUTH)["annotations"])
    detections = sum(record["category_id"] == 1 for record in load_json(STRONG))
    assert result.counts["circle"] == (objects, detections)


def test_every_option_changes_signature(result):
    settings = [
        {},
        {"protocol": "voc07"},
        {"iou": [0.5, 0.75]},
        {"iou": [0.5, 0.7500001]},
        {"max_dets": [1, 10, 300]},
        {"size_ranges": {"small": (0, 100)}},
        {"ap_kind": "raw"},
        {"classes": ["circle"]},
        {"classes": ["square"]},
        {"images": [1, 2]},
        {"class_agnostic": True},
        {"class_map": {1: 2, 2: 1}},
        {"dt_layout": "cxcywh"},
    ]
    signatures = {
        detbench.evaluate(GROUND_TRUTH, STRONG, **options).signature for options in settings
    }
    assert len(signatures) == len(settings)
    assert detbench.evaluate(GROUND_TRUTH, WEAK).signature == result.signature
    assert result.signature.endswith(f"detbench:{detbench.__version__}")


def test_signature_hashes_content_but_not_annotation_ids(result):
    dataset = load_json(GROUND_TRUTH)
    for record in dataset["annotations"]:
        record["id"] = 0
    assert detbench.evaluate(dataset, STRONG).to_json() == result.to_json()
    dataset["annotations"][5]["bbox"][0] += 0.5
    assert detbench.evaluate(dataset, STRONG).signature != result.signature


def test_evaluate_neither_mutates_inputs_nor_prints(capfd):
    inputs = load_json(GROUND_TRUTH), load_json(STRONG)
    original_inputs = copy.deepcopy(inputs)
    detbench.evaluate(*inputs).to_json()
    assert inputs == original_inputs
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("protocol", ["coco", "voc07", "voc12"])
def test_ap_is_zero_without_detections_and_nan_without_objects(protocol):
    assert detbench.evaluate(GROUND_TRUTH, [], protocol).metrics["AP"] == 0
    result_without_objects = detbench.evaluate(
        *make_single_image([], [(1, [0, 0, 5, 5])], images=[1]), protocol
    )
    assert all(map(math.isnan, result_without_objects.metrics.values()))
    assert "undefined" in repr(result_without_objects)


def test_repr_fits_80_columns_and_escapes_class_names():
    dataset = load_json(GROUND_TRUTH)
    dataset["categories"][0]["name"] = "<script>[red]\x1b[2J"
    result = detbench.evaluate(
        dataset, [record for record in load_json(STRONG) if record["category_id"] != 1]
    )
    assert max(map(len, repr(result).splitlines())) <= 80
    assert f"{100 * result.metrics['AP']:.1f}" in repr(result)
    assert "\x1b" not in repr(result)
    assert "<script>" not in result._repr_html_()
    assert "&lt;script&gt;[red]" in result._repr_html_()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"protocol": "voc"}, "voc07"),
        ({"iou": 50}, "0.5"),
        ({"iou": 0}, "above 0"),
        ({"iou": []}, "list of numbers"),
        ({"iou": math.nan}, "above 0"),
        ({"max_dets": [0]}, "from 1"),
        ({"size_ranges": {"a": (5, 1)}}, "low <= high"),
        ({"classes": ["dog"]}, "circle"),
        ({"images": [999]}, "999"),
        ({"images": []}, "empty"),
    ],
)
def test_evaluate_raises_input_error_for_invalid_option(options, expected):
    assert expected in get_error_message(GROUND_TRUTH, STRONG, **options)


def test_evaluate_raises_type_error_for_unknown_option():
    with pytest.raises(TypeError, match="max_dets"):
        detbench.evaluate(GROUND_TRUTH, STRONG, maxdets=5)


def test_curve_matches_unscored_iou_on_demand(result):
    expected = detbench.evaluate(GROUND_TRUTH, STRONG, iou=0.83).curve("circle")
    assert result.curve("circle", iou=0.83).tp.tolist() == expected.tp.tolist()
    assert len(expected) == result.counts["circle"].detections
    assert "circle" in get_error_message("dog", call=result.curve)


@pytest.mark.parametrize(
    ("options", "expected"), [({"protocol": "voc07"}, "`protocol`"), ({"iou": 0.5}, "`iou`")]
)
def test_compare_names_option_that_cannot_apply_to_scored_results(result, options, expected):
    assert expected in get_error_message(None, {"a": result}, call=detbench.compare, **options)
