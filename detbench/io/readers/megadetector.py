"""MegaDetector's batch output: one record per image, with normalised boxes."""

from detbench.io.readers.json_records import build_format
from detbench.io.readers.json_schema import JsonSchema

MEGADETECTOR = build_format(
    JsonSchema(
        name="megadetector",
        records_key="images",
        class_names_key="detection_categories",
        image_keys=("file",),
        objects_keys=("detections",),
        failure_key="failure",
        box_keys=("bbox",),
        box_format="xywh",
        normalised=True,
        id_keys=("category",),
        score_keys=("conf",),
        unused_keys={"classifications": "the species classifications"},
        rejected_keys={"frame_number": "They are from a video. Write one record per frame."},
    )
)
