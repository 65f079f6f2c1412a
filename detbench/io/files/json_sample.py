"""Decode the start of a JSON file, so that a format is recognised by its structure."""

import json
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from detbench.io.files.nodes import FileNode
from detbench.utils.exceptions import format_examples, format_value

MAX_RECORD_COUNT = 20
_MAX_DEPTH = 6
_DECODER = json.JSONDecoder(strict=False)
_SEPARATORS = re.compile(r"[\s,:]*")


class JsonSample(NamedTuple):
    """The first values of a JSON file. They are cached, so callers must not modify them.

    Attributes:
        container: "list" for a top-level list, "lines" for several top-level objects, "object" for
            a single one, and None for any other text.
        records: the items of the list, or the top-level objects. The last one can be partial.
        is_truncated: True if the file continues after `records`, or has a syntax error there.
    """

    container: Literal["list", "lines", "object"] | None
    records: list[Any]
    is_truncated: bool

    @property
    def is_empty_list(self) -> bool:
        """Whether the file is `[]`."""
        return self.container == "list" and not (self.records or self.is_truncated)

    def describe_structure(self) -> str:
        """Return a phrase for messages, such as "a list of objects with the keys 'a', 'b'"."""
        if not self.records:
            return "an empty list" if self.is_empty_list else "no JSON object"
        if not isinstance(first_record := self.records[0], dict):
            return f"a list that starts with {format_value(first_record)}"
        subject = {"list": "a list of objects", "lines": "lines of objects"}.get(
            str(self.container), "an object"
        )
        keys = format_examples(first_record, 10)
        return f"{subject} with the keys {keys}" if keys else f"{subject} without keys"


def read_sample(file: FileNode) -> JsonSample:
    """Return up to `MAX_RECORD_COUNT` records from the head of `file`, which need not be JSON.

    Escape sequences in strings are replaced, so that an invalid one does not hide the structure.
    """
    return _decode_head(file.read_head())


def select_objects(values: object) -> list[dict[str, Any]]:
    """Return the dicts among the first `MAX_RECORD_COUNT` `values`; none if that is no list."""
    items = values[:MAX_RECORD_COUNT] if isinstance(values, list) else []
    return [item for item in items if isinstance(item, dict)]


@lru_cache(8)  # every JSON format tests the same head
def _decode_head(head: str) -> JsonSample:
    text = head.lstrip()
    if not text.startswith(("[", "{")):
        return JsonSample(None, [], False)
    if "\\" in text:
        text = re.sub(r"\\.", "_", text)
    is_list = text[0] == "["
    records, is_truncated = _decode_items(text, int(is_list), 0)
    container: Any = "list" if is_list else "lines" if len(records) > 1 else "object"
    return JsonSample(container, records, is_truncated)


def _decode_items(text: str, offset: int, depth: int) -> tuple[list[Any], bool]:
    """Decode the consecutive values at `offset`, up to a closing bracket.

    Returns:
        The values, and whether the sequence continues. In an object, keys and values alternate.
    """
    items: list[Any] = []
    is_object = text[offset - 1 : offset] == "{"
    while is_object or len(items) < MAX_RECORD_COUNT:
        offset = _SEPARATORS.match(text, offset).end()  # type: ignore[union-attr]
        next_character = text[offset : offset + 1]
        if next_character in ("]", "}", ""):
            return items, not next_character and (depth > 0 or text[0] == "[")
        with suppress(ValueError, RecursionError):
            item, offset = _DECODER.raw_decode(text, offset)
            items.append(item)
            continue
        if next_character in "[{" and depth < _MAX_DEPTH:
            children, _ = _decode_items(text, offset + 1, depth + 1)
            pairs = zip(map(str, children[::2]), [*children[1::2], None])
            items.append(children if next_character == "[" else dict(pairs))
        break
    return items, True
