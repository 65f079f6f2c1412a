"""Convert the images and classes that a user selects to boolean masks."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from detbench.core.data.containers import GroundTruth
from detbench.io.loading.class_lookup import find_classes
from detbench.io.loading.image_lookup import find_images
from detbench.utils.arrays import BoolArray
from detbench.utils.categorical import Id, build_index_map, encode_ids
from detbench.utils.exceptions import InputError, format_count, format_examples
from detbench.utils.messages import Option


def parse_image_selection(
    selection: Any, option_name: str, images: Sequence[Id], file_names: Mapping[Id, str]
) -> BoolArray:
    """Return a mask over `images`, from such a mask or from distinct ids or file names.

    Raises:
        InputError: a mask has another length, or an id is invalid, unknown or repeated. The
            message names `option_name`.
    """
    if isinstance(selection, np.ndarray) and selection.dtype == bool and selection.ndim == 1:
        values: Any = selection
    else:
        values = _list_values(selection)
        if not _has_only_booleans(values):
            mask = select_images(values, option_name, images, file_names)
            if np.count_nonzero(mask) < len(values):
                raise InputError(
                    t"{Option(option_name)} lists an image more than once. Pass distinct ids, or "
                    t"convert a mask of 0 and 1 to booleans."
                )
            return mask
    if len(values) != len(images):
        raise InputError(
            t"{Option(option_name)} has {format_count(len(values), 'boolean')}, but there are "
            t"{format_count(len(images), 'image')}. Pass one per image, or the images' ids."
        )
    return np.array(values, bool)


def select_images(
    selection: Iterable[Id], option_name: str, images: Sequence[Id], file_names: Mapping[Id, str]
) -> BoolArray:
    """Return a mask over `images` that selects the ids or file names in `selection`.

    Raises:
        InputError: `selection` is invalid as for `parse_id_list`, or has an unknown image.
    """
    requested = parse_id_list(selection, option_name)
    index_by_image = build_index_map(images)
    scored_file_names = {image: file_names[image] for image in images if image in file_names}
    lookup = find_images(requested, index_by_image, scored_file_names, False)
    return _build_subset_mask(requested, lookup.indices, images, "images")


def select_classes(classes: Iterable[Id], ground_truth: GroundTruth) -> BoolArray:
    """Return a mask over `ground_truth.class_ids` that selects the names or ids in `classes`.

    Raises:
        InputError: `classes` is empty, or has a class that the ground truth lacks.
    """
    requested = parse_id_list(classes, "classes")
    indices = find_classes(requested, ground_truth)
    return _build_subset_mask(requested, indices, ground_truth.class_names, "classes")


def parse_id_list(values: Iterable[Id], option_name: str) -> Sequence[Id]:
    """Return the distinct ids in `values`, which may also be a single id.

    Raises:
        InputError: `values` is empty, or has an invalid id. The message names `option_name`.
    """
    items = _list_values(values)
    if _has_only_booleans(items):  # they would be read as the ids 0 and 1
        raise InputError(t"{Option(option_name)} must list ids or names, not booleans.")
    if not items:
        raise InputError(f"The list of {option_name} to score is empty.")
    return encode_ids(items, option_name).values


def _list_values(values: Any) -> list[Any]:
    """Return the items of an array, tensor or other iterable. Any other value is one item."""
    if hasattr(values, "__array__"):
        values = np.asarray(values).tolist()
    return [values] if isinstance(values, (str, bytes)) or not np.iterable(values) else list(values)


def _has_only_booleans(values: Sequence[Any]) -> bool:
    return bool(values) and all(isinstance(value, (bool, np.bool_)) for value in values)


def _build_subset_mask(
    requested: Sequence[Id], indices: list[int], available: Sequence[Id], option_name: str
) -> BoolArray:
    """Return a mask over `available`. `indices` locates each of `requested`, or is negative."""
    if unknown := [value for value, index in zip(requested, indices) if index < 0]:
        hint = " Pass several values as a list." if "," in str(unknown[0]) else ""
        raise InputError(
            f"The ground truth lacks the {option_name} {format_examples(unknown)}. "
            f"It has {format_examples(available, 10)}.{hint}"
        )
    mask = np.zeros(len(available), bool)
    mask[indices] = True
    return mask
