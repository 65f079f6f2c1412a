"""Compute the bounds of Label Studio's brush and bitmask regions."""

import base64
import io
from collections.abc import Iterator, Sequence

lazy from PIL import Image

from detbench.io.readers.annotation_shapes import compute_bounds
from detbench.io.readers.base import ImageSize

_CHANNEL_COUNT = 4  # RGBA, of which the last marks the region


def compute_brush_bounds(rle: Sequence[int], size: ImageSize) -> Sequence[float] | None:
    """Return the xyxy bounds of a run-length encoded RGBA image, or None if it is transparent.

    Raises:
        ValueError: `rle` is malformed, or does not encode an image of `size`.
    """
    width, corners = int(size[0]), []
    for start, stop in _iter_nonzero_runs(bytes(rle), _CHANNEL_COUNT * width * int(size[1])):
        first_pixel, last_pixel = start // _CHANNEL_COUNT, stop // _CHANNEL_COUNT - 1
        if first_pixel <= last_pixel:  # the run includes an alpha value
            (top, left), (bottom, right) = divmod(first_pixel, width), divmod(last_pixel, width)
            if top < bottom:
                left, right = 0, width - 1
            corners += [(left, top), (right + 1, bottom + 1)]
    return compute_bounds(corners) if corners else None


def _iter_nonzero_runs(data: bytes, value_count: int) -> Iterator[tuple[int, int]]:
    """Yield the start and stop index of each run of nonzero values in the bit stream `data`.

    The header holds the value count, the bits per value and four sizes of a length field. Each
    run holds whether it repeats one value, which size its length has, that length and its values.
    """
    offset = 0

    def read_bits(count: int) -> int:
        nonlocal offset
        first_byte, offset = offset // 8, offset + count
        if offset > 8 * len(data):
            raise ValueError("the run lengths are truncated")
        return int.from_bytes(data[first_byte : -(-offset // 8)]) >> (-offset % 8) & (
            (1 << count) - 1
        )

    if read_bits(32) != value_count:
        raise ValueError("their size is not original_width by original_height")
    value_bit_count = read_bits(5) + 1
    length_bit_counts = [read_bits(4) + 1 for _ in range(4)]
    index = 0
    while index < value_count:
        is_repeated = read_bits(1)
        length = min(read_bits(length_bit_counts[read_bits(2)]) + 1, value_count - index)
        step = length if is_repeated else 1
        for start in range(index, index + length, step):
            if read_bits(value_bit_count):
                yield start, start + step
        index += length


def compute_bitmask_bounds(data_url: str, size: ImageSize) -> Sequence[float] | None:
    """Return the xyxy bounds of a PNG's visible pixels, scaled to `size`; None if there are none.

    Raises:
        ValueError: `data_url` does not hold a PNG in Base64.
    """
    try:
        data = base64.b64decode(data_url.partition(",")[2])
        with Image.open(io.BytesIO(data), formats=["PNG"]) as image:
            bounds, scales = image.getbbox(), (size[0] / image.width, size[1] / image.height)
    except OSError, SyntaxError, ValueError, Image.DecompressionBombError:
        raise ValueError("imageDataURL is not a readable PNG") from None
    return bounds and [value * scale for value, scale in zip(bounds, scales * 2)]
