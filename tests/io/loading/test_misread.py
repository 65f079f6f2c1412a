"""Boxes in another coordinate frame are rejected, and the options in the error restore the AP."""

import math
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import detbench
from detbench.io.loading.transform import Transform
from oracles import compute_coco_metrics
from support import approx, build_containers, get_error_message, load_json, write_file
from synthetic import get_metric_values

MIXED_SIZES = ((640, 480), (480, 640), (500, 375), (1280, 600), (640, 427), (300, 300))


def generate_dataset(image_count=30, jitter=0.02, image_sizes=MIXED_SIZES, seed=0):
    """Return 3 objects per image, each with a detection offset by `jitter` of its size."""
    rng = np.random.default_rng(seed)
    dataset = {"images": [], "annotations": [], "categories": [{"id": 0, "name": "car"}]}
    results = []
    for image_id in range(image_count):
        width, height = image_size = image_sizes[image_id % len(image_sizes)]
        dataset["images"].append(
            {"id": image_id, "file_name": f"im{image_id}.jpg", "width": width, "height": height}
        )
        for _ in range(3):
            size = rng.uniform(0.1, 0.3, 2) * image_size
            corner = rng.uniform(0.05, 0.95, 2) * (image_size - size)
            record = {"image_id": image_id, "category_id": 0}
            dataset["annotations"].append(
                record
                | {"id": len(results) + 1, "bbox": [*corner.tolist(), *size.tolist()]}
                | {"area": float(size.prod()), "iscrowd": 0}
            )
            corner += rng.normal(0, jitter, 2) * size
            results.append(
                record | {"bbox": [*corner.tolist(), *size.tolist()], "score": rng.random()}
            )
    return dataset, results


def transform_boxes(dataset, results, transform):
    """Replace each box with `transform(xywh, width, height)`."""
    sizes = {image["id"]: (image["width"], image["height"]) for image in dataset["images"]}
    return [row | {"bbox": transform(row["bbox"], *sizes[row["image_id"]])} for row in results]


def scale_box(box, x_scale, y_scale=None, x_padding=0, y_padding=0):
    x, y, width, height = box
    y_scale = y_scale or x_scale
    return [x * x_scale + x_padding, y * y_scale + y_padding, width * x_scale, height * y_scale]


def letterbox_box(box, width, height, canvas_width, canvas_height):
    scale = min(canvas_width / width, canvas_height / height)
    padding = (canvas_width - width * scale) / 2, (canvas_height - height * scale) / 2
    return scale_box(box, scale, scale, *padding)


def letterbox_to_stride(box, width, height):
    scale = 640 / max(width, height)
    canvas = (32 * math.ceil(round(side * scale) / 32) for side in (width, height))
    return letterbox_box(box, width, height, *canvas)


def convert_to_yxyx(box):
    x, y, width, height = box
    return [y, x, y + height, x + width]


def shift_box(box, fraction, size_ratio=1):
    x, y, width, height = box
    offset = fraction + (1 - size_ratio) / 2
    return [x + offset * width, y + offset * height, width * size_ratio, height * size_ratio]


def parse_hint(message):
    return dict(re.findall(r"`(dt_\w+)='(.*?)'`", message))


# (dt_layout, dt_transform) -> the function that produces such boxes.
MISREADS = {
    (None, "yx"): lambda b, w, h: [b[1], b[0], b[3], b[2]],
    (None, "scale:2"): lambda b, w, h: scale_box(b, 2),
    (None, "scale:0.5x2"): lambda b, w, h: scale_box(b, 0.5, 2),
    (None, "stretch:640"): lambda b, w, h: scale_box(b, 640 / w, 640 / h),
    (None, "stretch:100"): lambda b, w, h: scale_box(b, 100 / w, 100 / h),
    (None, "stretch:512x288"): lambda b, w, h: scale_box(b, 512 / w, 288 / h),
    (None, "short-side:800"): lambda b, w, h: scale_box(b, 800 / min(w, h)),
    (None, "short-side:800x1333"): lambda b, w, h: scale_box(
        b, min(800 / min(w, h), 1333 / max(w, h))
    ),
    (None, "letterbox:640"): lambda b, w, h: letterbox_box(b, w, h, 640, 640),
    (None, "letterbox:640x384"): lambda b, w, h: letterbox_box(b, w, h, 640, 384),
    (None, "letterbox-top-left:416"): lambda b, w, h: scale_box(b, 416 / max(w, h)),
    (None, "letterbox-rect:640"): letterbox_to_stride,
    (None, "swapped-size"): lambda b, w, h: scale_box(b, h / w, w / h),
    ("xyxy", "yx,stretch:1000"): lambda b, w, h: convert_to_yxyx(scale_box(b, 1000 / w, 1000 / h)),
    ("cxcywh", "letterbox:416"): lambda b, w, h: shift_box(letterbox_box(b, w, h, 416, 416), 0.5),
    ("cxcywh,normalised", None): lambda b, w, h: shift_box(scale_box(b, 1 / w, 1 / h), 0.5),
    ("xyxy,normalised", "yx"): lambda b, w, h: convert_to_yxyx(scale_box(b, 1 / w, 1 / h)),
    ("normalised", "letterbox:1"): lambda b, w, h: letterbox_box(b, w, h, 1, 1),
    ("normalised", "swapped-size"): lambda b, w, h: scale_box(b, 1 / h, 1 / w),
}


@pytest.mark.parametrize(("layout", "transform"), MISREADS)
def test_hint_restores_metrics(layout, transform):
    dataset, results = generate_dataset()
    expected_metrics = compute_coco_metrics(dataset, results)
    misread_results = transform_boxes(dataset, results, MISREADS[layout, transform])
    options = parse_hint(get_error_message(dataset, misread_results))
    assert (options.get("dt_layout"), options.get("dt_transform")) == (layout, transform)
    for source in (misread_results, build_containers(dataset, misread_results)[1]):
        result = detbench.evaluate(dataset, source, **options)
        assert get_metric_values(result) == approx(expected_metrics)
        assert (f"|dt-transform:{transform}|" in result.signature) == bool(transform)
    as_given = detbench.evaluate(dataset, misread_results, as_given=True)
    assert get_metric_values(as_given) == approx(compute_coco_metrics(dataset, misread_results))


@pytest.mark.parametrize(
    ("misread", "expected_transform"),
    [
        ("yx", "yx"),
        ("scale:2", "scale:2"),
        ("stretch:640", "scale:1x1.25"),
        ("letterbox:640", "scale:1,pad:0x64"),
    ],
)
def test_hint_restores_metrics_without_image_sizes(misread, expected_transform):
    dataset, results = generate_dataset(image_sizes=[(640, 512)])
    inputs = build_containers(dataset, transform_boxes(dataset, results, MISREADS[None, misread]))
    message = get_error_message(*inputs[::-1], call=detbench.read_detections)
    assert parse_hint(message) == {"dt_transform": expected_transform}
    result = detbench.evaluate(*inputs, dt_transform=expected_transform)
    assert get_metric_values(result) == approx(compute_coco_metrics(dataset, results))


def test_error_requests_unknown_image_sizes():
    dataset, results = generate_dataset()
    results = transform_boxes(dataset, results, MISREADS[None, "stretch:640"])
    inputs = build_containers(dataset, results)
    assert "`image_sizes`" in get_error_message(*inputs)
    assert "`image_sizes`" in get_error_message(*inputs, dt_transform="stretch:640")


def test_cli_names_and_accepts_transform(run_cli, tmp_path):
    dataset, results = generate_dataset()
    results = transform_boxes(dataset, results, MISREADS[None, "letterbox:640"])
    inputs = write_file(tmp_path / "gt.json", dataset), write_file(tmp_path / "dt.json", results)
    message = " ".join(run_cli("eval", *inputs).stderr.split())
    assert "letterboxed to 640" in message
    assert "--dt-transform letterbox:640" in message
    assert run_cli("eval", *inputs, "--dt-transform", "letterbox:640").status == 0


def test_resize_of_a_minority_of_images_is_rejected():
    dataset, results = generate_dataset(image_sizes=[(640, 480)] * 3 + [(480, 640), (500, 375)])
    results = transform_boxes(dataset, results, lambda b, w, h: scale_box(b, 640 / max(w, h)))
    assert "'letterbox-top-left:640'" in get_error_message(dataset, results)


def test_wrong_options_are_reported():
    dataset, results = generate_dataset()
    assert "Omit `dt_transform`" in get_error_message(dataset, results, dt_transform="scale:2")
    assert (
        "`dt_layout='xywh'`" in detbench.evaluate(dataset, results, dt_layout="cxcywh").notices[0]
    )


def test_centre_boxes_of_weak_detector_are_rejected():
    dataset, results = generate_dataset(50, jitter=0.3)
    detbench.evaluate(dataset, results)
    centre_results = transform_boxes(dataset, results, lambda b, w, h: shift_box(b, 0.5))
    assert "`dt_layout='cxcywh'`" in get_error_message(dataset, centre_results)


def test_sizes_that_ignore_exif_rotation_are_rejected():
    dataset, results = generate_dataset(40, image_sizes=[(480, 640)])
    expected_metrics = compute_coco_metrics(dataset, results)
    results = transform_boxes(dataset, results, lambda b, w, h: scale_box(b, 1 / w, 1 / h))
    for image in dataset["images"][:6]:
        image |= {"width": 640, "height": 480}
    message = get_error_message(dataset, results, dt_layout="normalised")
    assert "width and height" in message
    assert "`image_sizes`" in message
    result = detbench.evaluate(dataset, results, dt_layout="normalised", image_sizes=(480, 640))
    assert get_metric_values(result) == approx(expected_metrics)


def test_hint_restores_oriented_boxes():
    dataset, results = generate_dataset()

    def build_columns(records):
        boxes = (record["bbox"] for record in records)
        corners = [[x, y, x + w, y, x + w, y + h, x, y + h] for x, y, w, h in boxes]
        image_ids = [record["image_id"] for record in records]
        return {"image_ids": image_ids, "labels": [0] * 90, "shapes": detbench.Quads(corners)}

    ground_truth = detbench.GroundTruth(
        **build_columns(dataset["annotations"]),
        image_sizes={image["id"]: (image["width"], image["height"]) for image in dataset["images"]},
    )
    detections = detbench.Detections(
        **build_columns(transform_boxes(dataset, results, MISREADS[None, "letterbox:640"])),
        scores=[record["score"] for record in results],
    )
    options = parse_hint(get_error_message(ground_truth, detections, "coco", iou_type="obb"))
    result = detbench.evaluate(ground_truth, detections, "coco", iou_type="obb", **options)
    assert result.metrics["AP"] == approx(compute_coco_metrics(dataset, results)[0])


@settings(max_examples=60)
@given(
    seed=st.integers(0, 1000),
    image_count=st.sampled_from([1, 3, 10, 50]),
    image_sizes=st.sampled_from([MIXED_SIZES, MIXED_SIZES[:1]]),
    jitter=st.sampled_from([0, 0.05, 0.15, 0.3, 3]),
    shift=st.floats(-0.3, 0.3),
    size_ratio=st.floats(0.7, 1.4),
)
def test_weak_and_biased_detectors_pass(seed, image_count, image_sizes, jitter, shift, size_ratio):
    dataset, results = generate_dataset(image_count, jitter, image_sizes, seed)
    results = transform_boxes(dataset, results, lambda b, w, h: shift_box(b, shift, size_ratio))
    detections = detbench.read_detections(results, detbench.read_ground_truth(dataset))
    assert detections.boxes.tolist() == [record["bbox"] for record in results]


@pytest.mark.parametrize("misread", ["stretch:640", "letterbox:640", "short-side:800x1333"])
def test_hint_restores_published_ap_of_yolov8n(data_directory, misread):
    directory = data_directory / "coco2017-500-yolov8n"
    dataset = load_json(directory / "instances_val2017_subset.json")
    results = load_json(directory / "yolov8n_pytorch_640.json")
    results = transform_boxes(dataset, results, MISREADS[None, misread])
    options = parse_hint(get_error_message(dataset, results))
    assert options == {"dt_transform": misread}
    assert detbench.evaluate(dataset, results, **options).metrics["AP"] == approx(0.32978, 1e-5)


@pytest.mark.parametrize("text", [transform for _, transform in MISREADS if transform])
def test_transform_round_trips_through_text(text):
    assert str(Transform.parse(f" {text.upper()} ")) == text


@pytest.mark.parametrize(
    "text",
    [
        "letterbox",
        "scale:0",
        "scale:nan",
        "scale:1x2x3",
        "crop:640",
        "swapped-size:2",
        "scale:2,stretch:640",
        "letterbox:640,pad:0x8",
        "pad:8",
    ],
)
def test_invalid_transform_is_rejected(text):
    assert "Correct `dt_transform`" in get_error_message(*generate_dataset(1), dt_transform=text)
