"""Containers are immutable, and share no mutable state with their callers."""

import copy
import dataclasses

import numpy as np
import pytest

import detbench
from detbench.core.data.metadata import DatasetMetadata
from detbench.core.signature import Signature
from support import build_containers, make_random_coco
from synthetic_shapes import add_lvis_fields, make_dataset_with_shapes

BOXES = [[0.0, 0.0, 10.0, 10.0], [5.0, 5.0, 20.0, 20.0]]
SHAPE_VALUES = {
    detbench.Masks: [[[1, 1], [0, 1]], [[0, 1], [0, 0]]],
    detbench.Keypoints: [[[1.0, 2.0, 2.0], [5.0, 9.0, 2.0]]] * 2,
    detbench.Quads: [[0.0, 0.0, 9.0, 0.0, 9.0, 9.0, 0.0, 9.0]] * 2,
}


def make_shared_columns(convert):
    return {
        "image_ids": convert([0, 1]),
        "labels": convert([0, 1]),
        "boxes": convert(BOXES),
        "box_format": "xywh",
    }


def make_detection_arguments(convert):
    return make_shared_columns(convert) | {"scores": convert([0.9, 0.8])}


def make_metadata_arguments(convert):
    return {
        "images": convert([0, 1, 2]),
        "classes": {0: "cat", 1: "dog"},
        "file_names": {0: "a.jpg"},
        "image_sizes": {0: convert([640, 480])},
        "verified_classes": {0: convert([1])},
        "incomplete_classes": {1: convert([1])},
        "frequencies": {0: "r", 1: "f"},
    }


def make_ground_truth_arguments(convert):
    return {
        **make_shared_columns(convert),
        **make_metadata_arguments(convert),
        "areas": convert([100.0, 400.0]),
        "crowd": convert([False, True]),
        "difficult": convert([True, False]),
        "heights": convert([10.0, 20.0]),
        "visibility": convert([1.0, 0.5]),
    }


def make_signature_arguments(convert):
    return {
        "settings": convert(["coco", "iou:0.5"]),
        "ground_truth_hash": "0123456789ab",
        "metadata": convert(["frequencies:012345"]),
        "read_settings": convert(["as-given"]),
    }


ARGUMENT_FACTORIES = {
    detbench.GroundTruth: make_ground_truth_arguments,
    detbench.Detections: make_detection_arguments,
    DatasetMetadata: make_metadata_arguments,
    Signature: make_signature_arguments,
}


def overwrite_values(value):
    """Zero every array and empty every list and dict in `value`."""
    if isinstance(value, np.ndarray):
        value[...] = 0
    elif isinstance(value, (list, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            overwrite_values(item)
        value.clear()


def take_snapshot(value):
    """Return the state of `value` as nested builtins that share nothing mutable with it."""
    match value:
        case np.ndarray():
            return repr(value.tolist())  # NaN then equals itself
        case detbench.Masks() | detbench.Keypoints() | detbench.Quads():
            return repr(value.to_builtins())
        case dict() | frozendict():
            return {key: take_snapshot(item) for key, item in value.items()}
        case list() | tuple():
            return [take_snapshot(item) for item in value]
    if dataclasses.is_dataclass(value):  # fields only, without cached properties
        return [take_snapshot(getattr(value, field.name)) for field in dataclasses.fields(value)]
    return take_snapshot(vars(value)) if hasattr(value, "__dict__") else value


@pytest.mark.parametrize("container_type", ARGUMENT_FACTORIES)
def test_attribute_assignment_and_deletion_raise(container_type):
    container = container_type(**ARGUMENT_FACTORIES[container_type](copy.deepcopy))
    for name in [*vars(container), "boxes", "new_attribute"]:
        with pytest.raises(dataclasses.FrozenInstanceError):
            setattr(container, name, None)
        with pytest.raises(dataclasses.FrozenInstanceError):
            delattr(container, name)


def test_arrays_are_read_only():
    ground_truth = detbench.GroundTruth(**make_ground_truth_arguments(np.array))
    detections = detbench.Detections(**make_detection_arguments(np.array))
    arrays = [ground_truth.image_size_array]
    for container in (
        ground_truth,
        detections,
        detections.take([1]),
        detbench.read_detections(detections, ground_truth),
    ):
        arrays += [container.boxes, container.image_column.codes, container.label_column.codes]
        arrays += [
            value for value in vars(container.instances).values() if isinstance(value, np.ndarray)
        ]
    for array in arrays:
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0


@pytest.mark.parametrize("shape_type", [detbench.Keypoints, detbench.Quads])
def test_shape_points_are_read_only(shape_type):
    shapes = shape_type(np.array(SHAPE_VALUES[shape_type]))
    detections = detbench.Detections(**make_detection_arguments(np.array), shapes=shapes)
    with pytest.raises(ValueError, match="read-only"):
        detections.shapes.points[0] = 0


def test_mappings_are_read_only():
    ground_truth = detbench.GroundTruth(**make_ground_truth_arguments(copy.deepcopy))
    names = make_metadata_arguments(list).keys() - {"images"}
    mappings = [getattr(ground_truth.metadata, name) for name in names]
    for mapping in (ground_truth.index_by_image, ground_truth.index_by_class, *mappings):
        with pytest.raises(TypeError, match="item assignment"):
            mapping[0] = 1


@pytest.mark.parametrize("convert", [copy.deepcopy, np.array])
@pytest.mark.parametrize("container_type", ARGUMENT_FACTORIES)
def test_mutating_arguments_leaves_container_unchanged(container_type, convert):
    arguments = ARGUMENT_FACTORIES[container_type](convert)
    container = container_type(**arguments)
    expected = take_snapshot(container)
    overwrite_values(arguments)
    assert take_snapshot(container) == expected


def test_metadata_copies_lists_inside_frozendict():
    size = [640, 480]
    metadata = DatasetMetadata(image_sizes=frozendict({1: size}))
    size.clear()
    assert metadata.image_sizes == {1: (640, 480)}


@pytest.mark.parametrize("convert", [copy.deepcopy, np.array])
@pytest.mark.parametrize("shape_type", SHAPE_VALUES)
@pytest.mark.parametrize("container_type", [detbench.GroundTruth, detbench.Detections])
def test_mutating_shape_values_leaves_container_unchanged(container_type, shape_type, convert):
    values = convert(SHAPE_VALUES[shape_type])
    arguments = ARGUMENT_FACTORIES[container_type](convert) | {"boxes": None}
    container = container_type(**arguments, shapes=shape_type(values))
    expected = take_snapshot(container)
    overwrite_values(values)
    assert take_snapshot(container) == expected


def test_mutating_run_length_records_leaves_masks_unchanged():
    records = [{"size": [2, 2], "counts": [1, 3]}, {"size": [2, 2], "counts": [2, 2]}]
    detections = detbench.Detections(
        **make_detection_arguments(np.array), shapes=detbench.Masks(records)
    )
    overwrite_values(records)
    assert detections.shapes.compute_areas().tolist() == [3, 2]


@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints", "obb"])
def test_evaluate_and_read_detections_leave_json_unchanged(iou_type):
    inputs = (
        make_random_coco(1) if iou_type == "bbox" else make_dataset_with_shapes(1, iou_type, True)
    )
    dataset, results = copy.deepcopy(inputs)
    detbench.evaluate(dataset, results, iou_type=iou_type)
    detbench.read_detections(results, detbench.read_ground_truth(dataset, iou_type=iou_type))
    assert (dataset, results) == tuple(inputs)


@pytest.mark.parametrize("protocol", ["coco", "voc12", "lvis", "citypersons", "crowdhuman"])
@pytest.mark.parametrize("options", [{}, {"class_agnostic": True}, {"drop_repeats": True}])
def test_evaluate_leaves_containers_unchanged(protocol, options):
    dataset, results = make_random_coco(1)
    inputs = (
        detbench.read_ground_truth(add_lvis_fields(dataset, 1)),
        build_containers(dataset, results)[1],
    )
    expected = take_snapshot(inputs)
    detbench.evaluate(*inputs, protocol, **options)
    assert take_snapshot(inputs) == expected


def test_read_detections_leaves_containers_unchanged():
    ground_truth = detbench.GroundTruth(**make_ground_truth_arguments(np.array))
    detections = detbench.Detections(**make_detection_arguments(np.array))
    expected = take_snapshot((ground_truth, detections))
    paired = detbench.read_detections(
        detections, ground_truth, class_map={0: 1, 1: 0}, as_given=True
    )
    assert paired.labels.tolist() == [1, 0]
    assert take_snapshot((ground_truth, detections)) == expected
