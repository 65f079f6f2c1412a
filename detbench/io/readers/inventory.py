"""Describe the files of an input that no reader used."""

import os
from collections import Counter
from collections.abc import Set

from detbench.io.files.images import IMAGE_SUFFIXES, get_image_stem
from detbench.io.files.nodes import FileNode
from detbench.io.readers.base import ReadContext, format_paths
from detbench.io.readers.raw_boxes import RawBoxes
from detbench.io.readers.text_lines import is_auxiliary_file
from detbench.utils.exceptions import format_count

_ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz")
_TEXT_SUFFIXES = (".json", ".jsonl", ".ndjson", ".xml", ".csv", ".tsv", ".txt", ".yaml", ".yml")
_EXCERPT_LENGTH = 160
_MAX_SUFFIX_COUNT = 5


def report_unread_files(
    root: FileNode, read_paths: Set[str], raw: RawBoxes, context: ReadContext
) -> None:
    """Add a notice to `raw` that counts the unused files below the directory `root`, if any.

    Args:
        root: the input.
        read_paths: the paths of the files that the reader received or opened.
        raw: the reader's result. A picture of one of its images counts as used.
        context: supplies the images of the ground truth, if `raw` holds detections.
    """
    files = [file for file in _list_all_files(root) if file.path not in read_paths]
    if not files:
        return
    # A reader can reach a file through "..", which spells its path differently.
    sizes_paths = [raw.sizes_file.path] if raw.sizes_file else []
    used_paths = set(map(os.path.normpath, [*read_paths, *sizes_paths]))
    files = [file for file in files if os.path.normpath(file.path) not in used_paths]
    if any(file.suffix in IMAGE_SUFFIXES for file in files):
        stems = _list_image_stems(raw, context)
        files = [
            file for file in files if not (file.suffix in IMAGE_SUFFIXES and file.stem in stems)
        ]
    if files:
        files.sort(key=lambda file: file.suffix in IMAGE_SUFFIXES)
        noun = "path" if any(file.is_directory for file in files) else "file"
        raw.diagnostics.notices.append(
            f"Did not read {format_count(len(files), noun)}: {format_paths(files)}."
        )


def _list_image_stems(raw: RawBoxes, context: ReadContext) -> set[str]:
    metadata = raw.metadata if context.ground_truth is None else context.ground_truth.metadata
    image_ids = metadata.images or getattr(raw.image_ids, "values", raw.image_ids)
    return {get_image_stem(str(name)) for name in (*image_ids, *metadata.file_names.values())}


def _list_all_files(root: FileNode) -> list[FileNode]:
    """Return the files below `root`. A hidden directory is one entry, and is not searched."""
    return [*directory.list_entries() for directory in root.walk_directories()]


def describe_content(source: FileNode) -> str:
    """Return sentences on the start of the file `source`, or on the files of that directory."""
    if not source.is_directory:
        return f"It {_describe_start(source)}."
    files = [file for file in _list_all_files(source) if not file.is_directory]
    if not files:
        return "It holds no files."
    suffix_counts = Counter(file.suffix for file in files)
    counts = ", ".join(
        format_count(count, f"{suffix or 'suffixless'} file")
        for suffix, count in suffix_counts.most_common(_MAX_SUFFIX_COUNT)
    )
    description = f"It holds {counts}{' and more' * (len(suffix_counts) > _MAX_SUFFIX_COUNT)}."
    text_files = [file for file in files if file.suffix in _TEXT_SUFFIXES]
    text_files.sort(key=lambda file: -suffix_counts[file.suffix])
    if example := next((file for file in text_files if not is_auxiliary_file(file)), None):
        description += f" {example.path} {_describe_start(example)}."
    if not suffix_counts.keys().isdisjoint(_ARCHIVE_SUFFIXES):
        description += " An archive inside a directory or another archive is not opened."
    return description


def _describe_start(file: FileNode) -> str:
    head = file.read_head()
    if "\0" in head:
        return f"is binary, and starts with {file.read(8)!r}"
    text = " ".join(head.split())
    if not text:
        return "is empty"
    return f"starts with {text[:_EXCERPT_LENGTH]!r}{'...' * (len(text) > _EXCERPT_LENGTH)}"
