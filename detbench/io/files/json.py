"""Decode JSON with msgspec, and fall back to the standard library where msgspec rejects it."""

import json
from typing import Any

import msgspec

from detbench.io.files.json_sample import read_sample
from detbench.io.files.memory import MemoryNode
from detbench.io.files.nodes import FileNode
from detbench.utils.exceptions import InputError, format_value

# What msgspec raises for input that it rejects; `ValidationError` is a `DecodeError`.
DECODE_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


def transcode_to_utf8(file: FileNode) -> FileNode:
    """Return `file` as seekable UTF-8 without a byte order mark, copying it only if necessary."""
    is_utf8 = json.detect_encoding(file.read(4)) == "utf-8"
    if is_utf8 and file.is_uncompressed:
        return file
    data = file.read() if is_utf8 else file.read_text().encode(errors="replace")
    return MemoryNode.from_bytes(file.path, file.name, data)


def from_object(content: object, name: str) -> FileNode:
    """Encode dicts and lists as an in-memory JSON file, to be read and validated like a file.

    Args:
        content: JSON data, which may contain NumPy arrays and PyTorch tensors.
        name: the path that messages show.

    Raises:
        InputError: `content` cannot be encoded as JSON.
    """

    def convert_array(value: Any) -> object:
        if hasattr(value, "tolist"):
            return value.tolist()
        raise TypeError(f"it contains a {type(value).__name__}")

    try:
        return MemoryNode.from_bytes(
            name, "data.json", msgspec.json.encode(content, enc_hook=convert_array)
        )
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise InputError(f"{name} is not plain JSON data: {error}.") from None


def load_builtins(file: FileNode, lines: bool = False) -> Any:
    """Decode `file` with the standard library, which is slow but accepts NaN and Infinity.

    Args:
        file: the file to decode.
        lines: True for JSON Lines.

    Returns:
        The document as dicts and lists; with `lines`, a list with one item per non-blank line.

    Raises:
        InputError: the file is unreadable, is not JSON, or exceeds Python's limit on nesting or
            on the number of digits.
    """
    texts = file.read_text().split("\n") if lines else [file.read_text()]
    documents = []
    for line_offset, text in enumerate(texts):
        try:
            if text.strip() or not lines:
                documents.append(json.loads(text))
        except json.JSONDecodeError as error:
            expected = "JSON Lines, with a record per line," if lines else "JSON"
            raise InputError(
                f"{file.path} is not valid {expected} at line {error.lineno + line_offset}, column "
                f"{error.colno} ({error.msg}). {_suggest_correction(error)}"
            ) from None
        except RecursionError, ValueError:
            raise InputError(
                f"{file.path} exceeds the limit on nesting, or on a number's length, in JSON."
            ) from None
    return documents if lines else documents[0]


def _suggest_correction(error: json.JSONDecodeError) -> str:
    if not error.doc.strip():
        return "It is empty, and may be truncated: write it again."
    if error.msg == "Extra data":
        return "It may contain several documents: write it again."
    remainder = error.doc[error.pos :]
    if error.msg.startswith("Unterminated") or not ("}" in remainder or "]" in remainder):
        return "It may be truncated: write it again."
    return f"Correct the text at {format_value(remainder[:20])}."


def load_records(file: FileNode) -> list[Any]:
    """Return the items of a top-level list, the values of JSON Lines, or else the one document.

    Raises:
        InputError: the file is unreadable or is not JSON.
    """
    is_json_lines = read_sample(file).container == "lines"
    try:
        decoder = msgspec.json.Decoder()
        content = (decoder.decode_lines if is_json_lines else decoder.decode)(file.read())
    except DECODE_ERRORS:
        content = load_builtins(file, is_json_lines)
    return content if isinstance(content, list) else [content]


def load_typed[T](file: FileNode, schema: type[T]) -> T:
    """Decode `file` as the type `schema`. Raise `InputError` if it is not JSON of that type."""
    try:
        return msgspec.json.decode(file.read(), type=schema, strict=False)
    except DECODE_ERRORS:
        return convert_typed(load_builtins(file), schema, file)


def convert_typed[T](content: object, schema: type[T], file: FileNode) -> T:
    """Convert the decoded `content` of `file` to the type `schema`, or raise `InputError`."""
    try:
        return msgspec.convert(content, schema, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InputError(f"{file.path}: {error}. Correct it, or export the file again.") from None
