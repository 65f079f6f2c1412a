"""Reject the detection options that cannot have an effect on their input."""

from typing import Any, NoReturn

from detbench.core.data.containers import Detections, GroundTruth
from detbench.core.options import DetectionOptions
from detbench.geometry.points import PointShapes
from detbench.io.loading.layout import Layout
from detbench.io.loading.transform import IDENTITY, Transform
from detbench.io.readers.raw_boxes import RawBoxes
from detbench.utils.exceptions import InputError
from detbench.utils.messages import Message, Option


def check_source_options(source: Any, ground_truth: GroundTruth, options: DetectionOptions) -> None:
    """Raise `InputError` for `options` that cannot apply, whatever rows `source` holds."""
    if options.get("dt_format") and (isinstance(source, Detections) or hasattr(source, "columns")):
        _reject_option("dt_format", f"a {type(source).__name__} has no file format")
    if options.get("ignore_unknown_classes") and options.get("class_agnostic"):
        _reject_option(
            "ignore_unknown_classes",
            Message(t"{Option('class_agnostic')} keeps the detections of every class"),
        )
    if (
        options.get("match_images")
        and not ground_truth.metadata.file_names
        and not any(isinstance(image, str) for image in ground_truth.images)
    ):
        _reject_option(
            "match_images", f"{ground_truth.provenance.name} has image ids but no file names"
        )


def check_input_options(
    raw: RawBoxes,
    layout: Layout,
    requested_layout: Layout,
    transform: Transform,
    options: DetectionOptions,
) -> None:
    """Raise `InputError` for `options` that refer to a field that the detections lack.

    Args:
        raw: the detections. Without rows, only the position of the score is checked.
        layout: their resolved layout.
        requested_layout: the parsed `dt_layout`.
        transform: the parsed `dt_transform`.
        options: the reading options.
    """
    name = raw.diagnostics.name
    if requested_layout.score_first not in (None, raw.score_first):
        raise InputError(
            t"{name} has a fixed score field, so the layout {requested_layout} does "
            t"not apply. Remove score-first or score-last from {Option('dt_layout')}."
        )
    if not len(raw.boxes):
        return
    if requested_layout.box_format and not raw.has_stated_boxes:
        raise InputError(
            t"{name} has shapes without boxes, so the layout {requested_layout} does not apply. "
            t"Remove {requested_layout.box_format} from {Option('dt_layout')}."
        )
    if transform != IDENTITY and not (raw.shapes is None or isinstance(raw.shapes, PointShapes)):
        _reject_option("dt_transform", f"{name} has {raw.shapes.batch_key}, not coordinates")
    if layout.normalised and not transform.applies_to_normalised:
        _reject_option(
            "dt_transform", f"{name} is normalised, and {transform.resize} preserves fractions"
        )
    for option_name in ("class_map", "class_offset"):
        if raw.labels is None and options.get(option_name):
            _reject_option(option_name, f"{name} has no class column")


def _reject_option(option_name: str, reason: str) -> NoReturn:
    raise InputError(t"{Option(option_name)} does not apply, because {reason}. Omit it.")
