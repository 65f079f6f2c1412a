"""Reads the `file_name` of COCO results, where `image_id` alone could select another image.

Ultralytics writes a file's stem as `image_id`, and a numeric stem can be the id of another image.
"""

from typing import Any

import msgspec

from detbench.core.data.containers import GroundTruth
from detbench.io.files import json
from detbench.io.files.images import get_image_stem
from detbench.io.files.json_lists import Span
from detbench.io.files.json_sample import read_sample, select_objects
from detbench.io.readers.raw_boxes import RawBoxes
from detbench.utils.categorical import Id
from detbench.utils.exceptions import format_value


class _NamedRecord(msgspec.Struct, gc=False):
    file_name: Any = None


def add_file_names(raw: RawBoxes, span: Span, ground_truth: GroundTruth) -> None:
    """Make `raw` pair by file name, if its records have one and their ids do not suffice.

    Args:
        raw: one row per record of `span`, with encoded image ids; may be empty.
        span: the records. They are decoded again only if the names can change the pairing.
        ground_truth: supplies the file names to compare with.
    """
    samples = select_objects(read_sample(span.file).records)
    if not any(isinstance(record.get("file_name"), str) for record in samples):
        return
    file_names = ground_truth.metadata.file_names
    stems = {image: _get_stem_key(file_names.get(image, image)) for image in ground_truth.images}
    if not stems or _are_ids_unique_stems(raw.image_ids.values, samples, stems):
        return

    image_ids = [raw.image_ids.values[code] for code in raw.image_ids.codes.tolist()]
    names = [
        name if isinstance(name, str) and name else image_id
        for name, image_id in zip(_decode_file_names(span), image_ids)
    ]
    pairs = dict.fromkeys(zip(image_ids, names))
    if len(pairs) > len(raw.image_ids.values):  # such as 1.jpg and 1.png, which share an id
        if all(_get_stem_key(image_id) == _get_stem_key(name) for image_id, name in pairs):
            raw.image_ids, raw.ids_are_file_names = names, True
            return
        raw.diagnostics.notices.append("Did not use file_name, since an image_id has several.")
        return
    conflicts = [(key, name) for key, name in pairs if stems.get(key) != _get_stem_key(name)]
    if conflicts:
        raw.update_metadata(file_names={key: str(name) for key, name in pairs})
    known_stems = set(stems.values())
    for key, name in conflicts:
        if key in stems and _get_stem_key(name) in known_stems:
            raw.diagnostics.notices.append(
                f"The image_id {format_value(key)} and the file_name {format_value(name)} of a "
                "detection are different images. By default, file_name takes precedence."
            )
            break


def _get_stem_key(name: object) -> str:
    """Return the stem of `name`, without the leading zeros that a numeric id loses."""
    stem = get_image_stem(str(name))
    return stem.lstrip("0") if stem.isdigit() else stem


def _are_ids_unique_stems(
    image_ids: list[Id], samples: list[dict[str, Any]], stems: dict[Id, str]
) -> bool:
    """Return whether the ids are file stems, each of which can only select its own image."""
    return (
        all(
            _get_stem_key(record["file_name"]) == _get_stem_key(record["image_id"])
            for record in samples
            if record.get("file_name") and "image_id" in record
        )
        and len(set(stems.values())) == len(stems)
        and all(stems[key] == _get_stem_key(key) for key in image_ids if key in stems)
    )


def _decode_file_names(span: Span) -> list[Any]:
    decoder = msgspec.json.Decoder(_NamedRecord if span.lines else list[_NamedRecord])
    decode: Any = decoder.decode_lines if span.lines else decoder.decode
    try:
        return [record.file_name for block in span.iter_blocks() for record in decode(block)]
    except json.DECODE_ERRORS:
        return [record.get("file_name") for record in json.load_builtins(span.file, span.lines)]
