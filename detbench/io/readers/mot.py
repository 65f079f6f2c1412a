"""MOTChallenge: one file per sequence, in which each frame is an image."""

import configparser
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from detbench.core.data.metadata import DatasetMetadata
from detbench.io.files.nodes import FileNode
from detbench.io.readers.base import Format, ImageSize, ReadContext, parse_image_size
from detbench.io.readers.raw_boxes import RawBoxes
from detbench.io.readers.text_columns import MISSING, ColumnSchema, Row, parse_index_column
from detbench.io.readers.text_lines import TextLines
from detbench.utils.arrays import FloatArray
from detbench.utils.categorical import Id, encode_ids
from detbench.utils.exceptions import InputError, format_count

_STANDARD_STEMS = ("gt", "det")
# Bounds the number of frames without objects by the size of the input.
_MAX_FRAMES_PER_LINE, _MIN_FRAME_LIMIT = 100, 10_000


def _is_typical_row(row: Row, has_scores: bool) -> bool:
    # Detections and the labels of 2015 have x and y in the columns of class and visibility.
    is_label = row["score" if has_scores else "valid"] in (0, 1)
    has_visibility = "z" not in row and row.get("visibility", MISSING) >= 0
    has_typical_end = "visibility" in row and row.get("z", row["visibility"]) <= 2
    if has_scores:
        is_role = row["id"] == MISSING or (has_typical_end and not (is_label and has_visibility))
    else:
        is_role = is_label and has_typical_end
    # VisDrone has eight fields, and the sixth of WIDER FACE's ten is a flag.
    is_other_format = len(row) == 8 or row["height"] in (0, 1)
    return is_role and not is_other_format and row["frame"].is_integer() and row["id"].is_integer()


_SCHEMA = ColumnSchema(
    benchmark="MOTChallenge",
    omitted_rules="removal of distractors, visibility threshold and tracking metrics",
    ground_truth_columns="frame id left top width height valid class visibility z",
    detection_columns="frame id left top width height score class visibility z",
    is_typical_row=_is_typical_row,
    optional_column_count=3,
    default_class=1,
    # Person on a vehicle, static person, distractor, reflection and crowd; 0 is VisDrone's region.
    region_classes=(0, 2, 7, 8, 12, 13),
)


class _SequenceInfo(NamedTuple):
    frame_count: int = 0
    image_size: ImageSize | None = None


def _find_sequence_directory(file: FileNode) -> FileNode | None:
    """Return SEQUENCE for SEQUENCE/gt/gt.txt, SEQUENCE/gt.txt and the same with "det"."""
    directory = file.parent if file.stem.lower() in _STANDARD_STEMS else None
    return directory and (
        directory.parent if directory.name.lower() in _STANDARD_STEMS else directory
    )


def _get_sequence_name(file: FileNode) -> str:
    """Return the name of the sequence's directory for gt.txt or det.txt, and otherwise the stem."""
    directory = _find_sequence_directory(file)
    return directory.name if directory else file.stem


def _check_sequences(files: Sequence[FileNode], names: list[str], context: ReadContext) -> None:
    """Raise `InputError` if two of `files`, which have the sequence `names`, hold one sequence."""
    directories = [file.path_without_suffix.removesuffix(file.stem) for file in files]
    name_counts, directory_counts = Counter(names), Counter(directories)
    for file, name, directory in zip(files, names, directories):
        # Files beside gt.txt are other versions of it, such as gt_val_half.txt.
        has_versions = file.stem.lower() in _STANDARD_STEMS and directory_counts[directory] > 1
        if has_versions or name_counts[name] > 1:
            raise InputError(
                f"{context.name} has several files for the sequence {name!r}, such as {file.path}. "
                "Pass one file, or a directory with one file per sequence."
            )


def _read_sequence_info(file: FileNode) -> _SequenceInfo:
    """Read the seqinfo.ini of the sequence that `file` labels, if there is one."""
    directory = _find_sequence_directory(file)
    if not (info_file := directory and directory.find_relative("seqinfo.ini")):
        return _SequenceInfo()
    parser = configparser.ConfigParser(interpolation=None)
    try:
        parser.read_file(info_file.read_lines())
        section = parser["Sequence"]
        frame_count = int(section["seqLength"])
    except configparser.Error, KeyError, ValueError:
        raise InputError(
            f"{info_file.path} needs the section [Sequence] with an integer seqLength. "
            "Correct or remove the file."
        ) from None
    size = parse_image_size(section.get("imWidth"), section.get("imHeight"))
    return _SequenceInfo(frame_count, size)


def _list_frames(labelled_frames: list[int], frame_count: int) -> Sequence[int]:
    """Return every frame up to the last of `labelled_frames` or to `frame_count`."""
    last_frame = max(labelled_frames, default=0)
    first_frame = min([1, *labelled_frames])
    stop = max(last_frame + 1, first_frame + frame_count)
    if stop > max(_MIN_FRAME_LIMIT, _MAX_FRAMES_PER_LINE * len(labelled_frames)):
        return labelled_frames
    return range(first_frame, stop)


def _has_classes(values: FloatArray) -> bool:
    """Return whether the (N,) eighth fields are classes, not placeholders or world coordinates."""
    stated_values = values[values != MISSING]
    return 2 * int((stated_values == np.floor(stated_values)).sum()) > len(stated_values)


def _read_mot_files(files: Sequence[FileNode], context: ReadContext) -> RawBoxes:
    lines = TextLines.read_files(files, context)
    names = list(map(_get_sequence_name, lines.files))
    _check_sequences(lines.files, names, context)
    columns, labels = _SCHEMA.parse_lines(lines, context)
    syntax = "frame, id, left, top, width, height, flag or score, class, visibility"
    frame_column = parse_index_column(lines, columns["frame"], "frame", syntax)
    frames = np.array(frame_column.values, np.int64)[frame_column.codes]
    if _has_classes(columns["class"]):
        labels = parse_index_column(lines, columns["class"], "class", syntax)

    # The name of a single sequence depends on where its file is stored, so its ids omit it.
    known_images = () if context.ground_truth is None else context.ground_truth.images
    has_sequence_ids = len(names) > 1 or any(
        str(image).rpartition("_")[0] in names for image in known_images
    )
    image_ids: list[Id] = []
    size_by_image: dict[Id, ImageSize | None] = {}
    frames_by_file = np.split(frames, np.cumsum(lines.line_counts)[:-1])
    for file, name, file_frames in zip(lines.files, names, frames_by_file):
        listed_frames: Sequence[int] = np.unique(file_frames).tolist()
        info = _SequenceInfo()
        if not context.has_scores:
            info = _read_sequence_info(file)
            listed_frames = _list_frames(list(listed_frames), info.frame_count)
        id_by_frame: dict[int, Id] = {
            frame: f"{name}_{frame:06}" if has_sequence_ids else frame for frame in listed_frames
        }
        image_ids += map(id_by_frame.__getitem__, file_frames.tolist())
        size_by_image |= dict.fromkeys(id_by_frame.values(), info.image_size)

    image_column = encode_ids(image_ids, "frame")
    if background_count := len(size_by_image) - len(image_column.values):
        lines.diagnostics.notices.append(
            f"Took {format_count(background_count, 'frame')} without labels as background."
        )
    metadata = DatasetMetadata(
        images=list(size_by_image),
        image_sizes={image: size for image, size in size_by_image.items() if size},
    )
    return _SCHEMA.build_raw_boxes(lines, columns, labels, image_column, metadata, context)


MOT = Format(
    "mot",
    (".txt",),
    _SCHEMA.recognise_file,
    _read_mot_files,
    is_multi_file=True,
    allows_repeated_stems=True,
)
