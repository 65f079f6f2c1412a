"""Represent files and directories in memory."""

import io
import os
from collections.abc import Callable
from functools import partial
from typing import IO, Any, override

from detbench.io.files.nodes import FileNode
from detbench.utils.exceptions import InputError

type Opener = Callable[[], tuple[IO[bytes], int]]  # returns a new stream and its size in bytes


class _BufferStream(io.RawIOBase):
    """A read-only stream over a buffer. `BytesIO` would copy any buffer other than `bytes`."""

    def __init__(self, data: Any) -> None:
        self._data, self._offset = memoryview(data), 0

    def read(self, size: int | None = -1) -> bytes:
        stop = None if size is None or size < 0 else self._offset + size
        data = self._data[self._offset : stop].tobytes()
        self._offset += len(data)
        return data

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._offset, os.SEEK_END: len(self._data)}
        self._offset = origins[whence] + offset
        return self._offset


def create_memory_opener(data: Any) -> tuple[IO[bytes], int]:
    """Return a stream over the flat byte buffer `data`, which is not copied, and its size."""
    return io.BytesIO(data) if isinstance(data, bytes) else _BufferStream(data), len(data)  # type: ignore[return-value]


class MemoryNode(FileNode):
    """An archive member, or data that is in memory. No relative path resolves outside its tree.

    Args:
        path: the path that messages show.
        name: the last path component.
        opener: opens the stored bytes; None for a directory.
        parent: the directory that contains the node; None for a root.
    """

    __slots__ = ("_members", "_opener", "_parent")

    def __init__(
        self, path: str, name: str, opener: Opener | None = None, parent: MemoryNode | None = None
    ) -> None:
        super().__init__(path, name, is_directory=opener is None)
        self._opener, self._parent = opener, parent
        self._members: dict[str, MemoryNode] = {}

    @classmethod
    def from_bytes(cls, path: str, name: str, data: Any) -> MemoryNode:
        """Create a file whose content is `data`: `bytes` or another flat byte buffer."""
        return cls(path, name, partial(create_memory_opener, data))

    def add_member(self, components: list[str], opener: Opener) -> None:
        """Add a file below this directory, creating its parent directories.

        Args:
            components: the file's relative path; must not be empty.
            opener: opens the file's stored bytes.

        Raises:
            InputError: the path exists, or its parent is a file.
        """
        directory = self
        for name in components[:-1]:
            if name not in directory._members:
                directory._members[name] = MemoryNode(
                    f"{directory.path}/{name}", name, parent=directory
                )
            directory = directory._members[name]
        file_name = components[-1]
        path = f"{directory.path}/{file_name}"
        if file_name in directory._members or not directory.is_directory:
            raise InputError(f"{path} is in the archive twice. Recreate it with one copy.")
        directory._members[file_name] = MemoryNode(path, file_name, opener, directory)

    @property
    @override
    def parent(self) -> FileNode | None:
        return self._parent

    @property
    @override
    def is_uncompressed(self) -> bool:
        return self._parent is None and not self._is_gzipped

    def _list_children(self) -> dict[str, FileNode]:
        return dict(self._members)

    def _open_stored(self) -> tuple[IO[bytes], int]:
        if self._opener is None:
            raise IsADirectoryError("it is a directory")
        return self._opener()
