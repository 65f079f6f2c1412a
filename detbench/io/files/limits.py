"""Define the limits above which input is rejected. docs/formats.md lists them."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

MAX_FILE_BYTES = 16 << 30  # one file, or the total that is read from one archive
MAX_MEMBER_COUNT = 5_000_000  # files in a directory tree or an archive
MAX_DIRECTORY_DEPTH = 32
MAX_BOXES_PER_IMAGE = 200_000
MAX_LINE_LENGTH = 1 << 26  # characters in one line of a text file, or in one CSV cell

# Real annotations compress 5 to 50 times. The ratio applies only above the exempt size.
MAX_COMPRESSION_RATIO = 250
COMPRESSION_RATIO_EXEMPT_BYTES = 32 << 20

_max_file_bytes = ContextVar("max_file_bytes", default=MAX_FILE_BYTES)


def get_max_file_bytes() -> int:
    """Return the file size limit of the current context, in bytes."""
    return _max_file_bytes.get()


@contextmanager
def limit_file_bytes(max_bytes: int) -> Iterator[None]:
    """Lower the file size limit to `max_bytes` in the context, as for challenge submissions."""
    with _max_file_bytes.set(min(max_bytes, MAX_FILE_BYTES)):
        yield
