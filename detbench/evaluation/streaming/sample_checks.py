"""Run the checks of `read_detections` on an evaluator's sample, and adapt their remedies."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from detbench.core.hints import remove_option_hints
from detbench.core.notices import format_unknown_class_notice
from detbench.evaluation.streaming.chunks import (
    Batch,
    EvaluatorSettings,
    build_class_list,
    build_ground_truth,
)
from detbench.evaluation.streaming.sample import ImageSample, build_unchecked_detections, join_rows
from detbench.geometry.box_ops import BOX_FORMATS, BoxFormat
from detbench.io.loading.class_lookup import find_classes
from detbench.io.loading.detections import read_detections
from detbench.io.loading.image_lookup import UNKNOWN
from detbench.utils.categorical import Id, sort_ids
from detbench.utils.exceptions import InputError
from detbench.utils.messages import Message, Option

# An option of `evaluate` -> the change to the batches that replaces it.
_REMEDY_BY_OPTION = frozendict(
    class_map="Give the predictions the targets' labels",
    class_offset="Give the predictions the targets' labels",
    drop_repeats="Pass each prediction once",
    match_images="List the predictions and the targets in the same order",
)
_DEFAULT_REMEDY = "Convert the predictions to the targets' coordinates before `update`"


def add_to_sample(sample: ImageSample, batch: Batch, settings: EvaluatorSettings) -> ImageSample:
    """Return `sample` with the images of the concatenated `batch`, which it may retain.

    One prediction of a class that `class_names` lacks is an error, so its image is preferred.
    """
    allows_unknown = settings.class_agnostic or settings.ignore_unknown_classes
    if settings.as_given and allows_unknown:  # no check can fail
        return sample
    preferred_images: Sequence[Id] = ()
    labels, class_names = batch.predictions.labels, settings.class_names
    if class_names and not allows_unknown and not class_names.keys() >= set(labels.values):
        indices = find_classes(labels.values, build_class_list(class_names))
        unknown_rows = np.flatnonzero(labels.map_codes(indices) == UNKNOWN)
        preferred_images = batch.predictions.image_ids.take(unknown_rows).values
    return sample.add_images(batch.images, (batch.predictions, batch.targets), preferred_images)


def check_sample(
    sample: ImageSample,
    settings: EvaluatorSettings,
    box_formats: tuple[BoxFormat, BoxFormat],
    class_names: Mapping[Id, str],
) -> list[str]:
    """Pass `sample` to `read_detections`, and return its notices. An empty sample passes.

    Args:
        sample: the predictions and targets of some images.
        settings: the evaluator's settings.
        box_formats: the format of the predictions, and that of the targets.
        class_names: class id -> name, for the classes of all images.

    Raises:
        InputError: as for `read_detections`, with a remedy for the caller of `Evaluator`.
    """
    if not sample.segments:
        return []
    name = "The sample of the predictions"
    predictions = join_rows(list(sample.iter_rows(0)), box_formats[0], name, "box_format")
    targets = join_rows(
        list(sample.iter_rows(1)), box_formats[1], "The targets", "target_box_format"
    )
    ground_truth = build_ground_truth(
        targets, sort_ids(sample.images), class_names, settings.pairs_labels
    )
    if not settings.class_names:  # without a class list, an unknown label is only a notice
        ground_truth = ground_truth.copy_with(metadata=replace(ground_truth.metadata, classes=None))
    try:
        detections = read_detections(
            build_unchecked_detections(predictions),
            ground_truth,
            as_given=settings.as_given,
            class_agnostic=settings.class_agnostic,
            ignore_unknown_classes=settings.ignore_unknown_classes,
        )
    except InputError as error:
        raise InputError(_replace_remedy(error.message, box_formats[1])) from None
    # `merge_chunks` reports the unknown labels of all images.
    unknown_labels = [key for key in detections.label_column.values if key not in class_names]
    partial_notice = format_unknown_class_notice(unknown_labels)
    return [
        remove_option_hints(notice)
        for notice in detections.provenance.notices
        if notice != partial_notice
    ]


def _replace_remedy(message: Message, target_box_format: BoxFormat) -> Message:
    """Return `message` with a remedy that refers only to the options of `Evaluator`."""
    options = {part.name: part.value for part in message.parts if isinstance(part, Option)}
    alternative = None
    if options.pop("ignore_unknown_classes", None):
        alternative = Message(t"{Option('ignore_unknown_classes', True)} to drop these predictions")
    if options.pop("as_given", None):
        alternative = Message(t"{Option('as_given', True)} to score the batches as they are")
    if not options:
        return message

    match list(options.items()):
        case [("box_format" | "dt_layout", value)] if value in BOX_FORMATS:
            remedy = Message(
                t"Pass {Option('box_format', value)} and "
                t"{Option('target_box_format', target_box_format)}"
            )
        case [("target_box_format" | "gt_layout", value)] if value in BOX_FORMATS:
            remedy = Message(t"Pass {Option('target_box_format', value)}")
        case _:
            remedy = Message(_REMEDY_BY_OPTION.get(next(iter(options)), _DEFAULT_REMEDY))
    diagnosis = remove_option_hints(message)
    return Message(
        diagnosis,
        "\n  " if "\n" in diagnosis else " ",
        remedy,
        t", or pass {alternative}." if alternative else ".",
    )
