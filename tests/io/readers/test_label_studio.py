"""Regions and predictions in Label Studio's JSON export."""

import base64
import io
from itertools import groupby

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import detbench
from support import approx, get_error_message

DETECTION = {"image_id": "x", "category_id": "car", "bbox": [10, 10, 40, 40], "score": 0.9}
BOX = {"x": 5, "y": 10, "width": 20, "height": 40}  # [10, 10, 50, 50] in pixels
SIZE = {"original_width": 200, "original_height": 100}


def build_region(region_type="rectanglelabels", value=BOX, size=SIZE, **fields):
    return {"id": "r", "type": region_type, "value": value | {region_type: ["car"]}} | size | fields


def build_task(regions, stem="x", predictions=(), **fields):
    return {
        "data": {"image": f"/data/upload/1/0a1b2c3d-{stem}.jpg"},
        "annotations": [{"result": regions, **fields}],
        "predictions": list(predictions),
    }


def encode_bitmask_url():
    image, buffer = Image.new("RGBA", (200, 100)), io.BytesIO()
    image.paste((255, 0, 0, 255), (120, 20, 160, 60))
    image.save(buffer, "PNG")
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def encode_brush(values, uses_literals):
    """Encode 8-bit `values` as one literal run, or as repeated runs, with 16-bit lengths."""
    bits = f"{len(values):032b}{7:05b}" + "1111" * 4
    if uses_literals:
        bits += f"000{len(values) - 1:016b}" + "".join(f"{value:08b}" for value in values)
    else:
        bits += "".join(f"111{len([*run]) - 1:016b}{value:08b}" for value, run in groupby(values))
    return [int(bits[start : start + 8].ljust(8, "0"), 2) for start in range(0, len(bits), 8)]


VERTICES = [{"x": x, "y": y} for x, y in ((50, 10), (80, 10), (80, 60))]
ELLIPSE = {"x": 50, "y": 50, "radiusX": 10, "radiusY": 10}


@pytest.mark.parametrize(
    ("region_type", "value", "expected"),
    [
        ("vectorlabels", {"vertices": VERTICES, "closed": True}, [100, 10, 160, 60]),
        ("bitmasklabels", {"imageDataURL": encode_bitmask_url()}, [120, 20, 160, 60]),
        ("ellipselabels", ELLIPSE, [80, 40, 120, 60]),
        ("ellipselabels", ELLIPSE | {"rotation": 90}, [90, 30, 110, 70]),
    ],
)
def test_region_gives_its_bounds(read_corners, region_type, value, expected):
    assert read_corners([build_task([build_region(region_type, value)])]) == approx(expected)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.sets(st.tuples(st.integers(0, 6), st.integers(0, 4)), min_size=1), st.booleans())
def test_brush_gives_the_bounds_of_its_pixels(pixels, uses_literals):
    xs, ys = zip(*pixels)
    image = np.zeros((5, 7, 4), int)
    image[ys, xs] = 255
    value = {"rle": encode_brush(image.ravel().tolist(), uses_literals)}
    region = build_region("brushlabels", value, {"original_width": 7, "original_height": 5})
    boxes = detbench.read_ground_truth([build_task([region])], as_given=True).convert_boxes("xyxy")
    assert boxes.tolist() == [[min(xs), min(ys), max(xs) + 1, max(ys) + 1]]


@pytest.mark.parametrize(
    ("region", "expected"),
    [
        (build_region("videorectangle"), "videorectangle"),
        (build_region("labels", id="other"), "without a shape"),
        (build_region("brushlabels", {"rle": [1, 2]}), "cannot be decoded"),
        (build_region("bitmasklabels", {"imageDataURL": "a,b"}), "cannot be decoded"),
        (build_region(to_name="second image"), "several images"),
    ],
)
def test_unusable_region_is_rejected(region, expected):
    assert expected in get_error_message([build_task([build_region(), region])], [])


def test_regions_without_an_area_are_counted():
    regions = [build_region(), build_region("vectorlabels", {"vertices": VERTICES})]
    notices = detbench.read_ground_truth([build_task(regions)]).provenance.notices
    assert "Left out 1 open vector shape." in notices


@pytest.mark.parametrize(("tag", "choice"), [("flags", "Difficult"), ("difficult", "yes")])
def test_choice_marks_region_as_difficult(tag, choice):
    flag = {"id": "r", "type": "choices", "from_name": tag, "value": {"choices": [choice]}}
    tasks = [build_task([build_region(), flag, build_region(id="other")])]
    assert detbench.read_ground_truth(tasks).difficult.tolist() == [True, False]


def test_null_result_is_accepted():
    tasks = [build_task([build_region()]), build_task(None, "y", was_cancelled=True)]
    assert detbench.evaluate(tasks, [DETECTION]).metrics["AP"] == approx(1)


@pytest.mark.parametrize("size", [SIZE, {}])
def test_export_holds_ground_truth_and_detections(size):
    false_positive = build_region(value=BOX | {"x": 70, "score": 0.9}, size=size)
    predictions = [{"result": [false_positive, build_region(size=size, score=0.8)], "score": 0.1}]
    tasks = [
        build_task([build_region()], "x", predictions),
        build_task([], "unannotated", predictions, was_cancelled=True),
    ]
    result = detbench.evaluate(tasks, tasks)
    assert result.metrics["AP"] == approx(1 / 2)
    assert "Left out the predictions of 1 task not yet annotated." in result.notices


@pytest.mark.parametrize(
    ("predictions", "expected"),
    [
        ([], "no scores"),
        ([17], "only the ids"),
        ([{"result": [build_region()]}], "without a score"),
        ([{"model_version": "a"}, {"model_version": "b"}], "'a', 'b'"),
    ],
)
def test_unusable_predictions_are_rejected(predictions, expected):
    tasks = [build_task([build_region()], "x", predictions)]
    assert expected in get_error_message(tasks, tasks)


def test_results_with_the_key_annotations_are_not_tasks():
    detections = [DETECTION | {"annotations": [], "predictions": [1]}]
    assert detbench.evaluate([build_task([build_region()])], detections).metrics["AP"] == approx(1)
