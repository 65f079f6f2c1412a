"""Image sizes that are supplied separately from the labels."""

import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from detbench.io.files.archives import open_path
from detbench.io.files.images import IMAGE_SUFFIXES, read_image_sizes
from detbench.io.files.nodes import FileNode
from detbench.io.files.spreadsheet import remove_formula_guard
from detbench.io.readers import csv
from detbench.io.readers.base import (
    ImageSize,
    ReadContext,
    list_files_recursively,
    parse_image_size,
)
from detbench.io.readers.coco import COCO
from detbench.io.readers.tabular import find_column_roles
from detbench.utils.categorical import Id
from detbench.utils.exceptions import InputError, format_value
from detbench.utils.messages import Option

_REQUIRED_ROLES = ("image", "image_width", "image_height")


class ImageSizes(NamedTuple):
    """The parsed value of the `image_sizes` option.

    Attributes:
        by_image: file name or image id -> (width, height).
        uniform_size: the (width, height) of every image, if a single size was specified.
    """

    by_image: dict[Id, ImageSize]
    uniform_size: ImageSize | None = None


def parse_image_sizes_option(image_sizes: Any) -> ImageSizes:
    """Parse the `image_sizes` option.

    Args:
        image_sizes: one size, as "640x480" or a pair; a mapping from images to pairs; or the path
            of a directory of images, or of a CSV, COCO JSON or YOLOv5 .shapes file.

    Raises:
        InputError: if a size is invalid or a file is malformed.
    """
    option = Option("image_sizes")
    if isinstance(image_sizes, str) and (
        match := re.fullmatch(r"(\d+)\s*[xX,]\s*(\d+)", image_sizes)
    ):
        image_sizes = match.groups()
    if isinstance(image_sizes, Mapping):
        return ImageSizes(
            {image: _validate_size(size, option) for image, size in image_sizes.items()}
        )
    if not isinstance(image_sizes, (str, os.PathLike)):
        return ImageSizes({}, _validate_size(image_sizes, option))
    with open_path(image_sizes) as source:
        if source.is_directory:
            files = list_files_recursively(source, *IMAGE_SUFFIXES)
            return ImageSizes(dict(zip((file.path for file in files), read_image_sizes(files))))
        if source.suffix == ".json":
            metadata = COCO.read([source], ReadContext(source.path)).metadata
            return ImageSizes(
                {
                    metadata.file_names.get(image, image): size
                    for image, size in metadata.image_sizes.items()
                }
            )
        return ImageSizes(
            _read_shapes_file(source) if source.suffix == ".shapes" else read_sizes_table(source)
        )


def _validate_size(value: Any, location: str | Option) -> ImageSize:
    is_pair = isinstance(value, (tuple, list)) and len(value) == 2
    if is_pair and (size := parse_image_size(*value)):
        return size
    raise InputError(t"{location}: {format_value(value)} is not a width and a height in pixels.")


def _read_shapes_file(file: FileNode) -> dict[Id, ImageSize]:
    """Read YOLOv5's cache, which has "width height" for each line of the image list beside it."""
    image_list = file.find_relative(f"../{file.stem}.txt")
    names = image_list.read_lines() if image_list else []
    sizes = [line.split() for line in file.read_lines()]
    if len(names) != len(sizes):
        raise InputError(f"{file.path} needs {file.stem}.txt beside it, with an image per line.")
    return {name: _validate_size(size, file.path) for name, size in zip(names, sizes)}


def read_sizes_table(file: FileNode) -> dict[Id, ImageSize]:
    """Read a CSV `file` with an image, a width and a height column.

    Returns:
        Image name -> (width, height); empty if the table has no rows.

    Raises:
        InputError: if a column is missing, a row is invalid, or an image has two different sizes.
    """
    dialect = csv.detect_dialect(
        file, lambda row: set(_REQUIRED_ROLES) <= find_column_roles(row).keys()
    )
    if dialect is None:
        raise InputError(f"{file.path} must be a table with the columns file_name, width, height.")
    columns, diagnostics = csv.read_table(file, dialect)
    diagnostics.errors.raise_if_any()
    roles = find_column_roles(dialect.first_row)
    sizes: dict[Id, ImageSize] = {}
    for row, (name, *cells) in enumerate(zip(*(columns[roles[role]] for role in _REQUIRED_ROLES))):
        location = f"{file.path}, {diagnostics.locate_row(row)}"
        size = _validate_size(
            [cell.replace(",0", ".0") if cell.endswith(",0") else cell for cell in cells], location
        )
        if sizes.setdefault(remove_formula_guard(name.strip()), size) != size:
            raise InputError(f"{location} gives {format_value(name)} a second size. Keep one.")
    return sizes
