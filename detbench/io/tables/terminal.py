"""Render tables and paragraphs for a terminal."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

import click
lazy from rich.cells import cell_len

from detbench.io.tables.model import Cell, TableData
from detbench.io.tables.text import escape_unprintable

DEFAULT_WIDTH = 80  # the line width for output that is not a terminal
RULE_CHARACTER = "─"
_MAX_LABEL_WIDTH = 24  # longer labels wrap if the table exceeds the line width
_COLUMN_SEPARATOR = "  "
_STYLES: Mapping[str, Mapping[str, Any]] = frozendict(
    best={"bold": True},
    second={"underline": True},
    title={"bold": True},
    notice={"fg": "yellow"},
    small={"dim": True},
)


class Line(NamedTuple):
    """A paragraph, which wraps at the line width.

    Attributes:
        text: the content; empty for a blank line.
        style: "title", "notice", "small" or None.
    """

    text: str = ""
    style: str | None = None


type Block = TableData | Line


class _Column(NamedTuple):
    width: int
    cells: list[list[str]]  # the padded lines of the heading and of each cell


def format_styled_text(blocks: Iterable[Block], width: int = DEFAULT_WIDTH) -> str:
    """Return `blocks` as text with ANSI styles, wrapped at `width`; empty if there are none.

    Control characters in the blocks' text are escaped.
    """
    lines = (
        *(_format_table(block, width) if isinstance(block, TableData) else _wrap_line(block, width))
        for block in blocks
    )
    return "\n".join(line.rstrip() for line in lines)


def format_plain_text(blocks: Iterable[Block]) -> str:
    """Return `blocks` as text without ANSI styles, wrapped at `DEFAULT_WIDTH`."""
    return click.unstyle(format_styled_text(blocks))


def _apply_style(text: str, style: str | None) -> str:
    return text if style is None else click.style(text, **_STYLES[style])


def _wrap_line(line: Line, width: int) -> list[str]:
    """Wrap at spaces and after `|`, so that a signature breaks only between its settings."""
    # NUL marks each inserted space for removal. The escaped text cannot contain one.
    text = re.sub(r"\|(?=\S)", "|\0 ", escape_unprintable(line.text))
    segments = textwrap.wrap(text, width, break_on_hyphens=False)
    return [_apply_style(re.sub("\0 ?", "", segment), line.style) for segment in segments] or [""]


def _format_table(table: TableData, width: int) -> Iterator[str]:
    """Yield the lines. Columns beyond `width` continue below, so no number is truncated."""
    if table.caption:
        yield from _wrap_line(Line(table.caption, "title"), width)
    columns = [_format_column(table, index, width) for index in range(len(table.header))]
    if _compute_total_width(columns) > width:
        columns = [_format_column(table, index, _MAX_LABEL_WIDTH) for index in range(len(columns))]
    for group_index, group in enumerate(_split_columns(columns, table.label_column_count, width)):
        if group_index > 0:
            yield ""
        # The header has the row index -1.
        for row_index, cells in enumerate(zip(*(column.cells for column in group)), -1):
            if row_index == 0:
                yield RULE_CHARACTER * _compute_total_width(group)
            elif row_index in table.rules:
                yield ""
            for texts in zip_longest(*cells):
                yield _COLUMN_SEPARATOR.join(
                    text or " " * column.width for text, column in zip(texts, group)
                )
    for note in filter(None, (*table.notes, table.signature)):
        yield from _wrap_line(Line(note, "small"), width)


def _format_column(table: TableData, column_index: int, max_label_width: int) -> _Column:
    cells = [Cell(table.header[column_index]), *(row[column_index] for row in table.rows)]
    texts = [escape_unprintable(cell.full_text) for cell in cells]
    # Pad the details to one width, so that the numbers before them align.
    if detail_width := max((len(cell.detail) for cell in cells if cell.text), default=0):
        texts[1:] = [
            text.ljust(len(escape_unprintable(cell.text)) + 1 + detail_width)
            for cell, text in zip(cells[1:], texts[1:])
        ]
    is_numeric, text_width = table.is_numeric(column_index), max(map(_measure_width, texts))
    width = text_width if is_numeric else min(text_width, max_label_width)

    def pad_text(cell: Cell, text: str) -> str:
        padding = " " * (width - _measure_width(text))
        if cell.emphasis:
            text = text.replace(cell.text, _apply_style(cell.text, cell.emphasis), 1)
        return padding + text if is_numeric else text + padding

    return _Column(
        width,
        [
            [pad_text(cell, line) for line in _wrap_cell_text(text, width)]
            for cell, text in zip(cells, texts)
        ],
    )


def _measure_width(text: str) -> int:
    """Return the display width: CJK characters count 2 and combining marks count 0."""
    return len(text) if text.isascii() else cell_len(text)


def _wrap_cell_text(text: str, width: int) -> list[str]:
    if _measure_width(text) <= width:
        return [text]
    # textwrap counts characters, and a non-ASCII one can be 2 columns wide.
    return textwrap.wrap(text, width if text.isascii() else width // 2)


def _compute_total_width(columns: Sequence[_Column]) -> int:
    return sum(column.width for column in columns) + len(_COLUMN_SEPARATOR) * (len(columns) - 1)


def _split_columns(
    columns: list[_Column], label_column_count: int, width: int
) -> Iterator[list[_Column]]:
    """Yield groups of columns that fit in `width`, each starting with the label columns."""
    group = columns[:label_column_count]
    for column in columns[label_column_count:]:
        if len(group) > label_column_count and _compute_total_width([*group, column]) > width:
            yield group
            group = columns[:label_column_count]
        group.append(column)
    yield group
