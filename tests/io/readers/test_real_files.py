"""Files that real annotation tools and detectors exported."""

import shutil

import pytest

import detbench
from support import approx, get_error_message, load_json

# Counted in the files' text, with no reader.
BOX_COUNTS = {
    "cvat/street_images.xml": 125,
    "cvat/traffic_video_tracks.xml": 1740,  # 11 more are outside the frame
    "label-studio/converter_data.json": 4,  # one task was annotated twice
    "label-studio/converter_data_obb.json": 25,
    "label-studio/converter_data_polygons.json": 1,
    "labelme/bbox_detection": 9,
    "labelme/instance_segmentation": 12,  # 18 polygons: 2 ignored, 6 that are parts of 2 objects
    "labelme/tutorial": 4,
    "roboflow/chess_valid_annotations.coco.json": 386,
    "roboflow/facemask_test_annotations_retinanet.csv": 502,
    "roboflow/roadsigns_test_annotations.csv": 20,
    "voc-xml/bccd": 85,
    "voc-xml/raccoon": 5,
    "voc-xml/raccoon/test_labels.csv": 44,
    "../coco2017-5000-yolo-labels/coco2017val-yolo-labels.tar.gz": 36_335,
}


@pytest.mark.parametrize(("path", "box_count"), BOX_COUNTS.items())
def test_tool_export_has_expected_box_count(data_directory, path, box_count):
    assert len(detbench.read_ground_truth(data_directory / "tool-exports" / path)) == box_count


def round_ap_percentages(result):
    return [round(100 * result.metrics[name], 2) for name in ("AP_allpoint", "AP_11point")]


@pytest.mark.parametrize("variant", ["", "_rel"])
def test_padilla_sample_matches_published_ap(data_directory, working_directory, variant):
    shutil.unpack_archive(data_directory / "padilla-sample/sample.tar.gz")
    inputs = f"groundtruths{variant}", f"detections{variant}", "voc12"
    options = {"image_sizes": "200x200"} if variant else {}
    assert round_ap_percentages(detbench.evaluate(*inputs, iou=0.3, **options)) == [24.57, 26.84]


@pytest.mark.parametrize("ground_truth", ["gts_vocpascal_format", "gts_coco_format"])
@pytest.mark.parametrize(
    "layout",
    [
        "coco_format",
        *(
            f"{label}_{box}"
            for label in ("classname", "classid")
            for box in ("abs_xywh", "abs_xyx2y2", "rel_xcycwh")
        ),
    ],
)
def test_padilla_review_matches_published_ap(
    data_directory, working_directory, ground_truth, layout
):
    shutil.unpack_archive(data_directory / "padilla-review/toyexample.tar.gz")
    inputs, options = (f"toyexample/{ground_truth}", f"toyexample/dets_{layout}", "voc12"), {}
    if layout == "classid_rel_xcycwh":
        assert "`dt_layout='cxcywh,score-first'`" in get_error_message(*inputs)
        options["dt_layout"] = "cxcywh,score-first"
    if "classid" in layout:
        assert "`class_map" in get_error_message(*inputs, **options)
        options["class_map"] = "toyexample/voc.names"
    assert round_ap_percentages(detbench.evaluate(*inputs, **options)) == [89.58, 88.64]

    # The publisher's tool rounds to integer pixels, which takes one normalised box below IoU 0.75.
    objects = detbench.read_ground_truth(inputs[0])
    detections = detbench.read_detections(inputs[1], objects, **options)
    columns = {
        "image_ids": detections.image_ids,
        "labels": detections.labels,
        "scores": detections.scores,
    }
    if "rel" in layout:
        detections = detbench.Detections(
            **columns, boxes=detections.convert_boxes("xyxy").round(), box_format="xyxy"
        )
    assert round_ap_percentages(detbench.evaluate(objects, detections, "voc12", iou=0.75)) == [
        50.97,
        49.24,
    ]


@pytest.mark.parametrize(("run", "offset"), [("catdog", 0), ("cars", -1)])
def test_ultralytics_run_matches_reference_metrics(data_directory, run, offset):
    archive = data_directory / f"ultralytics-runs/{run}.tar.gz"
    if offset:
        assert "`class_offset=-1`" in get_error_message(archive, archive)
    result = detbench.evaluate(archive, archive, class_offset=offset).to_json()
    for name, value in load_json(
        data_directory / f"ultralytics-runs/{run}_expected_computed.json"
    ).items():
        assert result["metrics"][name] == (None if value == -1 else approx(value))


def test_yolov5s_class_ids_require_class_map(data_directory):
    directory = data_directory / "coco128-yolov5s"
    inputs = directory / "instances_coco128.json", directory / "yolov5s_predictions.json"
    assert "`class_map='coco80'`" in get_error_message(*inputs)
    expected = load_json(directory / "expected.json")[0]["pycocotools_2_0_11"]
    assert detbench.evaluate(*inputs, class_map="coco80").metrics == approx(expected)
    with_labels = directory / "labels.tar.gz", directory / "yolov5s_coco_ids.json"
    assert "`class_map='coco91'`" in get_error_message(*with_labels, image_sizes=inputs[0])
