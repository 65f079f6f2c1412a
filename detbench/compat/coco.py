"""Provide a pycocotools `COCO` that stores columns and builds its dicts on first access."""

import io
import os
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pycocotools.coco

from detbench.core.data.containers import GroundTruth
from detbench.core.data.provenance import Diagnostics
from detbench.io.files import json
from detbench.io.files.memory import MemoryNode
from detbench.io.files.nodes import FileNode
from detbench.io.readers import coco as coco_format
from detbench.io.readers.base import ReadContext
from detbench.io.readers.raw_boxes import RawBoxes
from detbench.utils.categorical import encode_ids
from detbench.utils.exceptions import InputError

OfficialCOCO: Any = pycocotools.coco.COCO  # bound here, since `install` replaces the attribute

_DICT_ATTRIBUTES = ("dataset", "anns", "cats", "imgs", "imgToAnns", "catToImgs")
_EMPTY_GROUND_TRUTH = GroundTruth(image_ids=[], labels=[], boxes=[], box_format="xywh")
_INDEX_MESSAGE = "creating index...\nindex created!"


class _LazyState(NamedTuple):
    columns: RawBoxes
    build_coco: Callable[[], Any]  # returns an indexed COCO with the same content as dicts


def get_unmodified_columns(coco: Any) -> RawBoxes | None:
    """Return the columns of `coco`, or None if it has dicts, which a caller may have edited."""
    state: _LazyState | None = vars(coco).get("_lazy_state")
    return None if state is None else state.columns


def overrides_annotation_lookup(coco: Any) -> bool:
    """Return whether `coco` replaces `getAnnIds` or `loadAnns`, through which pycocotools reads."""
    return any(
        getattr(getattr(coco, name), "__func__", None) is not getattr(OfficialCOCO, name)
        for name in ("getAnnIds", "loadAnns")
        if hasattr(coco, name)
    )


class COCO(OfficialCOCO):  # type: ignore[misc]
    """A drop-in replacement for `pycocotools.coco.COCO`.

    It reads a file into columns. `dataset`, `anns`, `cats`, `imgs`, `imgToAnns` and `catToImgs` are
    built when one of them is first read or assigned. From then on, evaluation reads those dicts, so
    that edits take effect.

    Args:
        annotation_file: the path of a COCO annotation file, or None for an empty data set.
    """

    def __init__(self, annotation_file: str | os.PathLike[str] | None = None) -> None:
        start_time = time.time()
        parsed = (
            None if annotation_file is None else _read_columns(annotation_file, is_results=False)
        )
        # The lazy path would skip a subclass's `createIndex`.
        if parsed is None or type(self).createIndex is not OfficialCOCO.createIndex:
            super().__init__(annotation_file)
            return
        file, columns = parsed
        self._lazy_state = _LazyState(columns, partial(_load_official_dataset, file))
        print(
            "loading annotations into memory...\n"
            f"Done (t={time.time() - start_time:0.2f}s)\n{_INDEX_MESSAGE}"
        )

    def __getattr__(self, name: str) -> Any:
        if name not in _DICT_ATTRIBUTES or "_lazy_state" not in vars(self):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        self._build_dicts()
        return getattr(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _DICT_ATTRIBUTES and "_lazy_state" in vars(self):
            self._build_dicts()
        super().__setattr__(name, value)

    def __copy__(self) -> Self:
        """Return a shallow copy, which shares the dicts with this object as in pycocotools."""
        if "_lazy_state" in vars(self):
            self._build_dicts()
        duplicate: Self = object.__new__(type(self))
        duplicate.__dict__.update(vars(self))
        return duplicate

    def _build_dicts(self) -> None:
        with redirect_stdout(io.StringIO()):
            self.__dict__.update(vars(self._lazy_state.build_coco()))
        del self._lazy_state

    def getImgIds(self, imgIds: Any = (), catIds: Any = ()) -> Any:
        """Return the ids of the images in `imgIds` that contain all classes in `catIds`.

        An empty filter is skipped. Without filters, the dicts are not built.
        """
        columns = get_unmodified_columns(self)
        if columns is not None and _are_empty(imgIds, catIds):
            return list(dict.fromkeys(columns.metadata.images or ()))
        return super().getImgIds(imgIds, catIds)

    def getCatIds(self, catNms: Any = (), supNms: Any = (), catIds: Any = ()) -> Any:
        """Return the class ids, filtered by name (`catNms`), supercategory (`supNms`) and `catIds`.

        An empty filter is skipped. Without filters, the dicts are not built.
        """
        columns = get_unmodified_columns(self)
        if columns is not None and _are_empty(catNms, supNms, catIds):
            return list(columns.metadata.classes or ())
        return super().getCatIds(catNms, supNms, catIds)

    def loadRes(self, resFile: Any) -> Any:
        """Load detections for this data set.

        `self` can also be an official `COCO`, because DETR calls this method unbound.

        Args:
            resFile: the path of a results file, a list of result dicts, or an (N, 7) array of image
                id, x, y, width, height, score and class id. Unlike in pycocotools, it may be empty.

        Returns:
            A `COCO` whose annotations are the detections.

        Raises:
            AssertionError: a detection refers to an unknown image, as in pycocotools.
        """
        start_time, source, columns = time.time(), resFile, None
        if isinstance(resFile, (str, os.PathLike)):
            source, columns = _read_columns(resFile, is_results=True) or (os.fspath(resFile), None)
        elif isinstance(resFile, np.ndarray) and resFile.shape[1:] == (7,):
            source = resFile.copy()
            columns = RawBoxes(
                Diagnostics("results"),
                encode_ids(source[:, 0].astype(np.int64), "id"),
                encode_ids(source[:, 6].astype(np.int64), "id"),
                source[:, 1:5].astype(np.float64),
                "xywh",
                scores=source[:, 5].astype(np.float64),
                # pycocotools multiplies in the array's dtype.
                areas=(source[:, 3] * source[:, 4]).astype(np.float64),
            )
        if columns is None:
            return _load_official_results(self, source)
        columns.update_metadata(
            images=self.getImgIds(), classes=dict.fromkeys(self.getCatIds(), "")
        )
        if not set(columns.image_ids.values) <= set(columns.metadata.images or ()):
            raise AssertionError("Results do not correspond to current coco set")
        results = COCO.__new__(COCO)
        results._lazy_state = _LazyState(columns, partial(_load_official_results, self, source))
        print(
            "Loading and preparing results...\n"
            f"DONE (t={time.time() - start_time:0.2f}s)\n{_INDEX_MESSAGE}"
        )
        return results


def _are_empty(*filters: Any) -> bool:
    return all(isinstance(values, (list, tuple)) and not values for values in filters)


def _read_columns(
    path: str | os.PathLike[str], is_results: bool
) -> tuple[FileNode, RawBoxes] | None:
    """Return an in-memory copy of the file and its boxes, or None if pycocotools must read it.

    The copy is needed because the file can be deleted before the dicts are built. Only a file of
    valid boxes qualifies: a results list if `is_results`, otherwise a data set.
    """
    file = MemoryNode.from_bytes(os.fspath(path), "data.json", np.fromfile(path, np.uint8))
    try:
        columns = coco_format.COCO.read(
            [file], ReadContext(file.path, _EMPTY_GROUND_TRUTH if is_results else None)
        )
    except InputError:
        return None
    is_list = columns.metadata.images is None and columns.metadata.classes is None
    is_plain_coco = not (columns.diagnostics.errors or columns.diagnostics.notices)
    return (file, columns) if is_plain_coco and is_list == is_results else None


def _load_official_dataset(file: FileNode) -> Any:
    coco = OfficialCOCO()
    coco.dataset = json.load_builtins(file)
    coco.createIndex()
    return coco


def _load_official_results(ground_truth: Any, source: Any) -> Any:
    """Call pycocotools' `loadRes`, except for empty results, for which it raises `IndexError`."""
    source = json.load_builtins(source) if isinstance(source, FileNode) else source
    if isinstance(source, str) or len(source):
        return OfficialCOCO.loadRes(ground_truth, source)
    results = COCO()
    results.dataset = {
        "images": list(ground_truth.dataset["images"]),
        "annotations": [],
        "categories": deepcopy(ground_truth.dataset.get("categories", [])),
    }
    results.createIndex()
    return results
