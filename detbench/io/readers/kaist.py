"""KAIST results: one file with lines of image number (from 1), x, y, w, h and score."""

from collections.abc import Sequence

from detbench.io.files.nodes import FileNode
from detbench.io.readers import text_lines
from detbench.io.readers.base import Format, ReadContext, parse_number_rows
from detbench.io.readers.raw_boxes import RawBoxes

_PERSON_CLASS_ID = 1


def _is_kaist_file(file: FileNode, context: ReadContext) -> bool:
    return (
        context.ground_truth is not None
        and context.ground_truth.metadata.default_protocol == "kaist"
        and set(map(len, text_lines.read_first_rows(file))) == {6}
    )


def _read_kaist_file(files: Sequence[FileNode], context: ReadContext) -> RawBoxes:
    lines = text_lines.TextLines.read_files(files, context)
    image_numbers, values = lines.split_fields(5, "image,x,y,w,h,score")
    # Parsed as floats, because MATLAB writes 1 as 1.0000.
    image_ids = parse_number_rows(image_numbers, 1, lines.diagnostics)[:, 0] - 1
    return RawBoxes(
        lines.diagnostics,
        image_ids,
        [_PERSON_CLASS_ID] * len(values),
        values[:, :4],
        "xywh",
        scores=values[:, 4],
    )


KAIST = Format("kaist", (".txt",), _is_kaist_file, _read_kaist_file)
