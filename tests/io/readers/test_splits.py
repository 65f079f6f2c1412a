"""The `split` option on annotation exports and tables."""

import pytest

import detbench
from support import get_error_message, write_file

pytestmark = pytest.mark.usefixtures("working_directory")

HEADER = "filename,class,xmin,ymin,xmax,ymax"
REGION = {
    "type": "rectanglelabels",
    "original_width": 99,
    "original_height": 99,
    "value": {"x": 5, "y": 5, "width": 20, "height": 20, "rectanglelabels": ["car"]},
}
CONTENT_BY_NAME = {
    "table.csv": f"{HEADER}\na.jpg,car,1,1,30,30",
    "openimages.csv": "ImageID,LabelName,XMin,XMax,YMin,YMax,IsGroupOf\na,car,.1,.5,.1,.5,0",
    "cvat.xml": '<annotations><image name="a"><box label="car" xtl="1" ytl="1" xbr="30" ybr="30"/>'
    "</image></annotations>",
    "voc.xml": "<annotation><object><name>car</name><bndbox><xmin>1</xmin><ymin>1</ymin>"
    "<xmax>30</xmax><ymax>30</ymax></bndbox></object></annotation>",
    "labelme.json": {"shapes": [{"label": "car", "points": [[1, 1], [30, 30]]}]},
    "studio.json": [{"data": {"image": "a.jpg"}, "annotations": [{"result": [REGION]}]}],
}


@pytest.mark.parametrize("name", CONTENT_BY_NAME)
def test_split_is_rejected_unless_it_selects_a_directory(name):
    for directory in ("train", "valid"):
        path = write_file(f"set/{directory}/{name}", CONTENT_BY_NAME[name])
    assert len(detbench.read_ground_truth("set", split="val")) == 1
    for split in ("val", "all"):
        assert "`split" in get_error_message(path, [], split=split)


def test_split_column_selects_rows():
    rows = "a.jpg,car,1,1,30,30,train\na.jpg,car,2,2,30,30,valid\nb.jpg,,,,,,train\n"
    path = write_file("gt.csv", f"{HEADER},split\n{rows}")
    ground_truth = detbench.read_ground_truth(path, split="val")
    assert (ground_truth.images, ground_truth.boxes.tolist()) == (("a.jpg",), [[2, 2, 30, 30]])
    assert len(detbench.read_ground_truth(path, split="all").images) == 3
    assert "'train', 'valid'" in get_error_message(path, [])
    write_file(path, f"{HEADER},split\n{rows}c.jpg,car,1,x,30,30,valid")
    assert "line 5" in get_error_message(path, [], split="val")
