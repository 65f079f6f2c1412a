"""Lookup of the names that a user types: classes, metrics and the values of options."""

import re
import unicodedata
from collections.abc import Callable, Collection, Hashable, Sequence
from functools import lru_cache

from detbench.utils.exceptions import InputError, format_examples, format_value
from detbench.utils.messages import Option


# The misread checks look up the same class names under several renumberings.
@lru_cache(1 << 14, typed=True)
def normalize_name(name: Hashable) -> str:
    """Return `name` case-folded, without spaces, underscores and hyphens that follow a letter.

    A name that consists only of spaces and underscores is returned unchanged.
    """
    folded = unicodedata.normalize("NFC", str(name)).casefold()
    return re.sub(r"[\s_]+|(?<=[^\W\d])-(?=\w)", "", folded) or str(name)


def normalize_metric_name(name: object) -> str:
    """Return one spelling per metric: "ap50" for mAP_50 and mAP@0.5, "aps" for AP_small."""
    text = re.sub(r"^m(?=a[pr])|@", "", normalize_name(name))
    text = re.sub(r"0?\.(\d\d?)$", lambda iou: iou[1].ljust(2, "0"), text)
    return re.sub(r"(?<=^a[pr])(small|medium|large)$", lambda size: size[0][0], text)


def find_name_index(
    name: str, valid_names: Sequence[str], normalize: Callable[[object], str] = normalize_name
) -> int | None:
    """Return the index of `name` in `valid_names`.

    An exact match comes first. Otherwise the names are compared after `normalize`, and the result
    is None unless exactly one matches.
    """
    if name in valid_names:
        return valid_names.index(name)
    key = normalize(name)
    indices = [index for index, other in enumerate(valid_names) if normalize(other) == key]
    return indices[0] if len(indices) == 1 else None


def resolve_spellings[Name](
    names: Sequence[Name],
    valid_names: Sequence[Name],
    normalize: Callable[[Name], str] = normalize_name,
) -> list[Name]:
    """Return each of `names` as `valid_names` spells it, by the rule of `find_name_index`.

    A name with no match, or with several, is returned unchanged.
    """
    spellings_by_key: dict[str, set[Name]] = {}
    for name in valid_names:
        spellings_by_key.setdefault(normalize(name), set()).add(name)
    replacements = {
        name: next(iter(spellings))
        for name in set(names).difference(valid_names)
        if len(spellings := spellings_by_key.get(normalize(name), ())) == 1
    }
    return [replacements.get(name, name) for name in names]


def require_name_index(name: str, valid_names: Sequence[str], noun: str) -> int:
    """Return the index that `find_name_index` finds.

    Args:
        name: the name to find.
        valid_names: the names to search.
        noun: the type of name, such as "class". "metric" also accepts the aliases of metrics.

    Raises:
        InputError: if no name matches, or several do.
    """
    index = find_name_index(
        str(name), valid_names, normalize_metric_name if noun == "metric" else normalize_name
    )
    if index is None:
        raise InputError(
            f"There is no {noun} {format_value(name)}. "
            f"Choose from {format_examples(valid_names, 13)}."
        )
    return index


def validate_choice[Choice: str](
    value: object, choices: Collection[Choice], option: str | Option
) -> Choice:
    """Return the one of the lower-case `choices` that equals `value` in any letter case.

    Raises:
        InputError: if none does. The message names `option` and lists `choices`.
    """
    for choice in choices:
        if str(value).lower() == choice:
            return choice
    raise InputError(t"Unknown {option} {format_value(value)}. Choose from {', '.join(choices)}.")
