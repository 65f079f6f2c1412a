"""COCO JSON, which is decoded in blocks."""

import json
import math

import pytest

import detbench
from bench import exports
from oracles import compute_coco_metrics
from support import approx, get_error_message, write_file
from synthetic import compute_expected_metrics, get_metric_values, make_dataset

pytestmark = pytest.mark.usefixtures("working_directory")


@pytest.mark.parametrize(
    "serialise",
    [
        json.dumps,
        lambda records: json.dumps(records, indent=2, sort_keys=True),
        lambda records: json.dumps([{"note": "}, {", **r, "extra": [{}, {}]} for r in records]),
        lambda records: json.dumps([{**r, "area": math.nan} for r in records]),
        lambda records: json.dumps([{**r, "score": str(r["score"])} for r in records]),
        lambda records: exports.export_json_lines(
            exports.Dataset(make_dataset(1, 200)[0], records)
        )[""],
    ],
)
def test_long_result_list_is_split_at_record_boundaries(serialise):
    dataset, results = make_dataset(1, 200)
    result = detbench.evaluate(dataset, write_file("dt.json", serialise(results)))
    assert get_metric_values(result) == compute_coco_metrics(dataset, results)


@pytest.mark.parametrize(
    "transform",
    [
        lambda d: dict(reversed(d.items())),
        lambda d: {"info": {"annotations": d["annotations"][:9]}, **d},
        lambda d: {**d, "more": d["annotations"][:9]},
        lambda d: {**d, "images": [{**image, "bbox": [0, 0, 1, 1]} for image in d["images"]]},
    ],
)
def test_only_top_level_annotations_are_read(transform):
    dataset, results = make_dataset()
    assert get_metric_values(detbench.evaluate(transform(dataset), results)) == approx(
        compute_expected_metrics()
    )


@pytest.mark.parametrize("number", [3, 36])
def test_invalid_annotation_is_reported_with_its_number(number):
    dataset, results = make_dataset()
    dataset["annotations"][number - 1]["bbox"].pop()
    assert f"annotation {number} " in get_error_message(dataset, results)
