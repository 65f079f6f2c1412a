"""The fields that X-AnyLabeling adds to LabelMe JSON."""

import pytest

import detbench
from support import approx, get_error_message, write_file

pytestmark = pytest.mark.usefixtures("working_directory")


def build_shape(x, **fields):
    points = [[x, 10], [x + 40, 10], [x + 40, 50], [x, 50]]
    return {"label": "car", "points": points, "shape_type": "rectangle", "score": None} | fields


def write_shapes(path, *shapes):
    return write_file(path, {"imageData": "A" * 70_000, "shapes": shapes, "imagePath": "old.jpg"})


@pytest.mark.parametrize(
    "fields",
    [{"difficult": True}, {"flags": {"Difficult": True}}, {"attributes": {"difficult": "1"}}],
)
def test_difficult_flag_is_read(fields):
    path = write_shapes("a.json", build_shape(10, difficult=False), build_shape(90, **fields))
    assert detbench.read_ground_truth(path).difficult.tolist() == [False, True]


def test_scored_shapes_are_detections_that_pair_by_file_name():
    write_shapes("gt/a.json", build_shape(10))
    write_shapes("gt/b.json")
    write_shapes("dt/a.json", build_shape(10, score=0.8))
    write_shapes("dt/b.json", build_shape(10, score=0.9))
    assert detbench.evaluate("gt", "dt").metrics["AP"] == approx(1 / 2)
    write_shapes("dt/b.json", build_shape(10, score=0.9), build_shape(90))
    assert "without a score" in get_error_message("gt", "dt")


def test_ellipse_gives_its_bounds(read_corners):
    # Semi-axes of 25 and 10 along (4, 3) / 5 and (-3, 4) / 5, about (50, 50).
    frame = [[36, 27], [76, 57], [64, 73], [24, 43]]
    half_x, half_y = (20**2 + 6**2) ** 0.5, 17
    path = write_shapes("a.json", build_shape(0, points=frame, shape_type="ellipse"))
    assert read_corners(path) == approx([50 - half_x, 50 - half_y, 50 + half_x, 50 + half_y])


def test_rotated_shapes_are_scored_as_quadrilaterals():
    # The same bounds, but disjoint except near the centre.
    rising, falling = [[0, 2], [2, 0], [40, 38], [38, 40]], [[0, 38], [38, 0], [40, 2], [2, 40]]
    write_shapes("gt/a.json", build_shape(0, points=rising, shape_type="rotation"))
    write_shapes("dt/a.json", build_shape(0, points=falling, shape_type="rotation", score=0.9))
    assert detbench.evaluate("gt", "dt").metrics["AP"] == approx(1)
    assert detbench.evaluate("gt", "dt", iou_type="obb").metrics["AP"] == 0


def test_nested_key_shapes_does_not_identify_labelme():
    document = {"info": {"shapes": [build_shape(10)]}}
    write_file("set/settings.json", document)
    write_file("set/gt.csv", "filename,class,xmin,ymin,xmax,ymax\na.jpg,car,1,1,30,30")
    assert len(detbench.read_ground_truth("set")) == 1
