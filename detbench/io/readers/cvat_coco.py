"""CVAT's COCO export, with each rotated box read as its bounds.

COCO recognises the same files first, so this format applies only if it is named.
"""

from collections.abc import Sequence
from dataclasses import replace

from detbench.io.files.nodes import FileNode
from detbench.io.readers.base import ReadContext
from detbench.io.readers.coco import COCO
from detbench.io.readers.raw_boxes import RawBoxes


def _read_rotated_bounds(files: Sequence[FileNode], context: ReadContext) -> RawBoxes:
    return COCO.read(files, replace(context, uses_rotated_bounds=True))


CVAT_COCO = replace(COCO, name="cvat-coco", read=_read_rotated_bounds)
