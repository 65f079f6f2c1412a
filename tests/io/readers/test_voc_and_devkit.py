"""PASCAL VOC annotations, and the per-class result files of its devkit."""

import pytest

import detbench
from support import get_error_message, write_file

pytestmark = pytest.mark.usefixtures("working_directory")


BNDBOX = "<bndbox><xmin>1</xmin><ymin>2</ymin><xmax>30</xmax><ymax>40</ymax></bndbox>"


def format_voc_xml(*objects):
    return f"<annotation>{''.join(f'<object>{o}</object>' for o in objects)}</annotation>"


def test_voc_part_elements_are_not_objects(read_corners):
    part = f"<part><name>hand</name>{BNDBOX.replace('30', '5')}</part>"
    write_file(
        "gt/a.xml", format_voc_xml(f"{part}<name>person</name><difficult>True</difficult>{BNDBOX}")
    )
    ground_truth = detbench.read_ground_truth("gt")
    assert (ground_truth.class_names, ground_truth.difficult.tolist()) == (("person",), [True])
    assert read_corners("gt") == [1, 2, 30, 40]


@pytest.mark.parametrize("path", ["VOC2007", "VOC2007/Annotations"])
def test_split_selects_voc_image_set(path):
    for name in "abc":
        write_file(f"VOC2007/Annotations/{name}.xml", format_voc_xml(f"<name>cat</name>{BNDBOX}"))
    write_file("VOC2007/ImageSets/Main/test.txt", "a\r\nb\r\n")
    write_file("VOC2007/ImageSets/Main/cat_test.txt", "a 1\nb -1\n")
    assert detbench.read_ground_truth(path).images == ("a", "b")
    write_file("VOC2007/ImageSets/Main/train.txt", "c\nd\n")
    assert "`split" in get_error_message(path, [])
    assert "'d'" in get_error_message(path, [], split="train")
    assert detbench.read_ground_truth(path, split="test").images == ("a", "b")
    assert len(detbench.read_ground_truth(path, split="all").images) == 3


@pytest.mark.parametrize(
    ("files", "classes"),
    [
        (["comp4_det_train_car"], ["car"]),
        (["comp4_1f2e-33_det_test_hot dog", "comp4_1f2e-33_det_test_dog"], ["hot dog", "dog"]),
        (["fel_v4_VOC2007_car_det"], ["car"]),
        (["car_train", "dog_train"], ["car", "dog"]),
        (["dog", "hot_dog"], ["dog", "hot dog"]),
        (["Car"], ["car"]),
    ],
)
def test_devkit_class_is_inferred_from_file_name(files, classes):
    names = ["car", "dog", "hot dog", "train"]
    write_file("gt/img.xml", format_voc_xml(*(f"<name>{name}</name>{BNDBOX}" for name in names)))
    for score, file in enumerate(files):
        write_file(f"dt/{file}.txt", f"img {score} 1 2 30 40\n")
    detections = detbench.read_detections("dt", detbench.read_ground_truth("gt"))
    assert detections.labels[detections.scores.argsort()].tolist() == classes


def test_ambiguous_devkit_file_names_are_rejected():
    write_file(
        "gt/img.xml", format_voc_xml(*(f"<name>{name}</name>{BNDBOX}" for name in ("car", "train")))
    )
    assert "Rename" in get_error_message("gt", write_file("one/car_train.txt", "img 1 1 2 30 40"))
    for run in ("comp3", "comp4"):
        write_file(f"two/{run}_det_test_car.txt", "img 1 1 2 30 40")
    assert "same class" in get_error_message("gt", "two")
