"""Parse image file names, and read image sizes from file headers."""

import io
import warnings
from collections.abc import Sequence
from typing import IO

lazy from PIL import Image

from detbench.io.files.nodes import FileNode, normalize_unicode
from detbench.utils.exceptions import InputError
from detbench.utils.messages import Option
from detbench.utils.processes import ForkPool
from detbench.utils.progress import track_progress

IMAGE_SUFFIXES = (
    ".jpg",
    ".jpeg",
    ".jpe",
    ".jfif",
    ".png",
    ".bmp",
    ".gif",
    ".tif",
    ".tiff",
    ".webp",
    ".avif",
    ".heic",
    ".heif",
    ".jp2",
    ".mpo",
    ".ppm",
    ".pgm",
    ".pfm",
    ".dng",
    ".dcm",
)
HEADER_BYTES = 1 << 18  # the prefix of an image that is loaded from a tar archive
_SECONDS_PER_IMAGE = 3e-5
_EXIF_ORIENTATION_TAG = 0x0112
_TRANSPOSED_ORIENTATIONS = (5, 6, 7, 8)  # these exchange width and height


def remove_image_suffix(name: str) -> str:
    """Return the path `name` with forward slashes, normalised Unicode and no image suffix.

    Other suffixes are preserved, because Roboflow's file names contain several dots.
    """
    name = normalize_unicode(name).replace("\\", "/")
    return name.rpartition(".")[0] if name.lower().endswith(IMAGE_SUFFIXES) else name


def get_image_stem(name: str) -> str:
    """Return the last component of the path `name`, without its image suffix."""
    return remove_image_suffix(name).rpartition("/")[2]


def read_image_sizes(files: Sequence[FileNode]) -> list[tuple[float, float]]:
    """Read the size of each image in `files` without decoding its pixels.

    Returns:
        (width, height) per file, after EXIF rotation, since labels refer to the displayed image.
        The list is empty if `files` is.

    Raises:
        InputError: a file is unreadable or is not an image.
    """

    def read_chunk(indices: slice) -> list[tuple[float, float]]:
        # Pillow warns about pixel counts and metadata even though no pixel is decoded.
        with warnings.catch_warnings(action="ignore"):
            chunk = track_progress(files[indices], "Reading image sizes")
            return [_read_image_size(file) for file in chunk]

    # An estimate of 0 prevents forking: the children would share an archive's file offset.
    can_fork = all(file.is_uncompressed for file in files)
    estimated_seconds = _SECONDS_PER_IMAGE * len(files) if can_fork else 0
    with ForkPool(read_chunk, len(files), estimated_seconds) as pool:
        return [*sizes for sizes in pool.collect_results()]


def _open_image_header(stream: IO[bytes]) -> Image.Image:
    """Open an image of any pixel count, for reading its header only.

    Pillow's limit protects decoding. It is a global setting, which other threads rely on, so an
    image above it is opened through its plugin instead.
    """
    try:
        return Image.open(stream)
    except Image.DecompressionBombError:
        stream.seek(0)
        signature = stream.read(16)
        for open_image, accepts_signature in Image.OPEN.values():
            if accepts_signature and accepts_signature(signature) is True:
                stream.seek(0)
                return open_image(stream, "")
        raise


def _read_image_size(file: FileNode) -> tuple[float, float]:
    with file.open() as (stream, _):
        try:
            with _open_image_header(io.BufferedReader(stream)) as image:  # type: ignore
                width, height = image.size
                # Without the first condition, `getexif` would decode a PNG to search for EXIF.
                is_transposed = (
                    "exif" in image.info
                    and image.getexif().get(_EXIF_ORIENTATION_TAG) in _TRANSPOSED_ORIENTATIONS
                )
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise InputError(
                t"The size of {file.path} cannot be read ({type(error).__name__}). "
                t"Replace the image, or list the sizes in a file and pass {Option('image_sizes')}."
            ) from None
    return (height, width) if is_transposed else (width, height)
