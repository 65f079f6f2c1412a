"""Prepare files in temporary directories, from which a rename to their targets is atomic."""

import os
import tempfile
from contextlib import ExitStack


class StagingArea(ExitStack):
    """A context manager that holds files until `commit`, and deletes the rest when it closes.

    Each existing directory that receives an entry gets its own temporary directory, because a link
    can lead to another file system. A directory that does not exist yet appears in one rename.
    """

    def __init__(self) -> None:
        super().__init__()
        self._staged_directories: dict[str, str] = {}  # by target directory
        self._existing_directories: list[str] = []

    def add_file(self, target: str) -> str:
        """Return the temporary path at which to create the file for `target`."""
        directory, name = os.path.split(target)
        return os.path.join(self._stage_directory(directory or os.curdir), name)

    def commit(self) -> None:
        """Rename the files to their targets."""
        for directory in self._existing_directories:
            staged_directory = self._staged_directories[directory]
            for name in os.listdir(staged_directory):
                os.replace(os.path.join(staged_directory, name), os.path.join(directory, name))

    def _stage_directory(self, directory: str) -> str:
        if directory not in self._staged_directories:
            if directory == os.curdir or os.path.lexists(directory):
                path = self.enter_context(
                    tempfile.TemporaryDirectory(prefix=".detbench-", dir=directory)
                )
                self._existing_directories.append(directory)
            else:
                path = self.add_file(directory)
                os.mkdir(path)
            self._staged_directories[directory] = path
        return self._staged_directories[directory]
