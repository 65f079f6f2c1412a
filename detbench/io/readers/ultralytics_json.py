"""Ultralytics' `Results.to_json()`: one list of detections per image, in a file named after it."""

from typing import Any

from detbench.io.readers.json_records import build_format
from detbench.io.readers.json_schema import FILE_NAME_KEYS, JsonSchema


def _get_corners(item: dict[str, Any]) -> list[Any] | None:
    box = item["box"]
    return [box.get(f"{axis}{n}") for n in range(1, 5) for axis in "xy"] if "x3" in box else None


def _get_keypoints(item: dict[str, Any]) -> list[Any] | None:
    match item.get("keypoints"):
        case {"x": list(xs), "y": list(ys)} if len(xs) == len(ys):
            return [*(x, y, 1) for x, y in zip(xs, ys)]  # OKS ignores a detection's visibility
    return None


_SCHEMA = JsonSchema(
    name="ultralytics-json",
    box_keys=("box",),
    coordinate_keys=("x1", "y1", "x2", "y2"),
    box_format="xyxy",
    normalised=None,
    image_keys=(*FILE_NAME_KEYS, "image_id"),
    name_keys=("name",),
    id_keys=("class",),
    has_image_files=True,
    missing_image_hint="Name each file after its image, or add 'file_name' to each record.",
    shape_readers={"obb": _get_corners, "keypoints": _get_keypoints},
    has_oriented_boxes=True,
)

ULTRALYTICS_IMAGE_FILES = build_format(_SCHEMA, is_multi_file=True)
ULTRALYTICS_JSON = build_format(_SCHEMA)
