"""The formats that are declared over the reader of JSON records."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import detbench
from detbench.io.files.json_sample import read_sample
from detbench.io.files.memory import MemoryNode
from oracles import compute_coco_metrics
from support import approx, get_error_message, write_file
from synthetic import CLASS_NAMES, IMAGE_SIZE, get_metric_values, make_dataset
from synthetic_shapes import make_dataset_with_shapes

pytestmark = pytest.mark.usefixtures("working_directory")

DATASET, RESULTS = make_dataset()
SCALE = np.tile(IMAGE_SIZE, 2)
CORNER_KEYS = ("x1", "y1", "x2", "y2")


def group_by_image(records):
    """Return file name -> its records."""
    return {
        image["file_name"]: [record for record in records if record["image_id"] == image["id"]]
        for image in DATASET["images"]
    }


def get_corners(record):
    x, y, width, height = record["bbox"]
    return [x, y, x + width, y + height]


def get_centre_box(record):
    x, y, width, height = record["bbox"]
    return [x + width / 2, y + height / 2, width, height]


def get_class_name(record):
    return CLASS_NAMES[record["category_id"]]


def build_ultralytics_records(records, scale=1):
    return [
        {
            "name": get_class_name(record),
            "class": 2 - record["category_id"],  # the model numbers its classes in another order
            "confidence": record["score"],
            "box": dict(zip(CORNER_KEYS, np.divide(get_corners(record), scale).tolist())),
        }
        for record in records
    ]


def build_darknet(records=RESULTS):
    keys = ("center_x", "center_y", "width", "height")
    return [
        {
            "frame_id": number,
            "filename": f"data/obj/{name}",
            "objects": [
                {
                    "class_id": record["category_id"],
                    "name": get_class_name(record),
                    "relative_coordinates": dict(zip(keys, get_centre_box(record) / SCALE)),
                    "confidence": record["score"],
                }
                for record in image_records
            ],
        }
        for number, (name, image_records) in enumerate(group_by_image(records).items(), 1)
    ]


def build_megadetector(records=RESULTS):
    images = [
        {
            "file": name,
            "detections": [
                {
                    "category": str(record["category_id"] + 1),
                    "conf": record["score"],
                    "bbox": (record["bbox"] / SCALE).tolist(),
                }
                for record in image_records
            ],
        }
        for name, image_records in group_by_image(records).items()
    ]
    names = {str(number): name for number, name in enumerate(CLASS_NAMES, 1)}
    return {"images": images, "detection_categories": names, "info": {}}


def build_supervision(records=RESULTS):
    return [
        dict(zip(("x_min", "y_min", "x_max", "y_max"), get_corners(record)))
        | {"class_id": record["category_id"], "confidence": record["score"], "tracker_id": ""}
        | {"file_name": name}
        for name, image_records in group_by_image(records).items()
        for record in image_records
    ]


def build_createml(records=RESULTS, image_key="image", objects_key="annotations"):
    return [
        {
            image_key: name,
            objects_key: [
                {
                    "label": get_class_name(record),
                    "coordinates": dict(zip(("x", "y", "width", "height"), get_centre_box(record))),
                }
                | ({"confidence": record["score"]} if "score" in record else {})
                for record in image_records
            ],
        }
        for name, image_records in group_by_image(records).items()
    ]


def build_apple_createml(records=RESULTS):
    return build_createml(records, "imagefilename", "annotation")


def build_hugging_face(class_key="category"):
    return [
        {
            "file_name": name,
            "objects": {
                "bbox": [record["bbox"] for record in records],
                class_key: [record["category_id"] for record in records],
            },
        }
        for name, records in group_by_image(DATASET["annotations"]).items()
    ]


def to_json_lines(records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


def assert_matches_pycocotools(ground_truth, detections, results=RESULTS, **options):
    result = detbench.evaluate(ground_truth, detections, **options)
    assert get_metric_values(result) == approx(compute_coco_metrics(DATASET, results))
    return result


BUILDERS = [build_darknet, build_megadetector, build_supervision, build_apple_createml]


@pytest.mark.parametrize("build", BUILDERS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_detections_match_pycocotools(build, encoding):
    text = json.dumps(build(), indent=1, sort_keys=True, ensure_ascii=False)
    assert_matches_pycocotools(DATASET, write_file("dt.json", text.encode(encoding)))


@pytest.mark.parametrize("build", BUILDERS)
def test_detections_passed_as_ground_truth_are_reported_as_swapped(build):
    assert "swapped" in get_error_message(write_file("dt.json", build()), RESULTS)


@pytest.mark.parametrize("build", BUILDERS)
def test_detector_without_detections_scores_zero(build):
    assert detbench.evaluate(DATASET, write_file("dt.json", build([]))).metrics["AP"] == 0


@pytest.mark.parametrize("build", BUILDERS)
def test_truncated_file_is_rejected(build):
    text = json.dumps(build())
    assert "not valid JSON" in get_error_message(DATASET, write_file("dt.json", text[:-30]))


@pytest.mark.parametrize("scale", [1, SCALE])
@pytest.mark.parametrize("first_image_id", [10, 15])
def test_ultralytics_directory_matches_pycocotools(scale, first_image_id):
    results = [record for record in RESULTS if record["image_id"] >= first_image_id]
    for name, records in group_by_image(results).items():
        write_file(f"dt/{name[:-4]}.json", build_ultralytics_records(records, scale))
    assert_matches_pycocotools(DATASET, "dt", results)


def test_single_file_must_be_named_after_its_image():
    name, results = next(iter(group_by_image(RESULTS).items()))
    records = build_ultralytics_records(results)
    assert_matches_pycocotools(DATASET, write_file(f"{name}.json", records), results)
    assert "Name each file after its image" in get_error_message(
        DATASET, write_file("all.json", records)
    )


def write_ultralytics_shapes(iou_type):
    dataset, results = make_dataset_with_shapes(3, iou_type, boxes=True, tie_free=True)
    for image in dataset["images"]:
        records = []
        for result in (result for result in results if result["image_id"] == image["id"]):
            record = {"class": result["category_id"], "confidence": result["score"]}
            if iou_type == "obb":
                record["box"] = dict(zip((*CORNER_KEYS, "x3", "y3", "x4", "y4"), result["poly"]))
            else:
                record["box"] = dict(zip(CORNER_KEYS, get_corners(result)))
                record["keypoints"] = {"x": result[iou_type][::3], "y": result[iou_type][1::3]}
            records.append(record)
        write_file(f"dt/{image['id']}.json", records)
    return dataset, results


def test_ultralytics_keypoints_match_pycocotools():
    dataset, results = write_ultralytics_shapes("keypoints")
    result = detbench.evaluate(dataset, "dt", iou_type="keypoints")
    expected = compute_coco_metrics(dataset, results, iou_type="keypoints")
    assert get_metric_values(result) == approx(expected)


def test_ultralytics_oriented_vertices_are_not_read_as_corners():
    dataset, results = write_ultralytics_shapes("obb")
    assert "oriented boxes" in get_error_message(dataset, "dt")
    ground_truth = detbench.read_ground_truth(dataset, iou_type="obb")
    corners = detbench.read_detections("dt", ground_truth).shapes.points.reshape(-1, 8)
    assert sorted(corners.tolist()) == sorted(result["poly"] for result in results)
    for result in results:
        points = np.reshape(result["poly"], (4, 2))
        result["bbox"] = [*points.min(axis=0), *np.ptp(points, axis=0)]
    result = detbench.evaluate(dataset, "dt", iou_type="bbox")
    assert result.metrics["AP"] == approx(compute_coco_metrics(dataset, results)[0])


@pytest.mark.parametrize("has_image_files", [False, True])
def test_output_of_supervision_sink_matches_pycocotools(has_image_files):
    supervision = pytest.importorskip("supervision")

    def write_sink(path, records_by_name):
        with supervision.JSONSink(path) as sink:
            for name, records in records_by_name.items():
                detections = supervision.Detections(
                    np.array(list(map(get_corners, records))),
                    confidence=np.array([record["score"] for record in records]),
                    class_id=np.array([record["category_id"] + 7 for record in records]),
                    data={"class_name": np.array(list(map(get_class_name, records)))},
                )
                sink.append(detections, {} if has_image_files else {"file_name": name})

    if has_image_files:
        for name, records in group_by_image(RESULTS).items():
            write_sink(f"dt/{name[:-4]}.json", {name: records})
    else:
        write_sink("dt/all.json", group_by_image(RESULTS))
    assert_matches_pycocotools(DATASET, "dt")


@pytest.mark.parametrize(
    ("field_name", "expected"),
    [("file_name", "custom_data"), ("confidence", "without a score"), ("x_max", "without a box")],
)
def test_invalid_record_is_reported_with_its_number(field_name, expected):
    records = build_supervision()
    del records[30][field_name]
    message = get_error_message(DATASET, write_file("dt.json", records))
    assert expected in message
    assert "record 31" in message


def test_darknet_windows_paths_are_read():
    text = json.dumps(build_darknet(), ensure_ascii=False).replace("data/obj/", "C:\\new\\obj\\")
    assert_matches_pycocotools(DATASET, write_file("result.json", text))


def test_darknet_video_is_rejected():
    frames = [{"frame_id": 1, "objects": build_darknet()[0]["objects"]}]
    assert "video" in get_error_message(DATASET, frames)


@pytest.mark.parametrize("fields", [{}, {"detections": None}])
def test_megadetector_failure_is_counted(fields):
    document = build_megadetector()
    document["images"][0] = {"file": document["images"][0]["file"], "failure": "access", **fields}
    results = [record for record in RESULTS if record["image_id"] != 10]
    result = assert_matches_pycocotools(DATASET, document, results)
    assert "failed on 1 image" in " ".join(result.notices)


def test_megadetector_video_frames_are_not_merged():
    document = build_megadetector()
    document["images"][0]["detections"][0]["frame_number"] = 0
    assert "frame_number" in get_error_message(DATASET, document)


@pytest.mark.parametrize("has_image_files", [False, True])
def test_createml_ground_truth_matches_pycocotools(has_image_files):
    records = build_apple_createml(DATASET["annotations"])
    for index, content in enumerate([[r] for r in records] if has_image_files else [records]):
        write_file(f"gt/{index}.json", content)
    assert_matches_pycocotools("gt", build_createml(), dt_format="createml")


def test_createml_data_sets_in_one_directory_are_not_merged():
    for name in ("a", "b"):
        write_file(f"gt/{name}.json", build_apple_createml(DATASET["annotations"]))
    assert "2 sets" in get_error_message("gt", RESULTS)


@pytest.mark.parametrize("class_key", ["category", "categories"])
def test_hugging_face_metadata_matches_pycocotools(class_key):
    path = write_file("metadata.jsonl", to_json_lines(build_hugging_face(class_key)))
    assert_matches_pycocotools(path, build_supervision())


def test_hugging_face_background_images_and_crowds_are_read():
    records = build_hugging_face()
    records[0]["objects"]["iscrowd"] = [1, 0, 0, 0, 0, 0]
    empty = [{"file_name": f"{n}.png", "objects": {"bbox": [], "category": []}} for n in range(30)]
    ground_truth = detbench.read_ground_truth(write_file("m.jsonl", to_json_lines(empty + records)))
    assert (len(ground_truth.images), len(ground_truth), ground_truth.crowd.sum()) == (36, 36, 1)


def test_hugging_face_corners_need_a_layout():
    records = build_hugging_face()
    for objects in (record["objects"] for record in records):
        objects["bbox"] = [get_corners({"bbox": box}) for box in objects["bbox"]]
    path = write_file("metadata.jsonl", to_json_lines(records))
    assert "gt_layout='xyxy'" in get_error_message(path, build_supervision())
    assert_matches_pycocotools(path, build_supervision(), gt_layout="xyxy")


def test_hugging_face_lists_of_unequal_length_are_rejected():
    records = build_hugging_face()
    records[2]["objects"]["category"].pop()
    assert "record 3" in get_error_message(write_file("m.jsonl", to_json_lines(records)), RESULTS)


KEYS = st.text('ab"{[]},: ', max_size=3).filter(lambda key: '"' not in key)
VALUES = st.recursive(
    st.none() | st.integers(0, 9) | KEYS,
    lambda children: st.lists(children, max_size=3) | st.dictionaries(KEYS, children, max_size=3),
    max_leaves=8,
)


@settings(max_examples=60, derandomize=True)
@given(st.dictionaries(KEYS, VALUES), st.integers(1, 200))
def test_sample_of_truncated_object_has_its_first_keys(document, length):
    data = json.dumps(document).encode()
    sample = read_sample(MemoryNode.from_bytes("a", "a.json", data[:length]))
    assert sample.is_truncated == (length < len(data))
    assert list(sample.records[0]) == list(document)[: len(sample.records[0])]
    assert sample.is_truncated or sample.records == [document]


def test_missing_class_name_follows_from_the_class_id():
    frames = build_darknet()
    del frames[0]["objects"][0]["name"]
    assert_matches_pycocotools(DATASET, frames)


@pytest.mark.parametrize(("name", "text"), [("gt.jsonl", ""), ("gt.json", '{"images": [],}')])
def test_error_states_no_false_cause(name, text):
    message = get_error_message(write_file(name, text), RESULTS)
    assert "swapped" not in message
    assert "truncated" not in message
