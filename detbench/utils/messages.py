"""Messages that refer to options, which each interface spells in its syntax."""

from collections.abc import Callable, Iterator
from string.templatelib import Template, convert
from typing import Any, NamedTuple, Self


class Option(NamedTuple):
    """An option that a message refers to.

    Attributes:
        name: the keyword in Python, such as "image_sizes".
        value: the value to suggest, True for a switch, or None to give only the name.
    """

    name: str
    value: object = None

    def __str__(self) -> str:
        return f"`{self.name}`" if self.value is None else f"`{self.name}={self.value!r}`"


class Message(str):
    """A string in Python's option syntax that another interface can render in a different one.

    Build it from a template string, as in `Message(t"Pass {Option('image_sizes')}.")`. To keep its
    options, combine it through another `Message`: `+` and f-strings give a plain string.

    Args:
        *segments: text, options, templates and other messages, which are concatenated.

    Attributes:
        parts: the literal text and the options, in order.
    """

    parts: tuple[str | Option, ...]

    def __new__(cls, *segments: str | Option | Template) -> Self:
        """Flatten `segments` into `parts`."""
        parts = tuple(*_flatten_segment(segment) for segment in segments)
        message = super().__new__(cls, "".join(map(str, parts)))
        message.parts = parts
        return message

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.parts


def render_message(text: str, format_option: Callable[[Option], str]) -> str:
    """Return `text` with its options spelt by `format_option`. A plain string is unchanged."""
    return "".join(
        format_option(item) if isinstance(item, Option) else item for item in _flatten_segment(text)
    )


def _flatten_segment(segment: object, format_spec: str = "") -> Iterator[str | Option]:
    match segment:
        case Message():
            yield from segment.parts
        case Option():
            yield segment
        case Template():
            for item in segment:
                if isinstance(item, str):
                    yield item
                else:
                    yield from _flatten_segment(
                        convert(item.value, item.conversion), item.format_spec
                    )
        case _:
            yield format(segment, format_spec)
