"""Hugging Face's metadata.jsonl: one line per image, with its objects as parallel lists."""

from detbench.io.readers.json_records import build_format
from detbench.io.readers.json_schema import JsonSchema

HUGGING_FACE = build_format(
    JsonSchema(
        name="huggingface",
        image_keys=("file_name",),
        objects_keys=("objects",),
        box_keys=("bbox", "bboxes"),
        box_format="xywh",
        may_hold_corners=True,
        id_keys=("category", "categories", "category_id", "label", "labels"),
        score_keys=("score", "scores", "confidence"),
    )
)
