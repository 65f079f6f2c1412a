"""Describe and invert the mapping from an image to the coordinate frame of its detections."""

import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from detbench.geometry.box_ops import BoxFormat
from detbench.utils.arrays import FloatArray
from detbench.utils.exceptions import InputError, format_value
from detbench.utils.messages import Option

LETTERBOX_STRIDE = 32

type Pair = tuple[float, float]


def _compute_fit_scale(sizes: FloatArray, target: FloatArray) -> FloatArray:
    return np.asarray(np.minimum(target[0] / sizes[:, :1], target[1] / sizes[:, 1:]))


def _compute_short_side_scale(sizes: FloatArray, target: FloatArray) -> FloatArray:
    widths, heights = sizes[:, :1], sizes[:, 1:]
    short_scale = target[0] / np.minimum(widths, heights)
    return np.asarray(np.minimum(short_scale, target[1] / np.maximum(widths, heights)))


class _Resize(NamedTuple):
    """One method of resizing an image.

    Attributes:
        description: a noun phrase for messages, with a field for the parameters.
        compute_scale: maps (N, 2) image sizes and (2,) parameters to factors for x and y.
        is_padded: whether the resized image lies on a larger canvas.
        is_centred: whether opposite sides have equal padding.
    """

    description: str
    compute_scale: Callable[[FloatArray, FloatArray], FloatArray]
    is_padded: bool = False
    is_centred: bool = False


_RESIZES = frozendict(
    {
        "scale": _Resize("scaled by {}", lambda _, factors: factors),
        "stretch": _Resize("stretched to {}", lambda sizes, target: target / sizes),
        "short-side": _Resize("resized to a short side of {}", _compute_short_side_scale),
        "letterbox": _Resize("letterboxed to {}", _compute_fit_scale, True, True),
        "letterbox-top-left": _Resize(
            "letterboxed to {}, with padding on the right and at the bottom",
            _compute_fit_scale,
            True,
        ),
        "letterbox-rect": _Resize(
            f"letterboxed to {{}}, with padding to a multiple of {LETTERBOX_STRIDE}",
            _compute_fit_scale,
            True,
            True,
        ),
        "swapped-size": _Resize(
            "with its width and height swapped", lambda sizes, _: sizes[:, ::-1] / sizes
        ),
    }
)


class Transform(NamedTuple):
    """The mapping that was applied to the detections. The default is the identity.

    Attributes:
        resize: the method by which the image was resized, such as "letterbox", or None.
        parameters: the factors for "scale"; the short side and the limit of the long side for
            "short-side"; and otherwise the target's width and height.
        padding: for "scale", the offsets in x and y that were added after scaling.
        is_y_first: whether each y precedes its x.
    """

    resize: str | None = None
    parameters: Pair = (1, 1)
    padding: Pair = (0, 0)
    is_y_first: bool = False

    @classmethod
    def create(cls, resize: str, *values: float) -> Transform:
        """Return the transform `resize` with the one or two parameter `values` of its token."""
        default = math.inf if resize == "short-side" else values[0]
        return cls(resize, (values[0], values[1] if len(values) > 1 else default))

    @classmethod
    def parse(cls, text: object) -> Transform:
        """Parse a value of `dt_transform`, such as "yx,letterbox:640". None gives the identity.

        Raises:
            InputError: a token of `text` is unknown, has invalid parameters or contradicts another.
        """
        fields: dict[str, Any] = {}
        for token in re.findall(r"[^\s,]+", str(text or "").lower()):
            token_fields = _parse_token(token)
            if not token_fields or fields.keys() & token_fields.keys():
                break
            fields |= token_fields
        else:
            if "padding" not in fields or fields.setdefault("resize", "scale") == "scale":
                return cls(**fields)
        raise InputError(
            t"The transform {format_value(text)} is invalid. A transform is yx, a resize, or both, "
            t"joined by a comma. The resizes are scale:FACTOR with an optional pad:XxY, "
            t"stretch:SIZE, short-side:SIDE or short-side:SIDExLIMIT, letterbox:SIZE, "
            t"letterbox-top-left:SIZE, letterbox-rect:SIZE and swapped-size, where SIZE is "
            t"positive, as in 640 or 640x384. Correct {Option('dt_transform')}."
        )

    def __str__(self) -> str:
        tokens = ["yx"] if self.is_y_first else []
        if self.resize == "swapped-size":
            tokens.append(self.resize)
        elif self.resize:
            tokens.append(f"{self.resize}:{self._format_parameters()}")
        if any(self.padding):
            tokens.append(f"pad:{_format_numbers(*self.padding)}")
        return ",".join(tokens)

    @property
    def needs_image_sizes(self) -> bool:
        """Whether the mapping depends on the size of the image."""
        return self.resize not in (None, "scale")

    @property
    def applies_to_normalised(self) -> bool:
        """False if the resize leaves fractions of the image size unchanged."""
        return self.resize not in ("stretch", "short-side")

    def describe_resize(self) -> str:
        """Return a phrase such as "the image letterboxed to 640", or "the original image"."""
        if self.resize is None:
            return "the original image"
        parameters = self._format_parameters()
        if self.resize == "short-side":
            parameters = parameters.replace("x", " and a long side of at most ")
        padding = f" and padded by {_format_numbers(*self.padding)}" if any(self.padding) else ""
        return f"the image {_RESIZES[self.resize].description.format(parameters)}{padding}"

    def compute_mapping(self, sizes: FloatArray, normalised: bool) -> tuple[FloatArray, FloatArray]:
        """Return the (N, 2) scale and offset that map image coordinates to the detections' frame.

        Args:
            sizes: (N, 2) widths and heights of the original images. N may be 0.
            normalised: True to map fractions of the image to fractions of the padded canvas.
        """
        resize, canvas = _RESIZES[self.resize or "scale"], np.array(self.parameters, np.float64)
        scale, offset = np.empty_like(sizes), np.empty_like(sizes)
        scale[:], offset[:] = resize.compute_scale(sizes, canvas), self.padding
        if self.resize == "letterbox-rect":
            canvas = np.ceil((sizes * scale).round() / LETTERBOX_STRIDE) * LETTERBOX_STRIDE
        if resize.is_centred:
            offset = (canvas - sizes * scale) / 2
        if normalised and resize.is_padded:
            return scale * sizes / canvas, offset / canvas
        if normalised and self.resize == "swapped-size":  # divided, not multiplied, by that size
            return 1 / scale, offset
        return scale, offset

    def invert_points(self, points: FloatArray, sizes: FloatArray, normalised: bool) -> FloatArray:
        """Map (N, K, 2) `points` to their images. See `compute_mapping` for the other arguments."""
        scale, offset = self.compute_mapping(sizes, normalised)
        ordered_points = points[..., ::-1] if self.is_y_first else points
        return np.asarray((ordered_points - offset[:, None]) / scale[:, None])

    def invert_boxes(
        self, boxes: FloatArray, box_format: BoxFormat, sizes: FloatArray, normalised: bool
    ) -> FloatArray:
        """Map (N, 4) `boxes` to their images, keeping `box_format` and the normalisation."""
        if self == IDENTITY:
            return boxes
        scale, offset = self.compute_mapping(sizes, normalised)
        inverted = boxes.take([1, 0, 3, 2] if self.is_y_first else [0, 1, 2, 3], axis=1)
        for column in range(4):
            if column < 2 or box_format == "xyxy":
                inverted[:, column] -= offset[:, column % 2]
            inverted[:, column] /= scale[:, column % 2]
        return inverted

    def _format_parameters(self) -> str:
        assert self.resize
        has_one_value = self.parameters == Transform.create(self.resize, self.parameters[0])[1]
        return _format_numbers(*self.parameters[: 1 if has_one_value else 2])


IDENTITY = Transform()


def _format_numbers(*values: float) -> str:
    return "x".join(repr(float(value)).removesuffix(".0") for value in values)


def _parse_token(token: str) -> dict[str, Any]:
    """Return the fields of `Transform` that `token` sets, or none if it is invalid."""
    if token == "yx":
        return {"is_y_first": True}
    if token == "swapped-size":
        return {"resize": token}
    name, _, text = token.partition(":")
    try:
        values = tuple(map(float, text.split("x")))
    except ValueError:
        return {}
    if name == "pad" and len(values) == 2 and all(map(math.isfinite, values)):
        return {"padding": values}
    are_valid = len(values) <= 2 and all(0 < value < math.inf for value in values)
    if name in _RESIZES and name != "swapped-size" and are_valid:
        return {"resize": name, "parameters": Transform.create(name, *values).parameters}
    return {}
