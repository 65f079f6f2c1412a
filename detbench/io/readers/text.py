"""One text file per image, with lines of a class, a score if any, and a box in any layout."""

import re
from collections.abc import Sequence

import numpy as np

from detbench.core.data.metadata import DatasetMetadata
from detbench.io.files import numbers
from detbench.io.files.nodes import FileNode
from detbench.io.readers import text_lines
from detbench.io.readers.base import Format, ReadContext
from detbench.io.readers.raw_boxes import RawBoxes
from detbench.utils.categorical import CategoricalColumn

_DIFFICULT_SUFFIX = re.compile(r"(?i)\s+difficult\s*$")


def _is_text_file(file: FileNode, context: ReadContext) -> bool:
    rows = text_lines.read_first_rows(file)
    if context.has_scores:
        match_count = sum(
            len(row) > 5 and numbers.is_number(row[-5]) and not _has_extra_number(row[:-5])
            for row in rows
        )
    else:
        match_count = sum(not _has_extra_number(row[:-4]) for row in rows)
    return 2 * match_count > len(rows)


def _has_extra_number(words: list[str]) -> bool:
    """Return whether the `words` of a class name end in a number that must be a separate column.

    A name may end in an integer, as "route 66" does, unless it also starts with a number.
    """
    return (
        len(words) > 1
        and numbers.is_number(words[-1])
        and (numbers.is_number(words[0]) or not words[-1].isdecimal())
    )


def _read_text_files(files: Sequence[FileNode], context: ReadContext) -> RawBoxes:
    lines = text_lines.TextLines.read_files(files, context)
    syntax = "class score x1 y1 x2 y2" if context.has_scores else "class x1 y1 x2 y2 [difficult]"
    difficult = None
    if not context.has_scores and any(not line[-1].isdigit() for line in lines.texts):
        difficult = [_DIFFICULT_SUFFIX.search(line) is not None for line in lines.texts]
        lines.texts = [_DIFFICULT_SUFFIX.sub("", line) for line in lines.texts]
    names, values = lines.split_fields(5 if context.has_scores else 4, syntax)
    labels = numbers.parse_ids(names, "class")
    _report_extra_numbers(lines, labels, syntax)
    raw = RawBoxes(
        lines.diagnostics,
        lines.repeat_per_line(lines.file_ids),
        labels,
        values,
        None,
        normalised=None,
        difficult=difficult,
        metadata=DatasetMetadata(images=lines.file_ids),
        lists_empty_images=False,
        ids_are_file_names=True,
    )
    if context.has_scores:
        raw.score_first = context.score_first is not False
        if context.score_first is None and text_lines.is_score_last(values):
            raw.score_first = False
            raw.diagnostics.guesses.append("its scores seem to come last")
            raw.diagnostics.notices.append(f"Read the last column of {context.name} as the score.")
        raw.boxes, raw.scores = text_lines.split_scores(values, raw.score_first)
    return raw


def _report_extra_numbers(
    lines: text_lines.TextLines, labels: CategoricalColumn, syntax: str
) -> None:
    """Report the lines with an extra column, which was parsed as the end of the class name."""
    names = [str(value).split() for value in labels.values]
    is_invalid = np.array(list(map(_has_extra_number, names)), bool)
    # If most lines have a distinct name and all end in a number, even an integer is a column.
    if len(names) > max(4, len(labels.codes) // 2) and all(
        len(words) > 1 and numbers.is_number(words[-1]) for words in names
    ):
        is_invalid[:] = True
    for row in np.flatnonzero(is_invalid[labels.codes]).tolist():
        lines.report_line(row, "Lines with too many numbers", syntax)


TEXT = Format("text", (".txt",), _is_text_file, _read_text_files, is_multi_file=True)
