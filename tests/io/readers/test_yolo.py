"""YOLO labels, their data.yaml, and the image sizes that scale them."""

import pytest
from PIL import Image

import detbench
from support import get_error_message, write_file

pytestmark = pytest.mark.usefixtures("working_directory")


def test_polygons_are_read_as_bounding_boxes(read_corners):
    write_file("gt/a.txt", "0 0.25 0.5 0.75 0.25 0.5 1\n0 0.5 0.5 0.5 0.25\n")
    assert read_corners("gt", image_sizes="200x100") == [50, 25, 150, 100, 50, 37.5, 150, 62.5]
    write_file("dt/a.txt", "0 0.25 0.25 0.75 0.25 0.75 1 0.25 1 0.9\n")
    assert detbench.evaluate("gt", "dt", iou_type="bbox").metrics["AR100"] == 0.5


@pytest.mark.parametrize(
    ("config", "images", "labels"),
    [
        ("path: /elsewhere/set\nval: images/val", "images/val", "labels/val"),
        ("val: ../valid/images", "valid/images", "valid/labels"),
        ("val: [val.txt]", "images/all", "labels/all"),
    ],
)
def test_dataset_provides_class_names_sizes_and_background_images(
    read_corners, working_directory, config, images, labels
):
    write_file("set/data.yaml", f"{config}\ntrain: none\nnames:\n  0: no\n  1: 고양이\n")
    write_file("set/val.txt", "./images/all/a.jpg\n./images/all/b.png\n")
    write_file(f"set/{labels}/a.txt", "1 0.5 0.5 1 1\n")
    (working_directory / "set" / images).mkdir(parents=True)
    rotation_exif = Image.Exif()
    rotation_exif[0x0112] = 6  # Orientation: rotated by 90 degrees
    Image.new("RGB", (40, 30)).save(f"set/{images}/a.jpg", exif=rotation_exif)
    Image.new("RGB", (8, 8)).save(f"set/{images}/b.png")
    for source in ("set/data.yaml", "set", f"set/{labels}"):
        ground_truth = detbench.read_ground_truth(source)
        assert (ground_truth.images, ground_truth.class_names) == (("a", "b"), ("no", "고양이"))
        assert read_corners(source) == [0, 0, 30, 40]
    assert "'val'" in get_error_message("set/data.yaml", [], split="test")


def test_pose_lines_are_read_without_keypoints(read_corners):
    write_file("data.yaml", "val: images\nnames: [a]\nkpt_shape: [2, 2]")
    write_file("labels/a.txt", "0 0.5 0.5 0.5 0.5 0.1 0.1 0.9 0.9")
    assert read_corners("data.yaml", image_sizes=(4, 4)) == [1, 1, 3, 3]


@pytest.mark.parametrize(
    "sizes",
    [
        {"sizes.csv": "Name of the set\nFile Name;Width;Height\na.jpg;200;100\nb.jpg;5;5"},
        {"val.shapes": "5 5\n200 100\n", "val.txt": "./x/b.jpg\n./x/a.jpg\n"},
    ],
)
def test_image_sizes_file_scales_boxes_and_lists_images(read_corners, sizes):
    write_file("gt/a.txt", "0 0.5 0.5 1 1")
    for name, content in sizes.items():
        write_file(name, content)
    assert read_corners("gt", image_sizes=next(iter(sizes))) == [0, 0, 200, 100]
    assert detbench.read_ground_truth("gt", image_sizes=next(iter(sizes))).images == ("a", "b")
