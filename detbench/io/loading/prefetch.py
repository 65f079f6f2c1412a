"""Decode a large results file in worker processes while the parent reads the ground truth."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any

from detbench.io.files.nodes import DiskNode
from detbench.io.readers.coco import start_decoding_results
from detbench.io.readers.coco_records import SECONDS_PER_BYTE, RecordDecoder
from detbench.utils.exceptions import InputError

_MIN_PREFETCH_BYTES = 4 << 20  # a smaller file is decoded before a worker process has started
_DIRECTORY_READ_SECONDS = 0.1  # an estimate for ground truth that has one file per image


@dataclass(frozen=True)
class _PrefetchedPath(os.PathLike[str]):
    """The path of a file that `decoder` is decoding for `iou_type`."""

    path: str
    iou_type: str
    decoder: RecordDecoder

    def __fspath__(self) -> str:
        return self.path


@contextmanager
def prefetch_detections(detections: Any, ground_truth: Any, iou_type: str) -> Iterator[Any]:
    """Start decoding `detections` if it is a large, uncompressed COCO results file.

    Invalid input raises nothing here; `read_detections` reports it later.

    Args:
        detections: any source of detections.
        ground_truth: any source of ground truth. Only a path takes long enough to prefetch.
        iou_type: the shapes to decode.

    Yields:
        The source to pass to `read_detections` inside the block.
    """
    decoder = None
    if _get_file_size(detections) >= _MIN_PREFETCH_BYTES and isinstance(
        ground_truth, (str, os.PathLike)
    ):
        file = DiskNode.from_path(os.fspath(detections))
        busy_seconds = _get_file_size(ground_truth) * SECONDS_PER_BYTE or _DIRECTORY_READ_SECONDS
        with suppress(InputError):
            decoder = (
                start_decoding_results(file, iou_type, busy_seconds)
                if file.is_uncompressed
                else None
            )
    with decoder or nullcontext():
        yield detections if decoder is None else _PrefetchedPath(file.path, iou_type, decoder)


def get_prefetched_decoder(source: Any, iou_type: str) -> RecordDecoder | None:
    """Return the decoder that was started for `source` and `iou_type`, or None.

    The ground truth, once read, can require another `iou_type` than the one that was prefetched.
    """
    is_prefetched = isinstance(source, _PrefetchedPath) and source.iou_type == iou_type
    return source.decoder if is_prefetched else None


def _get_file_size(source: Any) -> int:
    is_file = isinstance(source, (str, os.PathLike)) and os.path.isfile(source)
    return os.path.getsize(source) if is_file else 0
