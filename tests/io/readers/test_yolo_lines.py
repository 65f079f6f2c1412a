"""The kinds of line that Ultralytics writes: boxes, polygons and poses, with scores and ids."""

import numpy as np
import pytest

import detbench
from support import approx, get_error_message, write_file

pytestmark = pytest.mark.usefixtures("working_directory")
BOX = "0 0.5 0.5 0.4 0.4"
QUAD = "0 0.3 0.3 0.7 0.3 0.7 0.7 0.3 0.7"
POSES = [BOX + " 0.45 0.55 0.9" * 17, BOX + " 0.45 0.55 0.9" * 4, BOX + " 0.65 0.35" * 17]


@pytest.mark.parametrize("track_id", ["", " 1", " 3"])
@pytest.mark.parametrize("line", [BOX, QUAD, *POSES], ids=lambda line: len(line.split()))
def test_score_is_read_after_any_shape_and_before_a_track_id(line, track_id):
    line = line.replace("0.5 0.5 0.4 0.4", "0.6 0.4 0.2 0.8") if line in POSES else line
    expected_box = [0.5, 0.5, 0.4, 0.4] if line in (BOX, QUAD) else [0.6, 0.4, 0.2, 0.8]
    write_file("gt/a.txt", BOX)
    write_file("dt/a.txt", f"{line} 0.75{track_id}")
    detections = detbench.read_detections("dt", detbench.read_ground_truth("gt"), iou_type="bbox")
    assert detections.scores.tolist() == [0.75]
    assert detections.convert_boxes("cxcywh").ravel().tolist() == approx(expected_box)
    assert ("track id" in " ".join(detections.provenance.notices)) == bool(track_id)


def test_oriented_box_can_have_a_track_id():
    write_file("gt/a.txt", QUAD)
    write_file("dt/a.txt", f"{QUAD} 0.9 3")
    result = detbench.evaluate("gt", "dt", iou_type="obb", image_sizes="100x100")
    assert result.metrics["AP"] == approx(1)


def test_track_ids_are_not_read_as_scores():
    write_file("gt/a.txt", BOX)
    write_file("dt/a.txt", f"0 0.1 0.1 0.1 0.1 1\n{BOX} 2")
    assert "track ids" in get_error_message("gt", "dt")
    assert detbench.evaluate("gt", "dt", dt_layout="score-last").metrics["AP"] == approx(1)


def test_last_keypoint_confidence_is_not_read_as_score():
    write_file("gt/a.txt", BOX)
    write_file("dt/a.txt", POSES[0])
    assert "save_conf" in get_error_message("gt", "dt", iou_type="bbox")


@pytest.mark.parametrize("config", ["", "kpt_shape: [17, 3]"])
def test_dropped_keypoints_are_reported(read_corners, config):
    write_file("data.yaml", f"val: images\nnames: [person]\n{config}")
    write_file("labels/a.txt", BOX + " 0.45 0.55 2" * 17)
    for source in ("data.yaml", "labels"):
        assert read_corners(source, image_sizes="10x10") == approx([3, 3, 7, 7])
        assert "keypoints" in " ".join(detbench.read_ground_truth(source).provenance.notices)


def test_line_that_contradicts_kpt_shape_is_rejected():
    write_file("data.yaml", "val: images\nnames: [person]\nkpt_shape: [17, 3]")
    write_file("labels/a.txt", BOX + " 0.45 0.55 2" * 16)
    assert "51 numbers" in get_error_message("data.yaml", [])


@pytest.mark.parametrize("line_count", [1, 3, 30])
@pytest.mark.parametrize("vertex_count", [3, 4, 5, 8, 20])
def test_polygons_of_equal_length_are_not_read_as_poses(read_corners, vertex_count, line_count):
    rng = np.random.default_rng(vertex_count)
    for _ in range(10):
        angles = np.sort(rng.uniform(0, 2 * np.pi, (line_count, vertex_count)))
        radii = rng.uniform(0.01, 0.2, (line_count, 1, 2))
        points = rng.uniform(0.2, 0.8, (line_count, 1, 2))
        points = points + radii * np.stack([np.cos(angles), np.sin(angles)], axis=2)
        rows = points.reshape(line_count, -1).tolist()
        write_file("gt/a.txt", "".join(f"0 {' '.join(map(str, row))}\n" for row in rows))
        expected = np.hstack([points.min(axis=1), points.max(axis=1)])
        assert read_corners("gt") == approx(expected.ravel().tolist())
