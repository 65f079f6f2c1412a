"""Render the Jinja templates in detbench/templates."""

from functools import cache
from typing import Any

lazy import jinja2

lazy from detbench.io.tables.html import format_html_table
lazy from detbench.io.tables.text import escape_unprintable


@cache
def _get_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("detbench"),
        autoescape=jinja2.select_autoescape(["html"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(table=format_html_table, printable=escape_unprintable)
    return environment


def render_template(template_name: str, **values: Any) -> str:
    """Render the file `template_name` with `values`, which are escaped in .html templates."""
    return _get_environment().get_template(template_name).render(values)
