"""COCO files as other tools write them, and JSON files that only resemble COCO or CrowdHuman."""

import json

import numpy as np
import pytest

import detbench
from oracles import compute_coco_metrics
from support import approx, get_error_message, write_file
from synthetic import IMAGE_SIZE, get_metric_values, make_dataset
from synthetic_shapes import make_dataset_with_shapes

pytestmark = pytest.mark.usefixtures("working_directory")


def assert_scores(expected, *inputs, **options):
    result = detbench.evaluate(*inputs, **options)
    assert get_metric_values(result) == approx(expected)
    return " ".join(result.notices)


@pytest.mark.parametrize("word", ["shapes", "gtboxes", "detections", "rotation"])
def test_key_of_another_format_as_a_value_does_not_change_the_format(word):
    dataset, results = make_dataset()
    expected = compute_coco_metrics(dataset, results)
    dataset["categories"][0] |= {"supercategory": word, "note": "ID"}
    assert_scores(expected, write_file("gt.json", dataset), results)


@pytest.mark.parametrize("key", ["info", "licenses", "other"])
def test_data_set_with_a_long_first_field_is_read(key):
    dataset, results = make_dataset()
    path = write_file("gt.json", {key: {"text": "x" * 70_000}, **dataset})
    assert_scores(compute_coco_metrics(dataset, results), path, results)


@pytest.mark.parametrize(
    "text",
    [
        '{"images": [{"uri": "a.jpg", "regions": [[1, 2, 3, 4]]}]}',
        '{"annotations": {"a.jpg": [[1, 2, 3, 4]]}}',
        '[{"image_id": 10, "boxes": [[1, 2, 3, 4]], "scores": [0.5]}]',
        '{"source-ref": "a.jpg", "job": {"annotations": []}}\n{"source-ref": "b.jpg"}',
        "[[10, 1, 2, 3, 4, 0.5, 1]]",
    ],
)
def test_other_json_is_unrecognised_in_both_roles(text):
    dataset, results = make_dataset()
    path = write_file("other.json", text)
    for message in (get_error_message(path, results), get_error_message(dataset, path)):
        assert "unrecognised" in message
        assert "swapped" not in message


def test_results_without_scores_are_not_reported_as_swapped():
    dataset, results = make_dataset()
    for record in results:
        record["confidence"] = record.pop("score")
    assert "'confidence'" in (message := get_error_message(dataset, results))
    assert "swapped" not in message + get_error_message(results, results)


@pytest.mark.parametrize("index", [0, 20, 36])
def test_camera_trap_marker_of_an_empty_image_is_no_object(index):
    dataset, results = make_dataset()
    dataset["images"].append({"id": 99, "file_name": "blank.jpg"})
    results.append({**results[0], "image_id": 99})
    expected = compute_coco_metrics(dataset, results)
    dataset["categories"].append({"id": 9, "name": "empty"})
    dataset["annotations"].insert(index, {"id": 99, "image_id": 99, "category_id": 9})
    assert "1 annotation of the category 'empty'" in assert_scores(expected, dataset, results)
    dataset["annotations"][30]["bbox"][2] = -1
    assert "annotation 31 " in get_error_message(dataset, results)


def test_object_without_a_box_is_rejected():
    dataset, results = make_dataset()
    del dataset["annotations"][4]["bbox"]
    assert "annotation 5 " in (message := get_error_message(dataset, results))
    assert "iou_type" not in message


@pytest.mark.parametrize(("step", "has_sizes"), [(1, True), (5, True), (1, False)])
def test_camera_trap_relative_boxes_are_scaled(step, has_sizes):
    dataset, results = make_dataset()
    expected = compute_coco_metrics(dataset, results)
    for record in dataset["annotations"][::step]:
        record["bbox_relative"] = np.divide(record.pop("bbox"), IMAGE_SIZE * 2).tolist()
    if not has_sizes:
        dataset["images"] = [{"id": image["id"]} for image in dataset["images"]]
    assert_scores(expected, dataset, results, image_sizes=None if has_sizes else IMAGE_SIZE)


def make_rotated_dataset(index, degrees):
    dataset, results = make_dataset()
    for record in dataset["annotations"]:
        record |= {"segmentation": [], "attributes": {"occluded": False, "rotation": 0.0}}
    dataset["annotations"][index]["attributes"]["rotation"] = degrees
    return dataset, results


@pytest.mark.parametrize("index", [0, 17, 35])
def test_cvat_rotation_is_rejected_for_boxes(index):
    message = get_error_message(*make_rotated_dataset(index, 0.5))
    assert f"annotation {index + 1} " in message
    assert "iou_type='obb'" in message


@pytest.mark.parametrize("degrees", [0, 180.0])
def test_cvat_rotation_that_preserves_the_box_is_accepted(degrees):
    assert_scores(compute_coco_metrics(*make_dataset()), *make_rotated_dataset(3, degrees))


def test_cvat_rotation_has_an_option_for_each_reading():
    dataset, results = make_rotated_dataset(17, 90)
    assert_scores(compute_coco_metrics(dataset, results), dataset, results, gt_layout="xywh")
    upright = make_dataset()[0]
    x, y, width, height = upright["annotations"][17]["bbox"]
    shift = (width - height) / 2
    upright["annotations"][17]["bbox"] = [x + shift, y - shift, height, width]
    assert_scores(compute_coco_metrics(upright, results), dataset, results, gt_format="cvat-coco")


def test_cvat_rotation_is_clockwise_about_the_centre():
    dataset, _ = make_rotated_dataset(0, np.degrees(np.arctan2(3, 4)).item())
    dataset["annotations"][0]["bbox"] = [40, 45, 20, 10]
    corners = detbench.read_ground_truth(dataset, iou_type="obb").shapes.points[0]
    assert corners.ravel().tolist() == approx([45, 40, 61, 52, 55, 60, 39, 48], 1e-9)


@pytest.mark.parametrize("iou_type", ["bbox", "obb"])
def test_bbox_with_an_angle_is_rejected(iou_type):
    dataset, results = make_dataset()
    for record in dataset["annotations"]:
        record["bbox"].append(30)
    assert "poly" in get_error_message(dataset, results, iou_type=iou_type)


def test_second_polygon_of_an_oriented_box_is_not_dropped():
    dataset, results = make_dataset_with_shapes(0, "obb")
    record = dataset["annotations"][0]
    record["segmentation"] = [record.pop("poly")] * 2
    assert "annotation 1 " in get_error_message(dataset, results, iou_type="obb")


def make_triangle_dataset():
    dataset, results = make_dataset()
    for record in (*dataset["annotations"], *results):
        x, y, width, height = record["bbox"]
        record["segmentation"] = [[x, y, x + width, y, x, y + height]]
    return dataset, results


@pytest.mark.parametrize("shape", [(6,), (3, 2)])
def test_polygon_without_its_outer_list_is_read(shape):
    dataset, results = make_triangle_dataset()
    expected = compute_coco_metrics(dataset, results, iou_type="segm")
    for record in dataset["annotations"]:
        record["segmentation"] = np.reshape(record["segmentation"], shape).tolist()
    assert_scores(expected, dataset, results, iou_type="segm")


@pytest.mark.parametrize("value", [[], [[1, 2, 30, 40]], [1, 2, 30, 40], [[1, 2, 9, 2, 9, 9, 1]]])
def test_malformed_polygon_is_reported_with_its_number(value):
    dataset, results = make_triangle_dataset()
    dataset["annotations"][6]["segmentation"] = value
    assert "polygon" in (message := get_error_message(dataset, results, iou_type="segm"))
    assert "annotation 7 " in message


@pytest.mark.parametrize("seed", range(6))
def test_num_keypoints_decides_which_objects_are_ignored(seed):
    dataset, results = make_dataset_with_shapes(seed, "keypoints")
    original = detbench.read_ground_truth(dataset, iou_type="keypoints")
    for record in dataset["annotations"][::3]:
        record["num_keypoints"] = 0 if record["num_keypoints"] else 1
    ground_truth = detbench.read_ground_truth(dataset, iou_type="keypoints")
    assert_scores(
        compute_coco_metrics(dataset, results, iou_type="keypoints"), ground_truth, results
    )
    assert ground_truth.content_hash != original.content_hash
    restored = detbench.Keypoints(ground_truth.shapes[1:].to_builtins())
    expected = [record["num_keypoints"] == 0 for record in dataset["annotations"][1:]]
    assert restored.find_unlabelled_rows().tolist() == expected


def test_assumed_area_of_keypoints_has_a_notice():
    dataset, results = make_dataset_with_shapes(1, "keypoints")
    for record in dataset["annotations"]:
        record["area"] = record["bbox"][2] * record["bbox"][3]
    expected = compute_coco_metrics(dataset, results, iou_type="keypoints")
    for record in dataset["annotations"]:
        del record["area"]
    assert "area" in assert_scores(expected, dataset, results, iou_type="keypoints")


@pytest.mark.parametrize(
    "file_names",
    [
        ["10.png", "12.png", "11.png", "14.png", "15.png", "13.png"],
        ["010.png", "11.png", "12.png", "13.png", "14.png", "15.png"],
        ["1.png", "01.png", "1.jpg", "2.png", "3.png", "4.png"],
    ],
)
def test_file_name_of_a_result_selects_its_image(file_names):
    dataset, results = make_dataset()
    results.sort(key=lambda record: record["image_id"])
    expected = compute_coco_metrics(dataset, results)
    for image, name in zip(dataset["images"], file_names):
        image["file_name"] = name
    for record in results:
        name = file_names[record["image_id"] - 10]
        record |= {"image_id": int(name[:-4]), "file_name": name}
    assert_scores(expected, dataset, results)


def test_file_name_that_the_ground_truth_lacks_leaves_pairing_to_the_ids():
    dataset, results = make_dataset()
    named_results = [record | {"file_name": f"x{record['image_id']}.png"} for record in results]
    assert_scores(compute_coco_metrics(dataset, results), dataset, named_results)


def write_crowdhuman(path, records):
    return write_file(path, "\n".join(map(json.dumps, records)))


CROWDHUMAN_IMAGE = {"ID": "a", "gtboxes": [{"tag": "person", "fbox": [10, 10, 40, 100]}]}


def test_crowdhuman_image_without_boxes_is_not_reported_as_swapped():
    path = write_crowdhuman("gt.odgt", [CROWDHUMAN_IMAGE, {"ID": "b"}])
    assert "record 2" in (message := get_error_message(path, call=detbench.read_ground_truth))
    assert "swapped" not in message


def test_crowdhuman_detections_with_several_tags_have_a_notice():
    boxes = [{"box": [10, 10, 40, 100 / tag], "score": 1 / tag, "tag": tag} for tag in (1, 2)]
    ground_truth = write_crowdhuman("gt.odgt", [CROWDHUMAN_IMAGE])
    result = detbench.evaluate(
        ground_truth, [{"ID": "a", "dtboxes": boxes}], image_sizes=(640, 480)
    )
    assert "tags 1, 2" in " ".join(result.notices)
