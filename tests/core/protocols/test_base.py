"""Every way to build a protocol validates and normalises its fields alike."""

import dataclasses
import math

import numpy as np
import pytest

import detbench
from detbench import PROTOCOLS, InputError, Protocol
from detbench.core.protocols import SizeRange
from support import make_single_image

COCO, LVIS, VOC12 = PROTOCOLS["coco"], PROTOCOLS["lvis"], PROTOCOLS["voc12"]
ALL_SIZES = SizeRange("all", 0.0, math.inf)

# (fields passed, expected value of the first)
VALID_OPTIONS = [
    ({"iou": 0.5}, (0.5,)),
    ({"iou": 1}, (1.0,)),
    ({"iou": [0.75, 0.5, 0.75]}, (0.5, 0.75)),
    ({"iou": {0.75, 0.5}}, (0.5, 0.75)),
    ({"iou": np.float32([0.75, 0.5])}, (0.5, 0.75)),
    ({"max_dets": 50}, (50,)),
    ({"max_dets": [100.0, np.int64(1), 100]}, (1, 100)),
    ({"max_dets": range(1, 3)}, (1, 2)),
    ({"max_dets": []}, ()),
    ({"size_ranges": {"tiny": [0, 256]}}, (ALL_SIZES, SizeRange("tiny", 0.0, 256.0))),
    ({"size_ranges": [["tiny", 0, 256]]}, (SizeRange("tiny", 0.0, 256.0),)),
    ({"ap_kind": "RAW"}, "raw"),
    ({"iou_type": "Segm"}, "segm"),
    ({"sigmas": np.array([1, 2]), "iou_type": "keypoints"}, (1.0, 2.0)),
]
VALID_FIELDS = [
    ({"strict": 1}, True),
    ({"strict": np.True_}, True),
    ({"inclusive_pixels": "false"}, False),
    ({"max_per_image": 50.0}, 50),
    ({"max_per_class": np.int64(7)}, 7),
    ({"score_floor": 0}, 0.0),
    ({"only_class": None}, None),
    ({"overlap_epsilon": "1e-6"}, 1e-6),  # as YAML parses it
    ({"frame": [0, 0, 9, 9]}, (0.0, 0.0, 9.0, 9.0)),
    ({"class_groups": [["cat", "r"]]}, (("cat", "r"),)),
    ({"ignores": "Crowd"}, "crowd"),
]
INVALID_OPTIONS = [
    *({"iou": value} for value in (0, 1.5, math.nan, [], "0.5", [0.5, None], True)),
    *({"max_dets": value} for value in (0, -1, 1.5, 2**31, math.inf, "10", [1, [2, 3]])),
    *({"size_ranges": value} for value in ([], [(0, 256)], [("tiny", 9, 1)], "tiny", 5)),
    *({"size_ranges": {"tiny": limits}} for limits in ((9, 1), (-1, 9), (1,), 5, (0, math.nan))),
    {"size_ranges": {"all": (0, 9)}},
    {"ap_kind": "area"},
    {"iou_type": "circles"},
    *({"sigmas": value, "iou_type": "keypoints"} for value in ([0], [math.nan], ["wide"])),
]
INVALID_FIELDS = [
    *({"max_per_image": value} for value in (-1, 1.5, math.inf, True, None)),
    *({"overlap_epsilon": value} for value in (-1e-6, math.nan, "tiny")),
    *({"strict": value} for value in ("maybe", 2, None)),
    {"score_floor": "low"},
    {"only_class": "person"},
    {"frame": (0, 0, 9)},
    {"class_groups": [("cat",)]},
    {"ignores": "everything"},
    {"summary": "unknown"},
]

FIELD_BUILDERS = {
    "constructor": lambda base, fields: Protocol(**vars(base) | fields),
    "derive": lambda base, fields: base.derive(base.name, **fields),
    "replace": lambda base, fields: dataclasses.replace(base, **fields),
}
BUILDERS = FIELD_BUILDERS | {"options": lambda base, fields: base.with_settings(**fields)}


@pytest.mark.parametrize(
    ("builder", "fields", "expected"),
    [(builder, *case) for builder in BUILDERS for case in VALID_OPTIONS]
    + [(builder, *case) for builder in FIELD_BUILDERS for case in VALID_FIELDS],
)
def test_valid_value_is_normalised(builder, fields, expected):
    protocol = BUILDERS[builder](VOC12, fields)
    assert repr(getattr(protocol, next(iter(fields)))) == repr(expected)  # repr compares types too
    assert Protocol.from_builtins(protocol.to_builtins()) == protocol


@pytest.mark.parametrize(
    ("builder", "fields"),
    [(builder, fields) for builder in BUILDERS for fields in INVALID_OPTIONS]
    + [(builder, fields) for builder in FIELD_BUILDERS for fields in INVALID_FIELDS],
)
def test_invalid_value_raises_input_error_that_names_field(builder, fields):
    with pytest.raises(InputError, match=next(iter(fields))):
        BUILDERS[builder](VOC12, fields)


@pytest.mark.parametrize("builder", BUILDERS)
def test_iterators_are_accepted(builder):
    protocol = BUILDERS[builder](VOC12, {"iou": iter([0.75, 0.5]), "max_dets": iter([10, 1])})
    assert (protocol.iou, protocol.max_dets) == ((0.5, 0.75), (1, 10))


@pytest.mark.parametrize("builder", ["derive", "options"])
class TestImpliedChanges:
    def test_max_dets_sets_image_cap_under_lvis(self, builder):
        protocol = BUILDERS[builder](LVIS, {"max_dets": 50})
        assert (protocol.max_dets, protocol.max_per_image) == ((), 50)

    def test_size_ranges_mapping_keeps_first_range(self, builder):
        protocol = BUILDERS[builder](COCO, {"size_ranges": {"tiny": (0, 256)}})
        assert protocol.size_ranges == (SizeRange("all", 0, 1e10), SizeRange("tiny", 0, 256))

    @pytest.mark.parametrize(("fields", "expected"), [({}, (20,)), ({"max_dets": 50}, (50,))])
    def test_keypoint_defaults_apply_unless_overridden(self, builder, fields, expected):
        protocol = BUILDERS[builder](COCO, {"iou_type": "keypoints", **fields})
        assert protocol.max_dets == expected
        assert [size_range.name for size_range in protocol.size_ranges] == [
            "all",
            "medium",
            "large",
        ]
        assert protocol.with_settings(iou_type="keypoints").max_dets == expected

    def test_sigmas_of_protocol_apply_once_keypoints_are_selected(self, builder):
        base = COCO.derive("pose", sigmas=[0.1])
        assert BUILDERS[builder](base, {"iou_type": "keypoints"}).sigmas == (0.1,)


def test_derive_keeps_max_per_image_under_coco():
    protocol = COCO.derive("capped", max_per_image=50)
    assert (protocol.max_per_image, protocol.max_dets) == (50, (1, 10, 100))

    boxes = [[20 * index, 0, 10, 10] for index in range(80)]
    detections = [(1 - index / 100, box) for index, box in enumerate(boxes)]
    result = detbench.evaluate(*make_single_image(boxes, detections, "xywh"), protocol)
    assert result.metrics["AR100"] == 50 / 80


@pytest.mark.parametrize("builder", BUILDERS)
def test_max_dets_leaves_separate_image_cap_unchanged(builder):
    protocol = BUILDERS[builder](COCO.derive("capped", max_per_image=50), {"max_dets": [1, 20]})
    assert (protocol.max_per_image, protocol.max_dets) == (50, (1, 20))


def test_derive_keeps_both_explicit_caps_under_lvis():
    protocol = LVIS.derive("capped", max_dets=10, max_per_image=50)
    assert (protocol.max_dets, protocol.max_per_image) == ((10,), 50)


def test_sigmas_option_without_keypoints_raises_input_error():
    with pytest.raises(InputError, match="only to keypoints"):
        COCO.with_settings(sigmas=[0.1])
