"""Check the types of the options whose values no later step converts."""

import os
from collections.abc import Mapping
from typing import Any

from detbench.core.options import Options, Path, TableOptions, is_set
from detbench.utils.arguments import check_type, validate_flag

_ANNOTATIONS = Options.__annotations__ | TableOptions.__annotations__


def check_option_types(options: Mapping[str, Any]) -> None:
    """Raise `InputError` if a switch, text or path in `options` differs from its declared type."""
    for name, value in options.items():
        annotation = _ANNOTATIONS.get(name) if is_set(value) else None
        if annotation is bool:
            validate_flag(value, name)
        elif annotation == str | None:
            check_type(value, name, str, "a string")
        elif annotation == Path | None:
            check_type(value, name, (str, os.PathLike), "a path")
