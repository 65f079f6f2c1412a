"""Stop on detections that fit the objects far better under another interpretation."""

import numpy as np

from detbench.core.options import DetectionOptions
from detbench.io.loading.alternatives import SWAPPED_SIZE, Alternative, AlternativeGenerator
from detbench.io.loading.box_checks import AlignedDetections, Probe
from detbench.io.loading.evidence import MIN_WIN_COUNT, Evidence, find_decisive_alternative
from detbench.io.loading.layout import BOUNDS_TOLERANCE, Layout
from detbench.io.loading.transform import IDENTITY
from detbench.utils.arrays import BoolArray
from detbench.utils.exceptions import InputError, format_count, format_examples
from detbench.utils.messages import Message, Option


def check_interpretation(
    aligned: AlignedDetections, probe: Probe, requested_layout: Layout, options: DetectionOptions
) -> Layout:
    """Search the layouts, transforms and pairings of images for one that fits decisively better.

    Args:
        aligned: the detections.
        probe: their sample under the current interpretation. Fewer than 3 rows always pass.
        requested_layout: the parsed `dt_layout`.
        options: the reading options. Images are not paired differently if `match_images` is set.

    Returns:
        The layout to read the detections with. It differs from the current one only in a box
        format that neither the file format nor `requested_layout` defines.

    Raises:
        InputError: any other interpretation is decisive. The message gives its options. One that
            contradicts `requested_layout` gives a notice instead.
    """
    raw, layout = aligned.raw, aligned.layout
    if min(len(probe.rows), len(aligned.ground_truth)) < MIN_WIN_COUNT:
        return layout
    generator = AlternativeGenerator(aligned, probe)
    alternatives = [
        *generator.generate_alternatives(try_image_pairing=not options.get("match_images"))
    ]
    evidence = _find_evidence(aligned, probe, generator, alternatives)
    if evidence is None or alternatives[evidence.alternative_index].transform == SWAPPED_SIZE:
        _check_image_orientations(aligned)
    if evidence is None:
        return layout
    best = alternatives[evidence.alternative_index]
    changes_only_format = best[1:] == (
        layout._replace(box_format=best.layout.box_format),
        aligned.transform,
        None,
        None,
    )
    if changes_only_format and not (raw.box_format or requested_layout.box_format):
        return best.layout
    remedy = _describe_remedy(aligned, best, requested_layout)
    if any(stated not in (None, new) for stated, new in zip(requested_layout, best.layout)):
        raw.diagnostics.notices.append(
            Message(
                t"Applied {Option('dt_layout', str(requested_layout))}, although "
                t"{_describe_cause(aligned, best)}. {remedy} to read them that way."
            )
        )
        return layout
    size_remedy = Message()
    if best.transform.resize == "scale" and not generator.has_sizes:
        size_remedy = Message(
            t" The image sizes are unknown. If they differ, the transform can differ between "
            t"images: set {Option('image_sizes')} to identify it."
        )
    raise InputError(
        t"{raw.diagnostics.name}: {_describe_cause(aligned, best)}. "
        t"{_describe_evidence(aligned, probe, evidence)}.{size_remedy} "
        t"{remedy}, or {Option('as_given', True)} to score them as they are."
    )


def _find_evidence(
    aligned: AlignedDetections,
    probe: Probe,
    generator: AlternativeGenerator,
    alternatives: list[Alternative],
) -> Evidence | None:
    ground_truth, sizes = aligned.ground_truth, generator.sizes
    return find_decisive_alternative(
        probe.interpretation,
        [alternative.interpretation for alternative in alternatives],
        ground_truth,
        np.ones_like(sizes) if ground_truth.normalised else sizes,
    )


def _check_image_orientations(aligned: AlignedDetections) -> None:
    """Raise `InputError` if normalised boxes are scaled by sizes that ignore an EXIF rotation.

    Only some images are rotated, so the test is limited to those whose objects exceed the size.
    """
    ground_truth = aligned.ground_truth
    if not aligned.layout.normalised or ground_truth.normalised or aligned.transform != IDENTITY:
        return
    is_transposed = _find_transposed_images(aligned)
    if not is_transposed.any():
        return
    probe = aligned.run_probe(images=is_transposed)
    if len(probe.rows) < MIN_WIN_COUNT:
        return
    generator = AlternativeGenerator(aligned, probe)
    alternatives = [generator.create_alternative(aligned.layout, SWAPPED_SIZE)]
    if evidence := _find_evidence(aligned, probe, generator, alternatives):
        images = [ground_truth.images[index] for index in np.flatnonzero(is_transposed).tolist()]
        names = [ground_truth.metadata.file_names.get(image, image) for image in images]
        raise InputError(
            t"{ground_truth.provenance.name}: the width and height of at least "
            t"{format_count(len(images), 'image')} seem to be swapped, as after an EXIF rotation: "
            t"{format_examples(names)}. Their objects exceed the stated size, by which the "
            t"normalised boxes of {aligned.raw.diagnostics.name} are scaled. "
            t"{_describe_evidence(aligned, probe, evidence)}. Set {Option('image_sizes')} to the "
            t"true sizes. If every size is swapped, pass "
            t"{Option('dt_transform', str(SWAPPED_SIZE))}, or {Option('as_given', True)} to score "
            t"them as they are."
        )


def _find_transposed_images(aligned: AlignedDetections) -> BoolArray:
    """Return a mask of the images that contain their objects only with width and height swapped."""
    ground_truth = aligned.ground_truth
    limits = ground_truth.image_size_array * (1 + BOUNDS_TOLERANCE)
    corners = ground_truth.convert_boxes("xyxy")
    extents = np.zeros((2, len(limits)))
    for axis in (0, 1):
        np.maximum.at(extents[axis], ground_truth.instances.image, corners[:, axis + 2])
    return np.asarray((extents > limits.T).any(axis=0) & (extents[::-1] <= limits.T).all(axis=0))


def _describe_evidence(aligned: AlignedDetections, probe: Probe, evidence: Evidence) -> str:
    raw, row = aligned.raw, int(probe.rows[evidence.example])
    return (
        f"Read that way, {len(probe.rows)} sampled detections fit {evidence.object_count} objects "
        f"better, such as {raw.diagnostics.locate_row(row)}: {raw.boxes[row].tolist()}"
    )


def _describe_cause(aligned: AlignedDetections, best: Alternative) -> str:
    """Return one clause for each setting in which `best` differs from `aligned`."""
    if best.object_format:
        current_format = aligned.ground_truth.box_format
        return f"the ground truth was read as {current_format}, but looks like {best.object_format}"
    if best.match_by:
        return (
            f"images were paired by {aligned.lookup.match_by}, "
            f"but seem to be identified by {best.match_by}"
        )
    layout, transform, clauses = aligned.layout, aligned.transform, []
    if best.layout.score_first != layout.score_first:
        clauses.append(
            f"the score seems to come {'after' if layout.score_first else 'before'} the box"
        )
    if best.layout.box_format != layout.box_format:
        clauses.append(
            f"the boxes were read as {layout.box_format}, but they look like "
            f"{best.layout.box_format}"
        )
    if best.layout.normalised != layout.normalised:
        units = ("in pixels", "normalised") if layout.normalised else ("normalised", "in pixels")
        clauses.append("the boxes look {}, not {}".format(*units))
    if best.transform.is_y_first != transform.is_y_first:
        clauses.append(f"y seems to come {'after' if transform.is_y_first else 'before'} x")
    if (resize := best.transform.describe_resize()) != transform.describe_resize():
        clauses.append(f"the coordinates seem to refer to {resize}")
    return ", and ".join(clauses)


def _describe_remedy(
    aligned: AlignedDetections, best: Alternative, requested_layout: Layout
) -> Message:
    """Return an imperative clause with the options that select `best`."""
    options = []
    if best.object_format:
        options.append(Option(aligned.ground_truth.provenance.layout_option, best.object_format))
    if best.match_by:
        options.append(Option("match_images", best.match_by))
    if best.layout != aligned.layout:
        # The new value replaces the requested one. An inferred box format must be stated too,
        # because the inference depends on the other fields.
        moves_score = best.layout.score_first != aligned.layout.score_first
        is_hint_field = aligned.raw.box_format is None or moves_score, False, False
        fields = zip(best.layout, aligned.layout, requested_layout, is_hint_field)
        layout = Layout._make(
            new if new != old or requested is not None or keep else None
            for new, old, requested, keep in fields
        )
        is_format_only = str(layout) == layout.box_format and not str(requested_layout)
        name = aligned.raw.diagnostics.layout_option if is_format_only else "dt_layout"
        options.append(Option(name, str(layout)))
    is_transform_changed = best.transform != aligned.transform
    if is_transform_changed and best.transform != IDENTITY:
        options.append(Option("dt_transform", str(best.transform)))
    option_list = Message(*options[:1], *(t" and {option}" for option in options[1:]))
    if is_transform_changed and best.transform == IDENTITY:
        addition = Message(t" and pass {option_list}") if options else ""
        return Message(t"Omit {Option('dt_transform')}{addition}")
    return Message(t"Pass {option_list}")
