"""`evaluate_shards` gives the result of `evaluate` on the joined shards."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import detbench
from misread import apply_fault, make_dataset
from oracles import compute_coco_metrics
from support import GROUND_TRUTH, MEDIUM, STRONG, approx, get_error_message, load_json, write_file


def write_shards(records):
    """Write three shards. Image 1 is in two of them, and image 60 in none."""
    shard_images = [range(1, 20), range(20, 40), [*range(40, 60), 1]]
    return [
        write_file(f"{index}.json", [record for record in records if record["image_id"] in images])
        for index, images in enumerate(shard_images)
    ]


def test_shards_give_same_result_as_one_file(working_directory, run_cli, assert_same_result):
    records = [record for record in load_json(MEDIUM) if record["image_id"] != 60]
    expected, shards = detbench.evaluate(GROUND_TRUTH, records), write_shards(records)
    with ThreadPoolExecutor(2) as executor:
        actual = detbench.evaluate_shards(GROUND_TRUTH, shards, executor=executor)
    assert_same_result(actual, expected)
    assert f"{100 * expected.metrics['AP']:.1f}" in run_cli("eval", GROUND_TRUTH, *shards).stdout


def test_eval_command_suggests_compare_for_conflicting_shards(run_cli):
    assert "compare" in run_cli("eval", GROUND_TRUTH, STRONG, MEDIUM).stderr


def test_equal_scores_rank_as_in_concatenated_shards(assert_same_result):
    tied = [{**record, "score": round(record["score"], 1)} for record in load_json(MEDIUM)[::-1]]
    by_line = detbench.evaluate(GROUND_TRUTH, tied, "voc12")
    assert_same_result(detbench.evaluate_shards(GROUND_TRUTH, [tied], "voc12"), by_line)

    shards = [[record for record in tied if record["image_id"] % 2 == index] for index in range(2)]
    actual = detbench.evaluate_shards(GROUND_TRUTH, shards, "voc12")
    assert_same_result(actual, detbench.evaluate(GROUND_TRUTH, [*shards[0], *shards[1]], "voc12"))
    assert any("order of the shards" in notice for notice in actual.notices)


@pytest.mark.parametrize(("image_order", "expected_ap"), [((1, 2), 1), ((2, 1), 0.5)])
def test_voc_tie_between_shards_ranks_by_shard_order(image_order, expected_ap):
    box = [10, 10, 50, 50]
    ground_truth = detbench.GroundTruth(
        image_ids=[1], labels=[1], boxes=[box], box_format="xywh", images=[1, 2]
    )
    shards = [
        [{"image_id": image, "category_id": 1, "bbox": box, "score": 0.5}] for image in image_order
    ]
    assert detbench.evaluate_shards(ground_truth, shards, "voc12").metrics["AP"] == expected_ap


@pytest.mark.parametrize("change", [{"bbox": [1, 2, 30, 40]}, {"category_id": 4}])
def test_repeated_image_with_equal_scores_and_other_detections_raises_input_error(change):
    first, *others = make_dataset(0, 1)[1]
    shards = [[first | {"category_id": 1}, *others], [first | {"category_id": 1} | change, *others]]
    message = get_error_message(make_dataset(0, 1)[0], shards, call=detbench.evaluate_shards)
    assert "different detections" in message


@pytest.mark.parametrize(
    ("fault", "remedy"), [("xyxy", {"dt_layout": "xyxy"}), ("shifted", {"class_offset": -1})]
)
def test_misread_input_is_detected_in_shards_of_one_detection(fault, remedy):
    dataset, results = make_dataset(0, 30)
    correct = list({record["image_id"]: record for record in results}.values())
    shards = [[record] for record in apply_fault(correct, fault)]
    with pytest.raises(detbench.InputError) as error_info:
        detbench.evaluate_shards(dataset, shards)
    assert remedy.keys() <= set(error_info.value.options)
    actual = detbench.evaluate_shards(dataset, shards, **remedy)
    assert list(actual.metrics.values()) == approx(compute_coco_metrics(dataset, correct))
    detbench.evaluate_shards(dataset, shards, as_given=True)
