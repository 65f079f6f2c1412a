"""Mask and keypoint scores equal those of pycocotools, and invalid shapes are rejected."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import detbench
from detbench import compat
from oracles import replace_undefined_with_nan, run_pycocotools
from support import approx, get_error_message, load_json, write_file
from synthetic_shapes import make_dataset_with_shapes


def assert_results_identical(result, expected):
    np.testing.assert_array_equal(
        list(result.metrics.values()), replace_undefined_with_nan(expected.stats)
    )
    np.testing.assert_array_equal(
        result.precision, replace_undefined_with_nan(expected.eval["precision"])
    )


@pytest.mark.parametrize("iou_type", ["segm", "keypoints"])
@pytest.mark.parametrize("seed", range(30))
def test_generated_cases_are_bit_identical_to_pycocotools(iou_type, seed, tmp_path):
    dataset, results = make_dataset_with_shapes(seed, iou_type, boxes=seed % 2)
    files = write_file(tmp_path / "gt.json", dataset), write_file(tmp_path / "dt.json", results)
    expected = run_pycocotools(dataset, results, iou_type=iou_type)
    assert_results_identical(detbench.evaluate(*files, iou_type=iou_type), expected)

    ground_truth = compat.COCO(str(files[0]))
    evaluator = compat.COCOeval(ground_truth, ground_truth.loadRes(str(files[1])), iou_type)
    evaluator.evaluate()
    evaluator.accumulate()
    evaluator.summarize()
    np.testing.assert_array_equal(evaluator.stats, expected.stats)
    np.testing.assert_array_equal(evaluator.eval["scores"], expected.eval["scores"])


@pytest.mark.parametrize("dataset_name", ["coco2014-100-fake", "keypoints-small"])
def test_real_files_are_bit_identical_to_pycocotools(data_directory, dataset_name):
    directory = data_directory / dataset_name
    for case in load_json(directory / "expected.json"):
        files = directory / case["gt"], directory / case["dt"]
        iou_type = case["iou_type"]
        result = detbench.evaluate(*files, iou_type=iou_type)
        assert_results_identical(result, run_pycocotools(*map(load_json, files), iou_type=iou_type))
        recorded = replace_undefined_with_nan([*case["pycocotools_2_0_11"].values()]).tolist()
        # The rounding of NumPy's sums varies by version.
        assert list(result.metrics.values()) == approx(recorded, 1e-15)


def test_custom_keypoint_count_requires_sigmas():
    dataset, results = make_dataset_with_shapes(3, "keypoints", points=4)
    assert "`sigmas" in get_error_message(dataset, results, iou_type="keypoints")
    sigmas = [0.05, 0.1, 0.02, 0.2]
    expected = run_pycocotools(
        dataset, results, iou_type="keypoints", kpt_oks_sigmas=np.array(sigmas)
    )
    result = detbench.evaluate(dataset, results, iou_type="keypoints", sigmas=sigmas)
    assert_results_identical(result, expected)
    assert "sigmas:0.05,0.1,0.02,0.2" in result.signature


@pytest.mark.parametrize("iou_type", ["segm", "keypoints"])
def test_detections_without_boxes_are_rejected_for_bbox_iou_type(iou_type):
    dataset, results = make_dataset_with_shapes(1, iou_type)
    assert "`iou_type" in get_error_message(dataset, results)
    ground_truth = detbench.read_ground_truth(dataset, iou_type=iou_type)
    detections = detbench.read_detections(results, ground_truth, iou_type=iou_type)
    assert "not scored as boxes" in get_error_message(ground_truth, detections, iou_type="bbox")


@pytest.mark.parametrize("counts", ["", "0", "zzzzzzzzzzzzzzzzzz", "é", [5, -1], [2**40]])
def test_corrupt_rle_error_names_record(counts):
    dataset, results = make_dataset_with_shapes(1, "segm")
    results[0]["segmentation"]["counts"] = counts
    assert "record 1" in get_error_message(dataset, results, iou_type="segm")


def test_mask_size_mismatch_error_names_both_sizes():
    dataset, results = make_dataset_with_shapes(1, "segm")
    for record in results:
        record["segmentation"] = {"size": [480, 640], "counts": [0, 480 * 640]}
    message = get_error_message(dataset, results, iou_type="segm")
    image = dataset["images"][0]  # all images have the same size
    assert f"mask is 640x480, but its image is {image['width']}x{image['height']}" in message
    assert "Resize" in message


@given(st.integers(1, 40), st.integers(1, 40), st.data())
def test_rle_area_and_bounds_equal_those_of_decoded_pixels(height, width, data):
    boundaries = sorted(data.draw(st.lists(st.integers(0, height * width), max_size=12)))
    runs = np.diff([0, *boundaries, height * width])  # a run can have length 0
    pixels = (np.arange(len(runs)) % 2).repeat(runs).reshape(width, height)
    xs, ys = np.nonzero(pixels)
    masks = detbench.Masks([{"size": [height, width], "counts": runs.tolist()}])
    expected_bounds = [xs.min(), ys.min(), np.ptp(xs) + 1, np.ptp(ys) + 1] if len(xs) else [0] * 4
    assert (masks.find_invalid_rows()[0], masks.compute_areas()[0]) == (False, len(xs))
    assert masks.compute_bounds()[0].tolist() == expected_bounds


def test_keypoint_count_error_names_only_invalid_record():
    dataset, results = make_dataset_with_shapes(1, "keypoints")
    results = [{**results[0], "score": score / 10} for score in range(5)]
    results[3]["keypoints"] = results[3]["keypoints"][:-3]
    message = get_error_message(dataset, results, iou_type="keypoints")
    assert "record 4" in message
    assert message.count("\n- ") == 1


@pytest.mark.parametrize("size_count", [1, 3])
def test_masks_raise_input_error_unless_there_is_one_size_per_mask(size_count):
    triangle = [[0, 0, 8, 0, 8, 8]]
    with pytest.raises(detbench.InputError, match=f"got {size_count} for 2"):
        detbench.Masks([triangle, triangle], [(10, 10)] * size_count)


@pytest.mark.parametrize("masks", [5, {"a": 1}, [[[1, 0], [1]]], [{"size": [2, 2]}]])
def test_masks_raise_input_error_for_other_types(masks):
    with pytest.raises(detbench.InputError):
        detbench.Masks(masks)


def test_masks_cannot_be_indexed_along_a_second_axis():
    with pytest.raises(detbench.InputError, match="rows"):
        detbench.Masks(np.ones((3, 4, 4), bool))[:, :2]


def test_keypoints_raise_input_error_for_empty_rows():
    with pytest.raises(detbench.InputError, match="non-zero length"):
        detbench.Keypoints([[], []])
