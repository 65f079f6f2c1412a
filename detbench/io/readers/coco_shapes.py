"""Record schemas for the masks, keypoints and quadrilaterals in COCO files."""

import math
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec

from detbench.geometry.base import ImageSize, Shapes, get_shape_class
from detbench.io.readers.coco_records import NO_BOX, AnyId, Box, RecordSchema
from detbench.utils.categorical import Id

_OptionalBox = Annotated[list[float], msgspec.Meta(max_length=4)] | None


def add_shape_field(
    schema: RecordSchema, iou_type: str, image_sizes: Mapping[Id, ImageSize]
) -> RecordSchema:
    """Return a copy of `schema` whose records have a shape, and whose box is optional.

    Args:
        schema: a schema of records with a box.
        iou_type: selects the shape; any value but "bbox".
        image_sizes: image id -> (width, height), which is needed to rasterise polygons.
    """
    shape_class = get_shape_class(iou_type)
    # Optional numbers, which the shape class reads from the records of ground truth.
    extra_names = () if schema.has_scores else getattr(shape_class, "coco_annotation_fields", ())

    def define_record(id_type: Any, number_type: Any, box_field: Any, *shape_fields: Any) -> Any:
        numeric_fields = [
            (name, float) if name == "score" else (name, number_type, math.nan)
            for name in (*schema.numeric_fields, *extra_names)
        ]
        id_fields = [("image_id", id_type), ("category_id", id_type)]
        return msgspec.defstruct(
            "Record",
            [*id_fields, box_field, *numeric_fields, *shape_fields],
            kw_only=True,
            gc=False,
        )

    def build_shapes(records: list[Any]) -> Shapes:
        return shape_class.from_decoded(
            records, (image_sizes.get(record.image_id) for record in records)
        )

    shape_field = shape_class.coco_field, shape_class.coco_type
    # Renaming the field skips decoding a bbox that the shape's bounds replace.
    box_key = "unread" if shape_class.bounds_replace_boxes else "bbox"
    optional_box = msgspec.field(default=NO_BOX, name=box_key)
    return schema._replace(
        fast_type=define_record(float, float, ("bbox", Box, optional_box), shape_field),
        general_type=define_record(
            AnyId,
            float | bool | None,
            ("bbox", _OptionalBox, msgspec.field(default=None, name=box_key)),
            *(shape_class.coco_alternatives or [shape_field]),
        ),
        build_shapes=build_shapes,
        shape_field=shape_class.coco_field,
        relative_cost=1.5 if schema.has_scores else shape_class.annotation_decoding_cost,
    )
