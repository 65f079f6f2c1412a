"""The files that a YOLO data.yaml selects, and their pairing with detections."""

import unicodedata
import zlib
from pathlib import Path

import pytest
from PIL import Image

import detbench
from support import approx, get_error_message, write_file

pytestmark = pytest.mark.usefixtures("working_directory")
LABEL = "0 0.5 0.5 0.4 0.4"
CONFIG = "val: images/val\nnames: [car]\n"


def write_image(path):
    Image.new("RGB", (200, 100)).save(write_file(path, b""))


def write_sample(relative_stem="val/x", root="."):
    write_image(f"{root}/images/{relative_stem}.jpg")
    write_file(f"{root}/labels/{relative_stem}.txt", LABEL)


def compute_ap(*stems, source="data.yaml", **options):
    """Return the AP of one exact detection in the file of each of `stems`."""
    for stem in stems:
        write_file(f"dt/{stem}.txt", f"{LABEL} 0.9")
    return detbench.evaluate(source, "dt", **options).metrics["AP"]


def join_notices(source="data.yaml", **options):
    return " ".join(detbench.read_ground_truth(source, **options).provenance.notices)


@pytest.mark.parametrize(
    "config",
    [
        "val: images/val\nnc: 1",
        "validation: images/val\nnames: [car]",
        "val: /old/set/images/val\nnames: [car]",
        "val: C:\\old\\set\\images\\val\nnames: [car]",
        "val: [images/val, images/val]\nnames: [car]",
    ],
)
def test_config_spellings_select_the_validation_split(config):
    write_sample()
    write_sample("train/y")
    write_file("data.yaml", config)
    assert compute_ap("x") == approx(1)


@pytest.mark.parametrize("line", ["nc: many", "nc: 99999999999", "names: [a]\nkpt_shape: 17"])
def test_invalid_config_value_is_named(line):
    write_sample()
    write_file("data.yaml", f"val: images/val\n{line}")
    assert line.split()[-1] in get_error_message("data.yaml", [])


def test_root_from_another_machine_resolves_to_its_last_components():
    write_sample(root="data")
    write_file("data.yaml", f"path: /old/project/data\n{CONFIG}")
    assert compute_ap("x") == approx(1)
    assert "does not exist; used" in join_notices()


def test_missing_split_does_not_resolve_to_other_splits():
    write_sample("train/x")
    write_file("data.yaml", "val: /old/valid/images\nnames: [car]")
    assert "does not exist" in get_error_message("data.yaml", [])


@pytest.mark.parametrize("line", ["./train/x.jpg", "./images/train/x.jpg", "/a/images/train/x.jpg"])
def test_image_list_paths_are_resolved(line):
    write_sample("train/x")
    write_file("data.yaml", "val: images/split.txt\nnames: [car]")
    write_file("images/split.txt", line)
    assert compute_ap("x") == approx(1)


def test_image_list_excludes_unlisted_images_with_a_listed_stem():
    for relative_stem in ("day/x", "day/y", "night/x", "night/y"):
        write_sample(relative_stem)
    write_file("data.yaml", "val: val.txt\nnames: [car]")
    write_file("val.txt", "./images/day/x.jpg\n./images/night/y.jpg\n./images/day/lost.jpg")
    assert compute_ap("x", "y") == approx(1)
    assert "'lost'" in join_notices()


def test_listed_image_without_any_file_is_background():
    write_file("labels/x.txt", LABEL)
    write_file("data.yaml", "val: val.txt\nnames: [car]")
    write_file("val.txt", "./images/x.jpg\n./images/y.jpg")
    assert detbench.read_ground_truth("data.yaml").images == ("x", "y")


def test_label_without_image_is_left_out_with_notice():
    write_sample()
    write_file("labels/val/deleted.txt", LABEL)
    write_file("data.yaml", CONFIG)
    assert compute_ap("x", image_sizes="200x100") == approx(1)
    assert "deleted.txt" in join_notices()


def test_image_directory_without_labels_is_background():
    write_sample()
    write_image("images/blank/x.jpg")
    write_file("data.yaml", "val: [images/val, images/blank]\nnames: [car]")
    ground_truth = detbench.read_ground_truth("data.yaml")
    assert (len(ground_truth.images), len(ground_truth)) == (2, 1)


def test_split_all_selects_every_split():
    write_sample()
    write_sample("train/y")
    write_file("data.yaml", f"train: images/train\n{CONFIG}")
    assert detbench.read_ground_truth("data.yaml", split="all").images == ("x", "y")


@pytest.mark.parametrize("has_images", [True, False])
@pytest.mark.parametrize("second_stem", ["x", "y"])
def test_flattened_paths_are_paired(second_stem, has_images):
    for relative_stem in ("val/day/x", f"val/night/{second_stem}", "val/z"):
        write_file(f"labels/{relative_stem}.txt", LABEL)
        if has_images:
            write_sample(relative_stem)
    write_file("data.yaml", CONFIG)
    assert compute_ap("day_x", f"night_{second_stem}", "z") == approx(1)


@pytest.mark.parametrize("prefix", ["", "images/val/", "/old/set/images/val/", "C:\\set\\"])
def test_repeated_stems_are_paired_by_trailing_path(prefix):
    write_sample("val/day/x")
    write_image("images/val/blank/x.jpg")
    write_file("data.yaml", CONFIG)
    record = {"category_id": "car", "bbox": [60, 30, 80, 40]}
    detections = [
        record | {"image_id": f"{prefix}blank/x.jpg", "score": 0.9},
        record | {"image_id": f"{prefix}day/x.jpg", "score": 0.8},
    ]
    assert detbench.evaluate("data.yaml", detections).metrics["AP"] == approx(0.5)
    ambiguous_detection = record | {"image_id": "x.jpg", "score": 0.9}
    assert "tell apart" in get_error_message("data.yaml", [ambiguous_detection])


def test_file_name_in_normal_form_d_is_one_image():
    stems = "a", unicodedata.normalize("NFD", "caf\N{LATIN SMALL LETTER E WITH ACUTE}")
    for stem in stems:
        write_sample(f"val/{stem}")
    assert compute_ap(*stems, source="labels/val") == approx(1)


def test_size_of_196_megapixel_image_is_read(read_corners):
    write_file("labels/val/x.txt", "0 0.5 0.5 1 1")
    write_image("images/val/x.png")
    content = bytearray(Path("images/val/x.png").read_bytes())
    content[16:24] = (14_000).to_bytes(4) * 2  # IHDR's width and height, then its checksum
    content[29:33] = zlib.crc32(content[12:29]).to_bytes(4)
    write_file("images/val/x.png", bytes(content))
    assert read_corners("labels/val") == [0, 0, 14_000, 14_000]
