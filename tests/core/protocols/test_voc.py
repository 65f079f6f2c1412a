import gzip
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import detbench
import oracles
from support import approx, load_json, make_single_image

corner = st.integers(0, 6)
boxes = st.tuples(corner, corner, corner, corner).map(lambda v: [*v[:2], v[0] + v[2], v[1] + v[3]])
image = st.sampled_from(["b", "a", "c"])


@settings(max_examples=400)
@given(
    st.lists(st.tuples(image, boxes, st.booleans()), min_size=1, max_size=12),
    st.lists(st.tuples(image, boxes, st.integers(-2, 2)), max_size=25),
    st.sampled_from([0.1, 0.25, 0.5]),
)
def test_voc07_matches_naive_devkit(objects, detections, threshold):
    def build_columns(rows, last_name):
        images, boxes, values = ([row[n] for row in rows] for n in range(3))
        labels = [0] * len(rows)
        return dict(
            image_ids=images, labels=labels, boxes=boxes, box_format="xyxy", **{last_name: values}
        )

    ground_truth = detbench.GroundTruth(
        **build_columns(objects, "difficult"), images=["a", "b", "c"]
    )
    container = detbench.Detections(**build_columns(detections, "scores"))
    result = detbench.evaluate(ground_truth, container, "voc07", iou=threshold, as_given=True)

    counts = oracles.compute_voc_counts(objects, detections, threshold)
    curve = result.curve("0")
    assert list(zip(curve.tp, curve.fp)) == counts
    if positives := sum(not difficult for *_, difficult in objects):
        assert result.metrics["AP"] == approx(oracles.compute_eleven_point_ap(counts, positives))
        assert result.metrics["AP_allpoint"] == approx(
            oracles.compute_all_point_ap(counts, positives)
        )
    else:
        assert np.isnan(list(result.metrics.values())).all()


def test_matched_best_object_gives_false_positive_under_voc_but_not_coco():
    inputs = make_single_image(
        [[0, 0, 99, 99], [0, 0, 99, 79]], [(2, [0, 0, 99, 99]), (1, [0, 0, 99, 95])]
    )
    assert detbench.evaluate(*inputs, "voc12").curve("a").tp.tolist() == [1, 1]
    assert detbench.evaluate(*inputs, "coco").curve("a").tp.tolist() == [1, 2]


def test_crowds_count_as_difficult_and_difficult_counts_under_coco():
    objects, detections = [[0, 0, 9, 9], [50, 50, 59, 59]], [(1, [0, 0, 9, 9])]
    voc = detbench.evaluate(*make_single_image(objects, detections, crowd=[0, 1]), "voc12")
    coco = detbench.evaluate(*make_single_image(objects, detections, difficult=[0, 1]), "coco")
    assert (voc.metrics["AR"], coco.metrics["AR100"]) == (1, 0.5)
    assert "difficult" in voc.notices[0]
    assert "difficult" in coco.notices[0]


@pytest.fixture(scope="module")
def voc2007(data_directory):
    return detbench.read_ground_truth(
        data_directory / "voc2007-test/VOC2007-test-annotations.tar.gz"
    )


def test_yolov2_matches_published_aps_and_curves(data_directory, voc2007):
    directory = data_directory / "voc2007-test"
    result = detbench.evaluate(voc2007, directory / "yolov2.tar.gz", "voc07")
    published = load_json(directory / "yolov2_published_ap.json")
    curves = json.loads(gzip.decompress((directory / "yolov2_published_pr.json.gz").read_bytes()))
    scored = [name for name, counts in result.counts.items() if counts.detections]
    assert len(scored) == 19
    for name in scored:
        assert result.per_class[name]["AP"] == approx(published[name])
        # The publisher's sort was unstable, so only the end of a run of equal scores is is_defined.
        curve = result.curve(name)
        is_defined = np.append(np.diff(curve.scores) != 0, True)
        for actual, key in ((curve.recall, "rec"), (curve.precision, "prec")):
            assert actual[is_defined] == approx(np.array(curves[name][key])[is_defined])


@pytest.mark.parametrize(
    ("directory", "run"),
    [("voc2007-dpm", "dpm_v3"), ("voc2007-dpm", "dpm_v4"), ("voc2007-test", "yolov3")],
)
def test_real_detections_match_expected_metrics(data_directory, voc2007, directory, run):
    result = detbench.evaluate(voc2007, data_directory / directory / f"{run}.tar.gz")
    assert result.protocol.name == "voc12"
    for name, expected in load_json(data_directory / directory / "expected_computed.json")[
        run
    ].items():
        metrics = result.per_class[name]
        assert result.counts[name].detections == expected["detections"]
        assert metrics["AP_11point"] == approx(expected["ap_11point"])
        assert metrics["AP"] == approx(expected["ap_area"])
        assert metrics["AR"] == approx(expected["max_recall"])
