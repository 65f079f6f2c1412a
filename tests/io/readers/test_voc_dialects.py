"""VOC XML as roLabelImg, CVAT and other tools write it."""

import math
import re

import pytest

import detbench
from support import approx, get_error_message, write_file

pytestmark = pytest.mark.usefixtures("working_directory")

BNDBOX = "<bndbox><xmin>30</xmin><ymin>40</ymin><xmax>70</xmax><ymax>60</ymax></bndbox>"


def format_object(content=BNDBOX):
    return f"<object><name>car</name>{content}</object>"


def format_attribute(name, value):
    attribute = f"<attribute><name>{name}</name><value>{value}</value></attribute>"
    return f"<attributes>{attribute}</attributes>"


def write_annotation(*contents):
    write_file("gt/a.xml", f"<annotation>{''.join(map(format_object, contents))}</annotation>")
    return "gt"


def test_robndbox_is_rotated_clockwise_by_radians(read_corners):
    angle = math.atan2(3, 4)
    box = f"<robndbox><cx>50</cx><cy>50</cy><w>50</w><h>20</h><angle>{angle}</angle></robndbox>"
    assert read_corners(write_annotation(box, BNDBOX)) == approx([24, 27, 76, 73, 30, 40, 70, 60])
    corners = detbench.read_ground_truth("gt", iou_type="obb").shapes.points
    assert corners[0].ravel().tolist() == approx([36, 27, 76, 57, 64, 73, 24, 43])


def test_rotation_attribute_needs_an_option(read_corners):
    assert read_corners(write_annotation(BNDBOX + format_attribute("rotation", "0.0")))[0] == 30
    write_annotation(BNDBOX + format_attribute("rotation", "90.0"))
    message = get_error_message("gt", [])
    assert "`gt_format='cvat'`" in message
    assert "`iou_type='obb'`" in message
    for options in ({"gt_format": "cvat"}, {"iou_type": "obb"}):
        assert read_corners("gt", **options) == approx([40, 30, 60, 70])


def test_flags_are_read_from_elements_and_attributes():
    write_annotation(
        BNDBOX + "<difficult>0</difficult>" + format_attribute("difficult", "True"),
        BNDBOX + format_attribute("is_crowd", "True"),
        BNDBOX + "<iscrowd>1</iscrowd>",
        BNDBOX + "<deleted>1</deleted>",
    )
    ground_truth = detbench.read_ground_truth("gt")
    assert ground_truth.difficult.tolist() == [True, False, False]
    assert ground_truth.crowd.tolist() == [False, True, True]
    assert "Left out 1 object marked as deleted." in ground_truth.provenance.notices


@pytest.mark.parametrize(
    "document",
    [
        f'<annotation xmlns="urn:example">{format_object()}</annotation>',
        '<v:annotation xmlns:v="urn:example">'
        + re.sub("<(/?)", r"<\1v:", format_object())
        + "</v:annotation>",
        f"<annotation><objects>{format_object()}</objects></annotation>",
    ],
)
def test_objects_are_read_in_namespaces_and_wrappers(read_corners, document):
    assert read_corners(write_file("a.xml", document)) == [30, 40, 70, 60]


@pytest.mark.parametrize("content", [BNDBOX * 2, "<polygon/>"])
def test_object_needs_exactly_one_box(content):
    assert "exactly one <bndbox>" in get_error_message(write_annotation(content), [])


def test_tag_in_a_table_cell_does_not_identify_xml():
    text = "filename,class,xmin,ymin,xmax,ymax\na.jpg,<annotations>,1,1,30,30"
    assert detbench.read_ground_truth(write_file("gt.csv", text)).class_names == ("<annotations>",)
