"""Parse XML without expanding or fetching any entity."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

lazy from lxml import etree

from detbench.io.files.nodes import FileNode
from detbench.utils.exceptions import ValidationErrors
from detbench.utils.progress import track_progress

type Element = Any  # an lxml element; lxml has no type annotations
_PARSER_OPTIONS = frozendict(
    resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True
)


def read_root_tag(file: FileNode) -> str:
    """Return the root tag of `file` in lower case and without a prefix; "" if it is not XML."""
    head = file.read_head().lstrip()
    if not head.startswith("<"):
        return ""
    match = re.search(r"<(?:[\w.-]+:)?([A-Za-z_][\w.-]*)", re.sub(r"(?s)<!--.*?(-->|$)", "", head))
    return match[1].lower() if match else ""


def parse_roots(
    files: Sequence[FileNode], errors: ValidationErrors
) -> Iterator[tuple[FileNode, Element]]:
    """Yield each of `files` with its root element; nothing if `files` is empty.

    Tags have no namespace. A file that is malformed or uses entities is skipped and reported to
    `errors`.
    """
    parser = etree.XMLParser(**_PARSER_OPTIONS)
    for file in track_progress(files, "Reading XML"):
        try:
            root = etree.fromstring(file.read(), parser)
        except etree.XMLSyntaxError as error:
            _report_syntax_error(file, error, errors)
        else:
            if not _report_entities(file, root, errors):
                yield file, _remove_namespaces(root)


def iter_elements(
    file: FileNode, tags: Sequence[str], errors: ValidationErrors
) -> Iterator[Element]:
    """Parse `file` incrementally, and yield the root's children that have one of `tags`.

    Tags have no namespace. Each element is cleared when the next is requested. Iteration stops at
    a syntax error or an entity, which is reported to `errors`.
    """
    patterns = [f"{{*}}{tag}" for tag in tags]
    with file.open() as (stream, report_progress):
        try:
            for _, element in etree.iterparse(stream, tag=patterns, **_PARSER_OPTIONS):
                if _report_entities(file, element, errors):
                    return
                if (parent := element.getparent()) is not None and parent.getparent() is None:
                    yield _remove_namespaces(element)
                    element.clear()
                    report_progress()
        except etree.XMLSyntaxError as error:
            _report_syntax_error(file, error, errors)


def _remove_namespaces(element: Element) -> Element:
    if element.nsmap:
        for descendant in element.iter(etree.Element):
            descendant.tag = descendant.tag.rpartition("}")[2]
    return element


def _report_syntax_error(file: FileNode, error: SyntaxError, errors: ValidationErrors) -> None:
    errors.add(
        "Files that are not well-formed XML",
        "They may be truncated, nested more than 256 levels deep, or not in the encoding that they "
        "declare. Export them again.",
        [f"{file.path}: {error.msg}"],
    )


def _report_entities(file: FileNode, element: Element, errors: ValidationErrors) -> bool:
    """Add an error and return True if the DTD declares an entity or `element` refers to one."""
    dtd = element.getroottree().docinfo.internalDTD
    has_entities = dtd is not None and bool(dtd.entities() or [*element.iter(etree.Entity)])
    if has_entities:
        errors.add(
            "Files that use XML entities",
            "Entities are never expanded. Replace each with its text.",
            [file.path],
        )
    return has_entities
