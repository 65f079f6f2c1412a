"""`class_map` applies by id or name, and is an error where it has no effect or a wrong one."""

import pytest

import detbench
from support import GROUND_TRUTH, STRONG, approx, get_error_message, load_json

BOXES = [10, 10, 50, 50], [200, 200, 50, 50]


def build_dataset(labels, names, **fields):
    return {
        "images": [{"id": 1}],
        "categories": [{"id": key, "name": name} for key, name in names.items()],
        "annotations": [
            {"image_id": 1, "category_id": label, "bbox": box, **fields}
            for label, box in zip(labels, BOXES)
        ],
    }


def build_results(*labels):
    return build_dataset(labels, {}, score=0.9)["annotations"]


TWO_CARS = build_dataset([1, 1], {1: "car", 2: "bus", 3: "truck"})


@pytest.mark.parametrize(
    "class_map", [{"truck": "car"}, {"Truck": 1}, {"3": "car"}, {3: 1}, "truck=car"]
)
def test_class_map_applies_to_class_ids(class_map):
    result = detbench.evaluate(TWO_CARS, build_results(1, 3), class_map=class_map)
    assert result.per_class["car"]["AP"] == approx(1)


def test_class_map_keeps_pairing_of_other_classes_by_name():
    ground_truth = build_dataset([1, 2], {1: "car", 2: "bus"})
    detections = build_dataset([2, 1], {1: "bus", 2: "automobile"}, score=0.9)
    result = detbench.evaluate(ground_truth, detections, class_map={"automobile": "car"})
    assert result.metrics["AP"] == approx(1)


@pytest.mark.parametrize("class_map", [{"zeppelin": "car"}, {"bus": "car"}, {7: 1}, {}])
def test_class_map_without_matching_key_is_rejected(class_map):
    results = build_results(1, 3)
    assert "`class_map` names no class" in get_error_message(TWO_CARS, results, class_map=class_map)
    detectors = {"a": results, "b": results}
    message = get_error_message(TWO_CARS, detectors, call=detbench.compare, class_map=class_map)
    assert "`class_map` names no class" in message


def test_class_map_needs_to_apply_to_only_one_detector():
    detectors = {"a": build_results(1, 1), "b": build_results(1, 3)}
    comparison = detbench.compare(TWO_CARS, detectors, class_map="truck=car")
    assert [comparison.value(name) for name in detectors] == approx([1, 1])


def test_class_map_accepts_empty_detections():
    assert detbench.evaluate(TWO_CARS, [], class_map="truck=car").metrics["AP"] == 0


def test_misspelt_key_beside_a_matching_one_gives_notice():
    result = detbench.evaluate(TWO_CARS, build_results(1, 3), class_map="truck=car,buss=car")
    assert any("'buss'" in notice for notice in result.notices)


def test_key_with_two_targets_is_rejected():
    assert "two classes" in get_error_message(TWO_CARS, build_results(3), class_map="3=1,3=2")


def test_order_map_with_root_category_suggests_offset():
    dataset, results = load_json(GROUND_TRUTH), load_json(STRONG)
    expected = detbench.evaluate(dataset, results).metrics
    dataset["categories"].append({"id": 0, "name": "root"})
    shifted = [row | {"category_id": row["category_id"] - 1} for row in results]
    message = get_error_message(dataset, shifted, class_map="order")
    assert "Pass `class_offset=1`, and omit `class_map`" in message
    assert detbench.evaluate(dataset, shifted, class_offset=1).metrics == expected


@pytest.mark.parametrize("options", [{"class_offset": 1}, {"class_map": "order"}])
def test_unneeded_mapping_cites_only_the_passed_option(options):
    with pytest.raises(detbench.InputError) as error_info:
        detbench.evaluate(GROUND_TRUTH, STRONG, **options)
    assert {"class_offset", "class_map"}.intersection(error_info.value.options) == options.keys()
