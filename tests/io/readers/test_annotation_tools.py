"""The shapes that CVAT, LabelMe and Label Studio export."""

import pytest

import detbench
from support import approx, get_error_message, write_file

pytestmark = pytest.mark.usefixtures("working_directory")


def test_cvat_track_shapes_are_read_as_bounding_boxes(read_corners):
    box = 'xtl="0" ytl="0" xbr="40" ybr="20"'
    write_file(
        "video.xml",
        f"""<annotations><meta><job><size>4</size><stop_frame>3</stop_frame></job></meta>
        <track label="a"><box frame="1" {box}/><box frame="2" outside="1" {box}/></track>
        <track label="a"><box frame="2" outside="0" rotation="90" {box}/></track>
        <track label="a"><polygon frame="3" outside="0" points="5,1;9,4;2,8"/></track>
        <track label="a"><ellipse frame="3" cx="9" cy="9" rx="4" ry="2" rotation="90"/></track>
        <track label="a"><points frame="3" outside="0" points="5,1"/></track></annotations>""",
    )
    assert detbench.read_ground_truth("video.xml").images[::3] == ("frame_000000", "frame_000003")
    assert read_corners("video.xml") == approx(
        [0, 0, 40, 20, 10, -10, 30, 30, 2, 1, 9, 8, 7, 5, 11, 13]
    )


def test_labelme_groups_and_circles_are_read_as_bounding_boxes(read_corners):
    shapes = [
        {"label": "a", "points": [[0, 0], [5, 0], [5, 5]], "group_id": 1},
        {"label": "a", "points": [[20, 20], [25, 20], [25, 30]], "group_id": 1},
        {"label": "a", "points": [[50, 50], [53, 54]], "shape_type": "circle"},
        {"label": "a", "points": [[1, 1]], "shape_type": "point"},
    ]
    assert read_corners(write_file("a.json", {"shapes": shapes})) == [0, 0, 25, 30, 45, 45, 55, 55]
    shapes[2]["shape_type"] = "cirle"
    assert "cirle" in get_error_message(write_file("a.json", {"shapes": shapes}), [])


def test_label_studio_uses_latest_annotation_and_rotates_about_top_left_corner(read_corners):
    def make_annotation(x, **fields):
        value = {"x": x, "y": 10, "width": 20, "height": 10, "rotation": 90}
        sizes = {"original_width": 200, "original_height": 100, "id": "r"}
        labels = {"type": "labels", "value": {**value, "labels": ["a"]}, **sizes}
        return {"result": [{"type": "rectangle", "value": value, **sizes}, labels], **fields}

    submitted = [make_annotation(10, updated_at="2024"), make_annotation(50, updated_at="2025")]
    tasks = [
        {
            "data": {"image": "a.jpg"},
            "annotations": [*submitted, make_annotation(0, was_cancelled=True)],
        },
        {"data": {"image": "b.jpg"}, "annotations": []},
    ]
    assert read_corners(tasks) == approx([90, 10, 100, 50])
    assert detbench.read_ground_truth(tasks).images == ("a",)
