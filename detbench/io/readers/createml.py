"""Create ML's JSON: one record per image, with centres in pixels."""

from detbench.io.readers.json_records import build_format
from detbench.io.readers.json_schema import JsonSchema

_SCHEMA = JsonSchema(
    name="createml",
    image_keys=("image", "imagefilename"),  # Apple's documentation has the second of each
    objects_keys=("annotations", "annotation"),
    box_keys=("coordinates",),
    coordinate_keys=("x", "y", "width", "height"),
    box_format="cxcywh",
    name_keys=("label",),
    score_keys=("confidence", "score"),
    has_image_files=True,
)

CREATEML_IMAGE_FILES = build_format(_SCHEMA, is_multi_file=True)  # as labelImg saves them
CREATEML = build_format(_SCHEMA)
