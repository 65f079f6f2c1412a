"""Find the label files and the images of a YOLO data set, and pair them."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from detbench.io.files.images import IMAGE_SUFFIXES, get_image_stem, remove_image_suffix
from detbench.io.files.nodes import DiskNode, FileNode
from detbench.io.readers.base import format_paths, list_files_recursively
from detbench.utils.exceptions import InputError, format_count, format_examples, format_value

VALIDATION_KEYS = ("val", "valid", "validation")
SPLIT_KEYS = ("train", *VALIDATION_KEYS, "test")
_ABSOLUTE_PATH = re.compile(r"/|~/|[A-Za-z]:/")
_MAX_SUBDIRECTORY_DEPTH = 4


@dataclass(eq=False)
class Sample:
    """One image of a data set.

    Attributes:
        label_path: the path of its label file without ".txt", whether or not that file exists.
        label_file: None for a background image.
        image_file: None if the image is not among the files.
    """

    label_path: str
    label_file: FileNode | None
    image_file: FileNode | None


def find_sibling_directory(directory: FileNode, name: str, sibling_name: str) -> FileNode | None:
    """Return the directory with `sibling_name` for the last `name` in the path of `directory`."""
    subdirectory_names: list[str] = []
    ancestor: FileNode | None = directory
    while ancestor and len(subdirectory_names) < _MAX_SUBDIRECTORY_DEPTH:
        if ancestor.name.lower() == name:
            return ancestor.find_relative("/".join(["..", sibling_name, *subdirectory_names]))
        subdirectory_names.insert(0, ancestor.name)
        ancestor = ancestor.parent
    return None


def pair_files(labels: Sequence[FileNode], images: Sequence[FileNode]) -> list[Sample]:
    """Pair each label file with the image of its path, in any letter case.

    If no paths correspond, the directories do not mirror each other, and unique stems pair.

    Returns:
        One sample per label file, and then one per remaining image.
    """
    label_paths = {file: file.path_without_suffix for file in labels}
    image_paths = {file: file.path_without_suffix for file in images}
    image_by_label: dict[FileNode, FileNode] = {}

    def pair_by_key(get_key: Callable[[str], str]) -> None:
        label_by_key = _index_unique_keys(label_paths, get_key) if image_paths else {}
        for key, image in _index_unique_keys(image_paths, get_key).items():
            if image and (label := label_by_key.get(key)):
                image_by_label[label] = image
                del label_paths[label], image_paths[image]

    pair_by_key(lambda path: f"/{path}".replace("/images/", "/labels/"))
    pair_by_key(
        lambda path: f"/{remove_image_suffix(path)}".casefold().replace("/images/", "/labels/")
    )
    if not image_by_label:
        pair_by_key(get_image_stem)
    # Ultralytics applies x.txt to both x.jpg and x.png. Here they are one image.
    paired_paths = {image.path_without_suffix for image in image_by_label.values()}
    return [
        *(Sample(file.path_without_suffix, file, image_by_label.get(file)) for file in labels),
        *(
            Sample(_get_label_path(path), None, file)
            for file, path in image_paths.items()
            if path not in paired_paths
        ),
    ]


def _index_unique_keys(
    paths: dict[FileNode, str], get_key: Callable[[str], str]
) -> dict[str, FileNode | None]:
    """Map the key of each path to its file, or to None if different paths have that key."""
    file_by_key: dict[str, FileNode | None] = {}
    for file, path in paths.items():
        other = file_by_key.setdefault(key := get_key(path), file)
        if other and paths[other] != path:
            file_by_key[key] = None
    return file_by_key


def _get_label_path(image_path: str) -> str:
    """Return `image_path` with "labels" for its last component "images", if it has one."""
    prefix, separator, suffix = f"/{image_path}/".replace("\\", "/").rpartition("/images/")
    return f"{prefix}/labels/{suffix}"[1:-1] if separator else image_path


@dataclass
class SplitResolver:
    """Resolves the paths of a data.yaml, which often come from another machine.

    Attributes:
        data_yaml: the file that relative paths start from.
        root: the value of its `path` key, if any.
        notices: what was assumed or left out so far.
    """

    data_yaml: FileNode
    root: Any
    notices: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._directory = self.data_yaml.parent

    def list_samples(self, split_path: str, split: str) -> list[Sample]:
        """Return the images of one path of a split, as Ultralytics selects them.

        Args:
            split_path: a directory of images, or a text file that lists images.
            split: the name of the split.

        Raises:
            InputError: `split_path` leads to neither labels nor images.
        """
        split_path = split_path.replace("\\", "/")
        image_list = self._resolve_path(split_path)
        if image_list is None or image_list.is_directory:
            samples = self._list_directory(split_path, split, None)
        else:
            samples = self._list_image_list(image_list, posixpath.dirname(split_path), split)
        if not any(sample.image_file for sample in samples):
            return samples
        if orphans := [s.label_file for s in samples if s.label_file and not s.image_file]:
            self.notices.append(
                f"Left out {format_count(len(orphans), 'label file')} without an image, as "
                f"Ultralytics does: {format_paths(orphans)}."
            )
        if paths := [s.label_path for s in samples if not (s.label_file or s.image_file)]:
            self.notices.append(
                f"Left out {format_count(len(paths), 'image')} that {split_path} lists but that "
                f"cannot be found: {format_examples(map(get_image_stem, paths))}."
            )
        return [sample for sample in samples if sample.image_file]

    def _list_image_list(
        self, image_list: FileNode, list_directory: str, split: str
    ) -> list[Sample]:
        stems_by_directory: dict[str, dict[str, None]] = defaultdict(dict)
        for line in image_list.read_lines():
            path = line.replace("\\", "/")
            stems_by_directory[posixpath.dirname(path)][get_image_stem(path)] = None
        samples = []
        for directory, stems in stems_by_directory.items():
            # Ultralytics resolves "./" against the list. Other tools resolve it against the root.
            local_directory = posixpath.normpath(posixpath.join(list_directory, directory))
            is_local = f"{directory}/".startswith("./") and any(
                map(self._resolve_path, (local_directory, _get_label_path(local_directory)))
            )
            samples += self._list_directory(
                local_directory if is_local else directory, split, stems
            )
        return samples

    def _list_directory(self, path: str, split: str, stems: dict[str, None] | None) -> list[Sample]:
        """Return the samples below the image directory `path`, or only those with `stems`."""

        def list_files(directory: FileNode | None, *suffixes: str) -> list[FileNode]:
            if directory is None:
                return []
            if stems is None:
                return list_files_recursively(directory, *suffixes)
            files = directory.list_files(*suffixes) or list_files_recursively(directory, *suffixes)
            return [file for file in files if get_image_stem(file.stem) in stems]

        image_directory = self._resolve_path(path)
        images = list_files(image_directory, *IMAGE_SUFFIXES)
        label_directory = self._find_label_directory(path, image_directory, split, bool(images))
        if label_directory is None and not images:
            raise InputError(
                f"{self.data_yaml.path} refers to the labels directory "
                f"{format_value(_get_label_path(path))}, which does not exist. "
                "Correct its paths, or pass the labels directory instead."
            )
        if label_directory is None:
            self.notices.append(
                f"Took the {format_count(len(images), 'image')} in {path} as background, since "
                f"{_get_label_path(path)} does not exist."
            )
        samples = pair_files(list_files(label_directory, ".txt"), images)
        if stems:
            existing_stems = {get_image_stem(sample.label_path) for sample in samples}
            directory_path = label_directory.path if label_directory else _get_label_path(path)
            samples += [
                Sample(f"{directory_path}/{stem}", None, None)
                for stem in stems
                if stem not in existing_stems
            ]
        return samples

    def _find_label_directory(
        self, path: str, image_directory: FileNode | None, split: str, has_images: bool
    ) -> FileNode | None:
        label_directory = (
            image_directory and find_sibling_directory(image_directory, "images", "labels")
        ) or self._resolve_path(_get_label_path(path))
        if label_directory:
            return label_directory
        for fallback_path in (f"labels/{split}", "labels"):
            directory = self._resolve_path(fallback_path)
            if directory and (fallback_path != "labels" or directory.list_files(".txt")):
                # Labels that mirror another directory of images belong to that one.
                mirror = has_images and find_sibling_directory(directory, "labels", "images")
                if not (mirror and mirror.list_files(*IMAGE_SUFFIXES)):
                    return directory
        return None

    def _resolve_path(self, path: str) -> FileNode | None:
        """Return the node at `path`; if it is from another machine, at its last components."""
        root = self.root.replace("\\", "/") if isinstance(self.root, str) else ""
        is_absolute = _ABSOLUTE_PATH.match(path)
        rooted_paths = [f"{root}/{path}"] if root and not is_absolute else []
        # Roboflow writes ../valid/images for a directory beside the file.
        for candidate in (*rooted_paths, path.removeprefix("../"), path):
            if node := self._find_node(candidate):
                return node
        relative_paths = list(_generate_trailing_paths(path)) if is_absolute else [path]
        for relative_path in relative_paths:
            for directory in (root, ".", *_generate_trailing_paths(root)):
                if directory and (node := self._find_node(f"{directory}/{relative_path}")):
                    stated_path = rooted_paths[0] if rooted_paths else path
                    self.notices.append(f"{stated_path} does not exist; used {node.path}.")
                    return node
        return None

    def _find_node(self, path: str) -> FileNode | None:
        if isinstance(self.data_yaml, DiskNode) and os.path.isabs(path):
            return DiskNode.from_path(path) if os.path.exists(path) else None
        return self._directory and self._directory.find_relative(path)


def _generate_trailing_paths(path: str) -> Iterator[str]:
    """Yield "b/c" and "c" for "a/b/c", but never "images" for "test/images", another split."""
    components = path.rstrip("/").split("/")
    for start in range(1, len(components)):
        if components[start] and components[start - 1].lower() not in SPLIT_KEYS:
            yield "/".join(components[start:])
