"""The result.json of Darknet's `-out` option: one record per image, with normalised centres."""

import re

from detbench.io.readers.json_records import build_format
from detbench.io.readers.json_schema import JsonSchema

_FILE_NAME_FIELD = re.compile(r'"filename"\s*:\s*"[^"]*')
_PATH_SEPARATOR = re.compile(r"\\\\|\\(?!u[0-9a-fA-F]{4}|/)")


def _replace_backslashes(text: str) -> str:
    """Return `text` with forward slashes in its paths. Darknet does not escape Windows paths."""
    return _FILE_NAME_FIELD.sub(lambda field: _PATH_SEPARATOR.sub("/", field[0]), text)


DARKNET = build_format(
    JsonSchema(
        name="darknet",
        image_keys=("filename",),
        objects_keys=("objects",),
        box_keys=("relative_coordinates",),
        coordinate_keys=("center_x", "center_y", "width", "height"),
        box_format="cxcywh",
        normalised=True,
        name_keys=("name",),
        id_keys=("class_id",),
        missing_image_hint="Darknet writes no 'filename' for a video. Run it on a list of images.",
        repair_text=_replace_backslashes,
    )
)
