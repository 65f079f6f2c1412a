"""A detection option that cannot have an effect on its input is an error."""

import pytest

import detbench
from support import build_containers, get_error_message, write_file
from synthetic import make_dataset


@pytest.mark.parametrize(
    ("options", "option_name"),
    [
        ({"dt_format": "coco"}, "dt_format"),
        ({"match_images": "id"}, "match_images"),
        ({"match_images": "name"}, "match_images"),
        ({"class_agnostic": True, "ignore_unknown_classes": True}, "ignore_unknown_classes"),
        ({"dt_layout": "normalised", "dt_transform": "stretch:640"}, "dt_transform"),
    ],
)
def test_option_without_effect_on_arrays_is_rejected(options, option_name):
    message = get_error_message(*build_containers(*make_dataset()), **options)
    assert message.startswith(f"`{option_name}` does not apply")


@pytest.mark.parametrize("options", [{"class_offset": 1}, {"class_map": "order"}])
def test_class_mapping_without_class_column_is_rejected(tmp_path, options):
    path = write_file(tmp_path / "dt.csv", "image_id,score,xmin,ymin,xmax,ymax\n10,0.9,5,5,50,50\n")
    assert "has no class column. Omit it" in get_error_message(make_dataset()[0], path, **options)


@pytest.mark.parametrize("options", [{"dt_layout": "cxcywh"}, {"dt_transform": "scale:2"}])
def test_box_option_on_masks_is_rejected(options):
    masks = detbench.Masks([{"size": [4, 4], "counts": [0, 16]}])
    columns = {"image_ids": [1], "labels": [1], "shapes": masks}
    inputs = detbench.GroundTruth(**columns), detbench.Detections(**columns, scores=[0.9])
    assert "does not apply" in get_error_message(*inputs, iou_type="segm", **options)
