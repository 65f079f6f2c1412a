"""Apply the `split` option to inputs that state a split per record."""

from collections.abc import Collection

from detbench.core.data.provenance import Diagnostics
from detbench.io.readers.base import ReadContext
from detbench.utils.exceptions import InputError, format_examples
from detbench.utils.messages import Option

STANDARD_SPLITS = frozendict(
    train="train",
    training="train",
    val="val",
    valid="val",
    validation="val",
    test="test",
    testing="test",
)


def _normalize_split(name: str) -> str:
    name = name.strip().casefold()
    return STANDARD_SPLITS.get(name, name)


def is_in_split(name: str, split: str | None) -> bool:
    """Return whether `split` selects the records whose split is `name`. None selects all."""
    return split is None or _normalize_split(split) in ("all", _normalize_split(name))


def check_split(names: Collection[str], diagnostics: Diagnostics, context: ReadContext) -> None:
    """Check that `context.split` is an unambiguous choice among the splits of a file.

    Args:
        names: the distinct splits that the file states, with "" for records without one.
        diagnostics: names the file, and receives a notice of which splits were used.
        context: holds the requested split.

    Raises:
        InputError: the file lacks the requested split, or none is requested although it has
            several, such as "train" and "val".
    """
    if not any(names):
        return  # discovery rejects a split that selects nothing
    keys = set(map(_normalize_split, names))
    selected = [name for name in names if is_in_split(name, context.split)]
    is_ambiguous = context.split is None and len(keys) > 1 and keys & STANDARD_SPLITS.keys()
    if is_ambiguous or not selected:
        raise InputError(
            t"{diagnostics.name} has the splits {format_examples(names, 8)}. Choose one with "
            t"{Option('split')}, or use every annotation with {Option('split', 'all')}."
        )
    if len(keys) > 1:
        diagnostics.notices.append(
            f"Used {format_examples(selected, 8)} of the {len(names):,} splits in "
            f"{diagnostics.name}."
        )
