"""CSV tables."""

import pytest

import detbench
from support import write_file

pytestmark = pytest.mark.usefixtures("working_directory")


def test_kaggle_tables_without_classes_are_scored():
    write_file(
        "gt.csv", 'image_id,width,height,bbox\nx,99,99,"[10, 10, 20, 20]"\ny,99,99,"[1, 1, 5, 5]"'
    )
    write_file("dt.csv", "image_id,PredictionString\nx,0.9 10 10 20 20 0.1 50 50 9 9\ny,\n")
    assert detbench.evaluate("gt.csv", "dt.csv").metrics["AR100"] == 0.5


def test_cell_types_can_change_in_last_block_of_long_table():
    rows = [f"{n};cat;0;0;10.5;10" for n in range(3000)] + ["a;cat;0;0;10,5;10", "b;;;;;"]
    ground_truth = detbench.read_ground_truth(
        write_file("gt.csv", "\n".join(["image;class;x1;y1;x2;y2", *rows]))
    )
    assert (len(ground_truth.images), ground_truth.boxes.tolist()) == (
        3002,
        [[0, 0, 10.5, 10]] * 3001,
    )
