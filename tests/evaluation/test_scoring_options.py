"""Options either take effect or raise InputError, and suspicious ground truth gives a notice."""

import math
import typing

import pytest

import detbench
from support import GROUND_TRUTH, STRONG, approx, get_error_message, make_single_image, write_file

BOX, DISJOINT_BOX = [10, 10, 50, 90], [200, 200, 240, 280]
INPUTS = make_single_image([BOX], [(0.9, BOX)])


def list_cited_options(call, *arguments, **options):
    with pytest.raises(detbench.InputError) as error_info:
        call(*arguments, **options)
    return error_info.value.options


def test_ap_kind_is_rejected_where_no_metric_uses_it():
    assert "`ap_kind`" in get_error_message(*INPUTS, "citypersons", ap_kind="raw")


def test_size_ranges_are_rejected_for_normalised_boxes():
    box = [0.1, 0.1, 0.5, 0.5]
    inputs = make_single_image([box], [(0.9, box)], normalised=True)
    assert "`image_sizes`" in get_error_message(*inputs, size_ranges={"tiny": (0, 256)})


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"size_ranges": {"raw": (0, 100)}}, "Rename 'raw'"), ({"iou": [0.5, 0.50000001]}, "`iou`")],
)
def test_two_metrics_with_one_name_are_rejected(options, cause):
    assert cause in get_error_message(*INPUTS, "voc12", **options)


@pytest.mark.parametrize("name", ["hierarchy", "image_labels"])
def test_open_images_option_is_cited_alone(name):
    assert list_cited_options(detbench.read_ground_truth, GROUND_TRUTH, **{name: STRONG}) == (name,)


@pytest.mark.parametrize("options", [{"class_offset": 1}, {"drop_repeats": True}])
def test_check_without_detections_rejects_their_options(options):
    assert list_cited_options(detbench.check, GROUND_TRUTH, **options) == (*options,)


@pytest.mark.parametrize("name", ["classes", "images"])
def test_check_without_detections_validates_subsets(name):
    assert "zeppelin" in get_error_message(GROUND_TRUTH, call=detbench.check, **{name: "zeppelin"})


@pytest.mark.parametrize("options", [{"group_by": {1: "video"}}, {"confidence": 0.9}])
def test_bootstrap_option_requires_resamples(options):
    cited_options = list_cited_options(detbench.compare, INPUTS[0], {"a": INPUTS[1]}, **options)
    assert cited_options == (*options, "resamples")


def test_figure_of_a_curve_rejects_iou():
    curve = detbench.evaluate(*INPUTS).curve()
    assert list_cited_options(detbench.plot.precision_recall, curve, iou=0.75) == ("iou",)


def test_presence_figure_rejects_iou():
    result, function = detbench.evaluate(*INPUTS), detbench.plot.precision_recall
    assert list_cited_options(function, result, presence=True, iou=0.75) == ("iou",)


def test_saved_thresholds_cite_only_the_conflicting_goal():
    result = detbench.evaluate(*INPUTS)
    assert list_cited_options(result.thresholds, apply={"a": 0}, score=0.5) == ("apply", "score")


def build_two_image_inputs(extra_score):
    """Class b has an object only in image 2. `extra_score` adds a false positive in image 1."""
    columns = {"image_ids": [1, 2, 2], "labels": [*"aab"], "boxes": [BOX, BOX, DISJOINT_BOX]}
    ground_truth, scores = detbench.GroundTruth(**columns, box_format="xyxy"), [0.6, 0.9, 0.95]
    if extra_score:
        for column, value in zip((*columns.values(), scores), (1, "b", DISJOINT_BOX, extra_score)):
            column.append(value)
    return ground_truth, detbench.Detections(**columns, scores=scores, box_format="xyxy")


@pytest.mark.parametrize(
    ("extra_score", "expected"), [(None, 0.6), (0.3, 0.6), (0.7, math.nextafter(0.7, 1))]
)
def test_class_absent_from_tuning_split_keeps_its_detections(tmp_path, extra_score, expected):
    inputs = build_two_image_inputs(extra_score)
    tuned = detbench.evaluate(*inputs, images=[1]).thresholds(average="per-class")
    assert tuned.fallback_thresholds == {"b": expected}
    tuned.save(tmp_path / "thresholds.json")
    result = detbench.evaluate(*inputs, images=[2])
    for source in (tmp_path / "thresholds.json", tuned, {"A": 0.6, "b": expected}):
        assert result.thresholds(apply=source).micro.recall == 1


@pytest.mark.parametrize(
    ("boxes", "columns", "expected"),
    [
        ([BOX, DISJOINT_BOX, BOX, BOX], {}, ["2 exact duplicates"]),
        ([BOX, DISJOINT_BOX], {}, []),
        ([BOX, BOX], {"crowd": [0, 1]}, []),
        ([BOX, BOX], {"shapes": detbench.Keypoints([[1, 1, 2], [2, 2, 2]])}, []),
    ],
)
def test_duplicate_ground_truth_boxes_give_notice(boxes, columns, expected):
    ground_truth, detections = make_single_image(boxes, [], **columns)
    for notices in (
        detbench.evaluate(ground_truth, detections).notices,
        detbench.check(ground_truth).notices,
    ):
        texts = [notice.partition(" of another")[0] for notice in notices if "duplicate" in notice]
        assert [text.removeprefix("The ground truth has ") for text in texts] == expected


def test_crowdhuman_requires_image_sizes(tmp_path):
    objects = [{"tag": "person", "fbox": [10, 50, 40, 200]}]
    paths = (
        write_file(tmp_path / "gt.odgt", {"ID": "a", "gtboxes": objects}),
        write_file(
            tmp_path / "dt.odgt", {"ID": "a", "dtboxes": [{"box": [10, 50, 40, 50], "score": 1}]}
        ),
    )
    assert list_cited_options(detbench.evaluate, *paths) == ("image_sizes", "as_given")
    assert detbench.evaluate(*paths, image_sizes="200x100").metrics["AR"] == 1
    unclipped = detbench.evaluate(*paths, as_given=True)
    assert unclipped.metrics["AR"] == 0
    assert "unclipped" in unclipped.signature


def test_derived_keypoint_protocol_keeps_max_dets():
    def build_columns(x_values):
        shapes = detbench.Keypoints([[x, 0, 2] * 17 for x in x_values])
        return {"image_ids": [1] * len(shapes), "labels": [1] * len(shapes), "shapes": shapes}

    ground_truth = detbench.GroundTruth(**build_columns([0]), areas=[100])
    detections = detbench.Detections(
        **build_columns(range(2400, -1, -100)), scores=range(25, 0, -1)
    )
    protocol = detbench.PROTOCOLS["coco"].derive("custom", iou_type="keypoints", max_dets=[50])
    assert detbench.evaluate(ground_truth, detections, protocol).metrics["AP"] == approx(1 / 25)


@pytest.mark.parametrize(
    "changes", [{"max_per_image": -1}, {"overlap_epsilon": -500.0}, {"score_floor": math.nan}]
)
def test_derive_rejects_invalid_value(changes):
    with pytest.raises(detbench.InputError, match=next(iter(changes))):
        detbench.PROTOCOLS["coco"].derive("custom", **changes)


def test_derive_accepts_size_ranges_as_mapping():
    protocol = detbench.PROTOCOLS["coco"].derive("custom", size_ranges={"tiny": (0, 10_000)})
    assert detbench.evaluate(*INPUTS, protocol).metrics["AP_tiny"] == approx(1)


def test_type_hints_of_evaluate_resolve():
    assert typing.get_type_hints(detbench.evaluate)["return"] is detbench.Result
