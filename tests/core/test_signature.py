"""A signature depends on image sizes and class frequencies only where the protocol uses them."""

import pytest

import detbench
from support import get_error_message, make_single_image

BOX = [10, 10, 50, 90]
METADATA = {"image_sizes": {1: (640, 480)}, "frequencies": {"a": "r"}, "verified_classes": {1: []}}
OTHER_SIZES = {"image_sizes": {1: (30, 480)}}
OTHER_FREQUENCIES = {"frequencies": {"a": "f"}}


def evaluate_with_metadata(protocol, **changes):
    inputs = make_single_image([BOX], [(0.9, BOX)], **METADATA | changes)
    return detbench.evaluate(*inputs, protocol, as_given=True)


@pytest.mark.parametrize(
    ("protocol", "changes", "field_name"),
    [("crowdhuman", OTHER_SIZES, "image-sizes"), ("lvis", OTHER_FREQUENCIES, "frequencies")],
)
def test_used_metadata_changes_signature_and_prevents_comparison(protocol, changes, field_name):
    first, second = evaluate_with_metadata(protocol), evaluate_with_metadata(protocol, **changes)
    differences = set(first.signature.split("|")) ^ set(second.signature.split("|"))
    assert [field.partition(":")[0] for field in differences] == [field_name, field_name]

    message = get_error_message(None, {"first": first, "second": second}, call=detbench.compare)
    assert "ground truth" in message
    assert field_name in message


@pytest.mark.parametrize(
    ("protocol", "changes"),
    [
        ("coco", OTHER_SIZES),
        ("coco", OTHER_FREQUENCIES),
        ("voc12", OTHER_SIZES),
        ("voc12", OTHER_FREQUENCIES),
        ("crowdhuman", OTHER_FREQUENCIES),
        ("lvis", OTHER_SIZES),
    ],
)
def test_unused_metadata_keeps_signature_and_allows_comparison(protocol, changes):
    first, second = evaluate_with_metadata(protocol), evaluate_with_metadata(protocol, **changes)
    assert first.signature == second.signature
    assert list(detbench.compare(None, {"first": first, "second": second}).results) == [
        "first",
        "second",
    ]


@pytest.mark.parametrize(
    ("size_ranges", "expected"),
    [
        ({"tiny": (0, 256)}, "sizes:tiny=0-256"),
        ([("all", 0, 5000), ("tiny", 0, 256)], "sizes:all=0-5000,tiny=0-256"),
    ],
)
def test_signature_lists_first_size_range_only_if_changed(size_ranges, expected):
    result = detbench.evaluate(*make_single_image([BOX], [(0.9, BOX)]), size_ranges=size_ranges)
    assert expected in result.signature.split("|")
