"""supervision's `JSONSink`: one flat record per detection, with the image in its custom data."""

from typing import Any

from detbench.io.readers.json_records import build_format
from detbench.io.readers.json_schema import FILE_NAME_KEYS, JsonSchema


def _get_corners(item: dict[str, Any]) -> list[Any] | None:
    match item.get("xyxyxyxy"):
        case [[_, _], [_, _], [_, _], [_, _]] as points:
            return [*point for point in points]
    return None


_SCHEMA = JsonSchema(
    name="supervision",
    coordinate_keys=("x_min", "y_min", "x_max", "y_max"),
    box_format="xyxy",
    image_keys=(*FILE_NAME_KEYS, "image_id"),
    name_keys=("class_name",),
    id_keys=("class_id",),
    has_image_files=True,
    missing_image_hint="Pass custom_data={'file_name': ...} to JSONSink.append.",
    shape_readers={"obb": _get_corners},
)

SUPERVISION_IMAGE_FILES = build_format(_SCHEMA, is_multi_file=True)
SUPERVISION = build_format(_SCHEMA)
