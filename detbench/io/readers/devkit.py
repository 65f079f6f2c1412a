"""VOC devkit results: one file per class, with lines of image, score and corners."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import combinations, takewhile

from detbench.core.data.containers import GroundTruth
from detbench.io.files.images import get_image_stem
from detbench.io.files.nodes import FileNode
from detbench.io.readers import text_lines
from detbench.io.readers.base import Format, ReadContext
from detbench.io.readers.raw_boxes import RawBoxes
from detbench.utils.categorical import CategoricalColumn
from detbench.utils.choices import resolve_spellings
from detbench.utils.exceptions import InputError, format_examples
from detbench.utils.messages import Option

_OFFICIAL_NAME = re.compile(r"(?i)(?:(?:^|_)det_(?:test|val|train|trainval)\d*|^task[12])_(.+)")


def _split_words(name: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W_]+", name.casefold()))


def _find_named_classes(words: tuple[str, ...], ground_truth: GroundTruth) -> list[str]:
    """Return the classes whose name is a run of `words` that is not inside another class's run."""
    class_by_words = {_split_words(name): name for name in ground_truth.class_names}
    spans = [
        (start, stop)
        for start, stop in combinations(range(len(words) + 1), 2)
        if words[start:stop] in class_by_words
    ]
    return list(
        dict.fromkeys(
            class_by_words[words[start:stop]]
            for start, stop in spans
            if sum(outer[0] <= start and stop <= outer[1] for outer in spans) == 1
        )
    )


def _count_common_prefix_words(names: Sequence[tuple[str, ...]]) -> int:
    return len(list(takewhile(lambda words: len(set(words)) == 1, zip(*names))))


def _infer_file_classes(files: Sequence[FileNode], ground_truth: GroundTruth) -> list[str]:
    """Return each file's class: the words in which the names differ, or a ground-truth class."""
    names = [_split_words(file.stem) for file in files]
    prefix_length = suffix_length = 0
    if len(set(names)) > 1:
        prefix_length = _count_common_prefix_words(names)
        suffix_length = _count_common_prefix_words([words[prefix_length:][::-1] for words in names])
    classes = []
    for file, words in zip(files, names):
        distinct_words = words[prefix_length : len(words) - suffix_length] or words
        distinct_classes = _find_named_classes(distinct_words, ground_truth)
        named_classes = _find_named_classes(words, ground_truth)
        if match := _OFFICIAL_NAME.search(file.stem):
            classes.append(match[1])
        elif len(files) > 1 and [distinct_words] == list(map(_split_words, distinct_classes)):
            longer_classes = [
                name for name in named_classes if set(distinct_words) < set(_split_words(name))
            ]
            classes.append((longer_classes or distinct_classes)[0])
        elif len(named_classes) > 1:
            raise InputError(
                f"The name of {file.path} matches the classes {format_examples(named_classes)}. "
                "Rename it to comp3_det_test_<class>.txt."
            )
        else:
            classes.append(named_classes[0] if named_classes else " ".join(distinct_words))
    return classes


def get_line_classes(lines: text_lines.TextLines, ground_truth: GroundTruth) -> CategoricalColumn:
    """Return the class of each of `lines`, which is inferred from the name of its file.

    Files that resolve to the same class are reported to `lines.diagnostics`.

    Raises:
        InputError: if a file's name matches several classes of `ground_truth`.
    """
    classes = _infer_file_classes(lines.files, ground_truth)
    resolved_classes = resolve_spellings(classes, ground_truth.class_names)
    file_counts = Counter(resolved_classes)
    conflicting_paths = [
        file.path for file, name in zip(lines.files, resolved_classes) if file_counts[name] > 1
    ]
    lines.diagnostics.errors.add(
        "Files that hold the same class",
        "Keep each run in a separate directory.",
        conflicting_paths,
        len(conflicting_paths),
    )
    return lines.repeat_per_line(classes)


def _is_devkit_file(file: FileNode, context: ReadContext) -> bool:
    """Distinguish the file from per-image text, whose lines start with a class, not an image."""
    ground_truth = context.ground_truth
    if ground_truth is None or file.stem in ground_truth.index_by_image:
        return False
    if file.stem in ground_truth.index_by_class or _OFFICIAL_NAME.search(file.stem):
        is_class_file = True
    else:
        rows = text_lines.read_first_rows(file)
        line_names = {" ".join(row[:-5] if len(row) < 10 else row[:1]) for row in rows}
        is_class_file = bool(
            line_names
            and line_names.isdisjoint(ground_truth.class_names)
            and _find_named_classes(_split_words(file.stem), ground_truth)
        )
    image_stems = map(get_image_stem, ground_truth.metadata.file_names.values())
    return is_class_file and file.stem not in image_stems


def _read_devkit_files(files: Sequence[FileNode], context: ReadContext) -> RawBoxes:
    assert context.ground_truth is not None
    lines = text_lines.TextLines.read_files(files, context)
    image_ids, values = lines.split_fields(5, "image score xmin ymin xmax ymax")
    if context.iou_type == "obb" and image_ids and not lines.diagnostics.errors:
        raise InputError(
            t"{context.name} holds axis-aligned boxes, as DOTA's task 2 does, not oriented ones. "
            t"Pass {Option('iou_type', 'bbox')} to score them against the objects' bounds."
        )
    score_first = context.score_first is not False
    boxes, scores = text_lines.split_scores(values, score_first)
    return RawBoxes(
        lines.diagnostics,
        image_ids,
        get_line_classes(lines, context.ground_truth),
        boxes,
        "xyxy",
        scores=scores,
        score_first=score_first,
        ids_are_file_names=True,
    )


DEVKIT = Format("devkit", (".txt",), _is_devkit_file, _read_devkit_files, is_multi_file=True)
