"""Subsets, groups and attributes in CVAT XML."""

import pytest

import detbench
from support import approx, get_error_message, write_file

pytestmark = pytest.mark.usefixtures("working_directory")

LABELS = "<labels><label><name>car</name></label></labels>"
DETECTION = {"image_id": "x", "category_id": "car", "bbox": [10, 10, 40, 40], "score": 0.9}


def write_cvat_file(content, root_attributes=""):
    return write_file("annotations.xml", f"<annotations{root_attributes}>{content}</annotations>")


def format_box(x, children="", attributes=""):
    corners = f'xtl="{x}" ytl="10" xbr="{x + 40}" ybr="50"'
    return f'<box label="car" {corners} {attributes}>{children}</box>'


def format_image(name, children, attributes=""):
    return f'<image {attributes} name="{name}" width="200" height="100">{children}</image>'


def format_polygon(points, group_id):
    return f'<polygon label="car" points="{points}" group_id="{group_id}"/>'


def write_video_project(*subsets):
    """Write a project with one video of 3 frames per subset. Only the first has a track."""
    tasks = "".join(
        f"<task><id>{task_id}</id><size>3</size><subset>{subset}</subset>"
        "<start_frame>0</start_frame><stop_frame>2</stop_frame><frame_filter></frame_filter>"
        "<original_size><width>200</width><height>100</height></original_size></task>"
        for task_id, subset in enumerate(subsets, 1)
    )
    shapes = format_box(10, "", 'frame="0"') + format_box(10, "", 'frame="1" outside="1"')
    return write_cvat_file(
        f"<meta><project><tasks>{tasks}</tasks>{LABELS}</project></meta>"
        f'<track label="car" task_id="1" subset="{subsets[0]}">{shapes}</track>'
    )


@pytest.mark.parametrize("subset", ["val", "Validation"])
def test_project_subset_is_selected_by_split(subset):
    path = write_cvat_file(
        f"<meta><project>{LABELS}</project></meta>"
        + format_image("x.jpg", format_box(10), f'subset="{subset}" task_id="0"')
        + format_image("x.jpg", format_box(90), 'subset="train" task_id="1"')
    )
    assert detbench.evaluate(path, [DETECTION], split="val").metrics["AP"] == approx(1)
    assert {*detbench.read_ground_truth(path, split="all").images} == {f"{subset}/x", "train/x"}
    assert "`split='all'`" in get_error_message(path, [DETECTION])
    assert f"'{subset}', 'train'" in get_error_message(path, [DETECTION], split="test")


@pytest.mark.parametrize(("attribute", "protocol"), [("difficult", "voc12"), ("is_crowd", "coco")])
@pytest.mark.parametrize("value", ["true", "false"])
def test_attribute_exempts_object(attribute, protocol, value):
    flagged_box = format_box(100, f'<attribute name="{attribute}">{value}</attribute>')
    path = write_cvat_file(format_image("x.jpg", format_box(10) + flagged_box))
    expected = 1 if value == "true" else {"voc12": 1 / 2, "coco": 51 / 101}[protocol]
    assert detbench.evaluate(path, [DETECTION], protocol).metrics["AP"] == approx(expected)


def test_polygons_of_one_group_are_one_object(read_corners):
    parts = "10,10;20,10;20,50", "40,10;50,10;50,50"
    grouped, separate = ("".join(format_polygon(part, key) for part in parts) for key in (1, 0))
    path = write_cvat_file(format_image("x.jpg", grouped) + format_image("y.jpg", grouped))
    assert read_corners(path) == [10, 10, 50, 50] * 2
    assert len(detbench.read_ground_truth(write_cvat_file(format_image("x.jpg", separate)))) == 2


def test_box_replaces_outline_of_its_group_but_not_another_box(read_corners):
    boxes = "".join(format_box(x, "", 'group_id="1"') for x in (10, 100))
    path = write_cvat_file(format_image("x.jpg", format_polygon("12,12;20,12;20,40", 1) + boxes))
    assert read_corners(path) == [10, 10, 50, 50, 100, 10, 140, 50]


def test_project_video_keeps_empty_frames():
    ground_truth = detbench.read_ground_truth(write_video_project("default"))
    assert list(ground_truth.metadata.image_sizes.values()) == [(200, 100)] * 3
    assert len(detbench.read_ground_truth(write_video_project("val", "train"), split="val")) == 1
    assert "several videos" in get_error_message(write_video_project("val", "val"), [])


def test_namespace_makes_no_difference(read_corners):
    path = write_cvat_file(format_image("x.jpg", format_box(10)), ' xmlns="urn:example"')
    assert read_corners(path) == [10, 10, 50, 50]


def test_rotated_box_is_read_as_quadrilateral():
    path = write_cvat_file(format_image("x.jpg", format_box(10, "", 'rotation="90"')))
    corners = detbench.read_ground_truth(path, iou_type="obb").shapes.points
    assert corners.ravel().tolist() == approx([50, 10, 50, 50, 10, 50, 10, 10])
    path = write_cvat_file(format_image("x.jpg", format_polygon("1,1;9,1;9,9", 0)))
    assert "four corners" in get_error_message(path, [], iou_type="obb")
