"""Quadrilateral overlaps equal those of Shapely, and DOTA scores those of its devkit."""

import math

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from shapely import Polygon

import detbench
from detbench.geometry.base import OverlapTargets, Pairs
from oracles import compute_all_point_ap, compute_eleven_point_ap
from support import approx, get_error_message, load_json, write_file

SQUARE = [0, 0, 4, 0, 4, 4, 0, 4]
GRID_CORNERS = st.lists(st.integers(0, 6), min_size=8, max_size=8)


def compute_overlap(a, b):
    rows = np.zeros(1, np.int32)
    targets = OverlapTargets(detbench.Quads([b]), None, None, np.zeros(1, bool), (), 0)
    return detbench.Quads([a]).compute_overlaps(Pairs(rows, rows, targets, 0))[0]


def compute_shapely_iou(a, b):
    a, b = (Polygon(np.reshape(corners, (4, 2))) for corners in (a, b))
    assume(a.is_valid and b.is_valid)
    return a.intersection(b).area / a.union(b).area


@given(GRID_CORNERS, GRID_CORNERS, st.sampled_from([0, 20_000.1]))
def test_quadrilaterals_on_a_grid_agree_with_shapely(a, b, offset):
    assert compute_overlap(np.add(a, offset), np.add(b, offset)) == approx(
        compute_shapely_iou(a, b), 1e-10
    )


@pytest.mark.parametrize("seed", range(5))
def test_rotated_boxes_agree_with_shapely(seed):
    boxes = np.random.default_rng(seed).uniform([0, 0, 1, 1, -4], [30, 30, 40, 40, 4], (200, 5))
    points = detbench.Quads.from_rotated(boxes, angle="radians", clockwise=True).points
    for a, b in zip(points[::2], points[1::2]):
        a_polygon, b_polygon = Polygon(a), Polygon(b)
        intersection = a_polygon.intersection(b_polygon).area
        assert compute_overlap(a, b) == approx(intersection / a_polygon.union(b_polygon).area)


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (SQUARE, 1),
        ([0, 4, 4, 4, 4, 0, 0, 0], 1),
        ([4, 0, 8, 0, 8, 4, 4, 4], 0),
        ([4, 4, 8, 4, 8, 8, 4, 8], 0),
        ([1, 1] * 4, 0),
        ([0, 0, 1, 1, 2, 2, 3, 3], 0),
        ([0, 0, 4, 0, 4, 4, 4, 4], 0.5),
    ],
)
def test_overlap_of_touching_and_degenerate_shapes_is_exact(other, expected):
    assert compute_overlap(SQUARE, other) == compute_overlap(other, SQUARE) == expected


def test_from_rotated_applies_angle_unit_and_direction():
    clockwise = detbench.Quads.from_rotated([[0, 0, 20, 0, 30]], angle="degrees", clockwise=True)
    assert clockwise.points[0, 1].tolist() == approx([10 * math.sqrt(3) / 2, 5])  # y points down
    boxes = [[0, 0, 20, 0, -math.pi / 6]]
    counter_clockwise = detbench.Quads.from_rotated(boxes, angle="radians", clockwise=False)
    np.testing.assert_allclose(counter_clockwise.points, clockwise.points)


def test_from_rotated_rejects_unknown_angle_unit():
    with pytest.raises(detbench.InputError, match="Unknown `angle` 'turns'"):
        detbench.Quads.from_rotated([[0, 0, 20, 10, 1]], angle="turns", clockwise=True)


def test_dota_aps_agree_with_devkit_up_to_tie_order(data_directory):
    directory = data_directory / "dota-obb-4img"
    result = detbench.evaluate(directory / "row_DOTA_labels", directory / "result_classname")
    assert result.protocol.name == "dota"
    for name, expected in load_json(directory / "expected_computed.json").items():
        # The devkit's sort is unstable, so its AP lies between those of the extreme tie orders.
        curve = result.curve(name)
        steps = [np.diff(counts, prepend=0) for counts in (curve.tp, curve.fp)]
        orders = [np.lexsort((sign * (steps[0] - steps[1]), -curve.scores)) for sign in (1, -1)]
        cumulative_counts = [
            list(zip(*(step[order].cumsum() for step in steps))) for order in orders
        ]
        for compute_ap, metric_name, devkit_key in (
            (compute_eleven_point_ap, "AP", "ap_11point"),
            (compute_all_point_ap, "AP_allpoint", "ap_area"),
        ):
            low, high = (
                compute_ap(counts, result.counts[name].objects) for counts in cumulative_counts
            )
            assert high - low < 0.02
            assert low - 1e-12 <= expected[devkit_key] <= high + 1e-12
            assert low - 1e-12 <= result.per_class[name][metric_name] <= high + 1e-12


@pytest.mark.parametrize(
    "transform_text", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n")]
)
def test_dota_match_requires_iou_strictly_above_threshold(working_directory, transform_text):
    labels = "imagesource:x\ngsd:1\n0 0 40 0 40 40 0 40 ship 0\n50 0 90 0 90 40 50 40 ship 0\n"
    write_file("gt/P1.txt", transform_text(labels + "0 50 40 50 40 90 0 90 ship 1\n"))
    detections = (
        "P1 .9 0 50 40 50 40 90 0 90\nP1 .8 0 0 20 0 20 40 0 40\nP1 .7 50 0 90 0 90 40 50 40\n"
    )
    write_file("dt/Task1_ship.txt", transform_text(detections))
    # The detections are ignored (difficult), a false positive (IoU exactly 0.5) and a true
    # positive, so precision is 1/2 up to recall 1/2.
    assert detbench.evaluate("gt", "dt").metrics["AP"] == approx(6 / 11 / 2)


def test_yolo_obb_is_scored_by_its_corners(working_directory):
    write_file("gt/a.txt", "0 0.1 0.2 0.2 0.1 0.9 0.8 0.8 0.9\n")
    write_file("crossed/a.txt", "0 0.1 0.8 0.8 0.1 0.9 0.2 0.2 0.9 0.9\n")
    write_file("aligned/a.txt", "0 0.1 0.2 0.2 0.1 0.9 0.8 0.8 0.9 0.9\n")
    assert detbench.evaluate("gt", "aligned", iou_type="obb").metrics["AP"] == approx(1)
    assert detbench.evaluate("gt", "crossed", iou_type="obb").metrics["AP"] == 0
    assert "`iou_type='obb'`" in get_error_message("gt", "crossed")
    assert detbench.evaluate("gt", "crossed", iou_type="bbox").metrics["AP"] == approx(1)


def write_dota_files(line_template="P1 .9 {0} 0 {1} 0 {1} 40 {0} 40"):
    lefts = range(0, 500, 50)
    write_file("gt/P1.txt", "".join(f"{x} 0 {x + 40} 0 {x + 40} 40 {x} 40 ship 0\n" for x in lefts))
    return write_file(
        "dt/Task1_ship.txt", "\n".join(line_template.format(x, x + 40) for x in lefts)
    )


def test_dota_score_in_last_column_requires_layout_option(working_directory):
    write_dota_files("P1 {0} 0 {1} 0 {1} 40 {0} 40 .9")
    assert "score-last" in get_error_message("gt", "dt")
    assert detbench.evaluate("gt", "dt", dt_layout="score-last").metrics["AP"] == approx(1)


def test_self_intersecting_corners_are_rejected(working_directory):
    write_dota_files("P1 .9 {0} 0 {1} 0 {0} 40 {1} 40")
    assert "out of order" in get_error_message("gt", "dt")


@pytest.mark.parametrize("name", ["ship.txt", "task1_Ship.txt"])
def test_two_files_for_one_class_are_rejected(working_directory, name):
    write_file(f"dt/{name}", write_dota_files().read_text())
    assert "same class" in get_error_message("gt", "dt")
