"""Every file of an input is used, refused or counted, and errors describe what was found."""

import pytest

import detbench
from support import approx, get_error_message, write_file

pytestmark = pytest.mark.usefixtures("working_directory")
LABEL = "0 0.5 0.5 0.4 0.4"
TABLE = "filename,class,xmin,ymin,xmax,ymax\na.jpg,car,1,1,50,50\n"
DARKFLOW = [{"label": "car", "confidence": 0.3, "topleft": {"x": 1}, "bottomright": {"x": 5}}]


def join_notices(source):
    return " ".join(detbench.read_ground_truth(source).provenance.notices)


@pytest.mark.parametrize(
    "stem", ["license_plate_1", "readme_1", "LICENSE", "classes", "labels", "notes", "task1_a"]
)
def test_label_file_is_read_whatever_its_name(stem):
    for name in ("a", stem):
        write_file(f"gt/{name}.txt", LABEL)
    write_file(f"dt/{stem}.txt", f"{LABEL} 0.9")
    write_file("dt/a.txt", "")
    # One of two objects is found, which covers 51 of the 101 recall levels.
    assert detbench.evaluate("gt", "dt").metrics["AP"] == approx(51 / 101)
    detbench.convert("gt", to="coco", output="gt.json", image_sizes="100x100")
    assert detbench.evaluate("gt.json", "dt", class_map="order").metrics["AP"] == approx(51 / 101)


def test_devkit_file_of_class_license_plate_is_read():
    write_file("gt.csv", f"{TABLE}a.jpg,license_plate,10,30,30,40\n")
    write_file("dt/car.txt", "a .9 1 1 50 50")
    write_file("dt/license_plate.txt", "a .01 10 30 30 40")
    assert detbench.evaluate("gt.csv", "dt").metrics["AP"] == approx(1)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("README.roboflow.txt", "Exported on May 3, 2021 at 4:15 PM\nIt has 20 images.\nEnjoy"),
        ("LICENSE.txt", b"Copyright \xa9 2020"),
        ("my_names.txt", "car\nroute 66\nbus"),
        ("train.txt", "images/2020_01_01_7.jpg\nimages/2020_01_01_8.jpg"),
        ("b.txt.bak", LABEL),
        ("notes.json", "{}"),
        ("more/b.txt", ""),
        ("._a.txt", b"\0\5\x16\7"),
        (".ipynb_checkpoints/a-checkpoint.txt", LABEL),
    ],
)
def test_other_file_is_counted_in_a_notice(name, content):
    write_file("gt/a.txt", LABEL)
    write_file(f"gt/{name}", content)
    assert detbench.read_ground_truth("gt").images == ("a",)
    assert f"gt/{name.split('/')[0]}" in join_notices("gt")


def test_used_files_are_not_counted_as_unread():
    write_file("set/data.yaml", "val: val.txt\nnames: [car]")
    write_file("set/val.txt", "./images/a.jpg")
    write_file("set/labels/a.txt", LABEL)
    write_file("set/image_sizes.csv", "file_name,width,height\na.jpg,10,10")
    write_file("set/images/a.jpg", b"")
    assert "Did not read" not in join_notices("set")
    write_file("set/images/unlisted.jpg", b"")
    assert "Did not read 1 file: set/images/unlisted.jpg." in join_notices("set")


@pytest.mark.parametrize("content", ["0 0.5", "car", "0 t(0.5) t(0.5) t(0.1) t(0.1)\n" * 2])
def test_malformed_label_file_is_refused(content):
    write_file("gt/a.txt", LABEL)
    write_file("gt/license_plate.txt", content)
    assert "license_plate.txt" in get_error_message("gt", [])


def test_file_with_only_the_common_title_is_a_background_image():
    title = "Labels of run 3\nclass x y w h\n"
    write_file("gt/a.txt", title)
    write_file("gt/b.txt", title + LABEL)
    assert detbench.read_ground_truth("gt").images == ("a", "b")


@pytest.mark.parametrize("role", ["gt", "dt"])
@pytest.mark.parametrize(
    ("files", "excerpt"),
    [
        ({"a.json": DARKFLOW, "b.json": DARKFLOW}, "topleft"),
        ({"a.json": DARKFLOW}, "topleft"),
        ({"a.txt": "Training has finished"}, "Training"),
        ({"a.csv": "epoch,loss\n1,0.5"}, "epoch"),
        ({"a.xml": "<dataset/>"}, "dataset"),
        ({"a.tfrecord": b"\0\1"}, "1 .tfrecord file"),
    ],
)
def test_unsupported_format_is_called_unrecognised(role, files, excerpt):
    for name, content in files.items():
        write_file(f"input/{name}", content)
    inputs = ("input", []) if role == "gt" else (write_file("gt.csv", TABLE), "input")
    message = get_error_message(*inputs)
    assert "not recognised" in message
    assert excerpt in message
    assert "swapped" not in message


def test_extra_numbers_are_not_blamed_on_swapped_inputs():
    write_file("gt/a.txt", "10,10,50,10,50,50,10,50,3,7,1")
    assert "swapped" not in get_error_message("gt", [])


@pytest.mark.parametrize("source", ["set/train/boxes.csv", "set", "labels"])
def test_split_without_effect_is_rejected(source):
    write_file("set/train/boxes.csv", TABLE)
    write_file("labels/a.txt", LABEL)
    assert "Omit `split`" in get_error_message(source, [], split="val")


@pytest.mark.parametrize("options", [{"split": "val"}, {"gt_format": "coco"}])
def test_file_option_is_rejected_for_a_data_frame(options):
    frame = pytest.importorskip("pandas").read_csv(write_file("gt.csv", TABLE))
    assert f"Omit `{next(iter(options))}`" in get_error_message(frame, [], **options)


def test_split_selects_a_directory_of_any_name():
    write_file("set/val2017/a.txt", LABEL)
    write_file("set/val2014/b.txt", LABEL)
    assert detbench.read_ground_truth("set", split="val2017").images == ("a",)


def test_ambiguity_error_omits_options_that_do_not_select():
    for split in ("train", "val"):
        write_file(f"dt/{split}/a.txt", "car 0.9 1 1 50 50")
    message = get_error_message(write_file("gt.csv", TABLE), "dt")
    assert "2 sets" in message
    assert "`" not in message


def test_empty_directory_is_no_detections_in_a_named_format(working_directory):
    (working_directory / "dt").mkdir()
    assert detbench.evaluate(write_file("gt.csv", TABLE), "dt", dt_format="yolo").metrics["AP"] == 0


def test_dota_task_2_error_names_the_option_that_scores_it():
    write_file("gt/P1.txt", "imagesource:x\n10 10 50 10 50 50 10 50 ship 0")
    write_file("dt/Task2_ship.txt", "P1 0.9 10 10 50 50")
    assert "`iou_type='bbox'`" in get_error_message("gt", "dt")
    assert detbench.evaluate("gt", "dt", iou_type="bbox").metrics["AP"] == approx(1)
