"""Represent a file or directory, on disk or inside an archive, as a `FileNode`."""

import gzip
import io
import json
import os
import re
import tarfile
import unicodedata
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import IO, Any, override

from detbench.io.files import limits
from detbench.utils.exceptions import InputError
from detbench.utils.progress import get_listener

MAX_READ_BYTES = 1 << 20  # per call, where a stream's size is unknown or untrusted
_HEAD_BYTES = 1 << 16
_DATA_SUFFIXES = re.compile(
    r"(?i)(\.(jsonl?|ndjson|odgt|[ct]sv|txt|parquet|zip|tar|t?gz|detbench))+$"
)
_CORRUPTION_ERRORS = (EOFError, zlib.error, zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile)

# The paths opened within `output.protect_input_files`; None outside it.
opened_paths: ContextVar[set[str] | None] = ContextVar("opened_paths", default=None)
_read_paths: ContextVar[set[str] | None] = ContextVar("read_paths", default=None)


@contextmanager
def record_read_paths() -> Iterator[set[str]]:
    """Yield a set that receives the `path` of each node that this thread reads in the context."""
    paths: set[str] = set()
    with _read_paths.set(paths):
        yield paths


def normalize_unicode(name: str) -> str:
    """Return `name` in a canonical form, so that names that look identical compare equal.

    macOS decomposes accented letters, spreadsheets insert non-breaking spaces, and an ASCII locale
    leaves UTF-8 bytes as surrogate escapes.
    """
    if name.isascii():
        return name
    with suppress(UnicodeError):
        name = name.encode(errors="surrogateescape").decode()
    return unicodedata.normalize("NFC", name).replace("\xa0", " ")


def get_run_name(file_name: str) -> str:
    """Return the default name of a set of detections: `file_name` without its data suffixes."""
    return _DATA_SUFFIXES.sub("", file_name) or file_name


@contextmanager
def translate_read_errors(path: str) -> Iterator[None]:
    """Convert I/O and decompression errors in the context to an `InputError` that names `path`."""
    try:
        yield
    except _CORRUPTION_ERRORS as error:
        raise InputError(f"{path} is damaged or truncated ({error}). Recreate it.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from None


def check_size(path: str, size: int, compressed_size: int | None = None) -> None:
    """Enforce the limits on file size and compression ratio.

    Args:
        path: the path that the message names.
        size: the uncompressed size in bytes.
        compressed_size: the stored size in bytes, or None to skip the ratio check.

    Raises:
        InputError: a limit is exceeded.
    """
    if size > (limit := limits.get_max_file_bytes()):
        text = f"{limit >> 30} GiB" if limit == limits.MAX_FILE_BYTES else f"{limit / 1e6:g} MB"
        raise InputError(
            f"{path} exceeds the size limit of {text}, uncompressed. "
            "Remove the data that scoring does not need."
        )
    if compressed_size is not None and size > max(
        limits.COMPRESSION_RATIO_EXEMPT_BYTES, limits.MAX_COMPRESSION_RATIO * compressed_size
    ):
        raise InputError(
            f"{path} exceeds the compression ratio limit of {limits.MAX_COMPRESSION_RATIO}. "
            "If you trust the file, decompress it first."
        )


def check_member_count(path: str, member_count: int) -> None:
    """Raise `InputError` if the directory tree or archive at `path` has too many members."""
    if member_count > limits.MAX_MEMBER_COUNT:
        raise InputError(
            f"{path} contains more files than the limit of {limits.MAX_MEMBER_COUNT:,}. "
            "Pass a directory or archive that contains only the labels."
        )


class _LimitedGzipStream(io.RawIOBase):
    """A decompressing stream that raises `InputError` as soon as its output exceeds a limit."""

    def __init__(self, path: str, compressed_stream: IO[bytes]) -> None:
        self._path = path
        self._compressed_stream = compressed_stream
        self._stream = gzip.GzipFile(fileobj=compressed_stream)

    def readinto(self, buffer: Any) -> int:
        byte_count = self._stream.readinto(memoryview(buffer)[:MAX_READ_BYTES])
        check_size(self._path, self._stream.tell(), self._compressed_stream.tell())
        return byte_count

    def readable(self) -> bool:
        return True


class FileNode(ABC):
    """A file or directory. A file that ends in `.gz` is named and read as its decompressed content.

    Every method that reads raises `InputError` if the file is unreadable, damaged or too large.

    Attributes:
        path: the path that messages show.
        name: the last path component, with normalised Unicode and without `.gz`.
        stem: `name` without its last suffix.
        suffix: the last suffix of `name` in lower case, with its dot; empty if there is none.
        is_directory: True for a directory, including the root of an archive.
    """

    __slots__ = (
        "_children",
        "_children_by_lowercase_name",
        "_hidden_children",
        "_is_gzipped",
        "is_directory",
        "name",
        "path",
        "stem",
        "suffix",
    )

    def __init__(self, path: str, name: str, is_directory: bool) -> None:
        name = normalize_unicode(name)
        self.path, self.is_directory = path, is_directory
        self._is_gzipped = not is_directory and name[-3:].lower() == ".gz"
        self.name = name[:-3] if self._is_gzipped else name
        stem, dot, suffix = self.name.rpartition(".")
        self.stem, self.suffix = (stem, dot + suffix.lower()) if dot else (self.name, "")
        self._children: dict[str, FileNode] | None = None
        self._children_by_lowercase_name: dict[str, FileNode] | None = None
        self._hidden_children: Sequence[FileNode] = ()

    @property
    @abstractmethod
    def parent(self) -> FileNode | None:
        """The directory that contains this node, or None if there is no readable one."""

    @abstractmethod
    def _list_children(self) -> dict[str, FileNode]:
        """Return the directory's entries by stored name."""

    @abstractmethod
    def _open_stored(self) -> tuple[IO[bytes], int]:
        """Return a stream of the stored bytes, before gzip decompression, and their count."""

    @property
    def is_uncompressed(self) -> bool:
        """Whether the content is stored verbatim, so that processes can seek in it concurrently."""
        return not self._is_gzipped

    @property
    def path_without_suffix(self) -> str:
        """The path without `suffix` and `.gz`."""
        suffix_length = len(self.suffix) + (len(".gz") if self._is_gzipped else 0)
        return self.path[: len(self.path) - suffix_length]

    @property
    def children(self) -> dict[str, FileNode]:
        """The entries by stored name, sorted; empty for a file.

        Hidden directories, macOS metadata and Microsoft Office lock files are excluded.
        """
        if self._children is None:
            entries = self._list_children() if self.is_directory else {}
            self._children = {
                name: node
                for name, node in sorted(entries.items())
                if not name.startswith(("._", "__MACOSX", "~$"))
                and not (node.is_directory and name.startswith("."))
            }
            self._hidden_children = [
                entries[name] for name in sorted(entries.keys() - self._children.keys())
            ]
        return self._children

    def list_entries(self) -> list[FileNode]:
        """Return the files in `children`, then the files and directories that it excludes."""
        files = [node for node in self.children.values() if not node.is_directory]
        return [*files, *self._hidden_children]

    def find_relative(self, relative_path: str) -> FileNode | None:
        """Return the node at `relative_path`, in any letter case and with either slash, or None."""
        node: FileNode | None = self
        for name in relative_path.replace("\\", "/").split("/"):
            if node is not None and name not in ("", "."):
                node = node.parent if name == ".." else node._find_child(name)
        return node

    def _find_child(self, name: str) -> FileNode | None:
        if child := self.children.get(name):
            return child
        if self._children_by_lowercase_name is None:
            self._children_by_lowercase_name = {
                node.name.lower(): node for node in self.children.values()
            }
        return self._children_by_lowercase_name.get(name.lower())

    def walk_directories(self) -> list[FileNode]:
        """Return this node and all directories below it, in breadth-first order.

        Raises:
            InputError: the tree exceeds the limit on depth or on the number of files.
        """
        directories, level, member_count = [], [self], 0
        for _ in range(limits.MAX_DIRECTORY_DEPTH + 1):
            directories += level
            for directory in level:
                member_count += len(directory.children)
                check_member_count(self.path, member_count)
            level = [
                child for node in level for child in node.children.values() if child.is_directory
            ]
            if not level:
                return directories
        raise InputError(
            f"{self.path} exceeds the directory depth limit of {limits.MAX_DIRECTORY_DEPTH} "
            "levels. Check for a symbolic link to a parent directory."
        )

    def list_files(self, *suffixes: str) -> list[FileNode]:
        """Return the files directly in this directory whose `suffix` is one of `suffixes`."""
        return [
            node
            for node in self.children.values()
            if node.suffix in suffixes and not node.is_directory
        ]

    @contextmanager
    def open(self) -> Iterator[tuple[IO[bytes], Callable[[], None]]]:
        """Yield a stream of the content, and a function that reports its offset as progress."""
        self._record_read_path()
        with translate_read_errors(self.path):
            stored, size = self._open_stored()
            with stored:
                check_size(self.path, size)
                yield (
                    io.BufferedReader(_LimitedGzipStream(self.path, stored))
                    if self._is_gzipped
                    else stored,
                    lambda: get_listener().on_progress(f"Reading {self.name}", stored.tell(), size),
                )

    def _record_read_path(self) -> None:
        if (paths := _read_paths.get()) is not None:
            paths.add(self.path)

    def get_size(self) -> int:
        """Return the size in bytes, before gzip decompression."""
        with translate_read_errors(self.path):
            stored, size = self._open_stored()
            stored.close()
        return size

    def read(self, size: int = -1) -> bytes:
        """Return the first `size` bytes of the content, or all of it if `size` is negative."""
        with self.open() as (stream, _):
            return stream.read(size)

    def read_text(self) -> str:
        """Return the content decoded as UTF-8, UTF-16 or UTF-32, or raise `InputError`."""
        data = self.read()
        try:
            return data.decode(json.detect_encoding(data))
        except UnicodeDecodeError as error:
            line_number = data.count(b"\n", 0, error.start) + 1
            raise InputError(
                f"{self.path}, line {line_number} is not Unicode text. "
                "Save it with the UTF-8 encoding."
            ) from None

    def read_lines(self) -> list[str]:
        """Return the non-blank lines, stripped of surrounding whitespace."""
        return [line.strip() for line in self.read_text().splitlines() if line.strip()]

    def read_head(self) -> str:
        """Return the first 64 KiB as text, for format detection. Invalid bytes are replaced."""
        data = self.read(_HEAD_BYTES)
        return data.decode(json.detect_encoding(data), "replace")


class DiskNode(FileNode):
    """A file or directory in the file system."""

    __slots__ = ("_parent",)
    _parent: DiskNode  # set only for a listed entry, so that its directory is not listed again

    @classmethod
    def from_path(cls, path: str) -> DiskNode:
        """Create the node for `path`, which need not exist."""
        return cls(path, os.path.basename(os.path.abspath(path)), os.path.isdir(path))

    @property
    @override
    def parent(self) -> FileNode | None:
        if hasattr(self, "_parent"):
            return self._parent
        parent_path = os.path.normpath(os.path.join(self.path, os.pardir))
        return DiskNode.from_path(parent_path) if os.access(parent_path, os.R_OK) else None

    def _list_children(self) -> dict[str, FileNode]:
        with translate_read_errors(self.path), os.scandir(self.path) as entries:
            # A dangling link is listed, so that reading it fails. A pipe is not: it would block.
            children = {
                entry.name: DiskNode(entry.path, entry.name, entry.is_dir())
                for entry in entries
                if entry.is_file() or entry.is_dir() or not os.path.exists(entry.path)
            }
        for child in children.values():
            child._parent = self
        return dict(children)

    def _open_stored(self) -> tuple[IO[bytes], int]:
        self._record_opened_path()
        stream = open(self.path, "rb", buffering=0)  # noqa: SIM115
        return stream, os.fstat(stream.fileno()).st_size

    @override
    def read(self, size: int = -1) -> bytes:
        # A data set can have thousands of small label files, so these bypass the stream's overhead.
        if size < 0 and not self._is_gzipped:
            self._record_opened_path()
            self._record_read_path()
            try:
                descriptor = os.open(self.path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
                try:
                    data = os.read(descriptor, _HEAD_BYTES)
                    if not os.read(descriptor, 1):
                        return data
                finally:
                    os.close(descriptor)
            except OSError:
                pass  # the general path raises it again as an InputError
        return super().read(size)

    def _record_opened_path(self) -> None:
        if (paths := opened_paths.get()) is not None:
            paths.add(self.path)
