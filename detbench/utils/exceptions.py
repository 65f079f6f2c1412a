"""The exception for invalid input, a collector of validation errors, and message formatting."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice
from string.templatelib import Template

from detbench.utils.messages import Message, Option

MAX_EXAMPLE_COUNT = 3
_MAX_VALUE_LENGTH = 120


class InputError(ValueError):
    """The input is corrupt or ambiguous, or an option has an invalid value.

    Args:
        message: the text, or a template string that refers to options.

    Attributes:
        message: the text, with references to the options that resolve the error.
        options: the Python names of those options, such as ("image_sizes",).
    """

    def __init__(self, message: str | Template) -> None:
        self.message = Message(message)
        self.options = tuple(item.name for item in self.message.parts if isinstance(item, Option))
        super().__init__(self.message)


@dataclass
class _ErrorGroup:
    hint: str
    count: int = 0
    examples: list[str] = field(default_factory=list)


class ValidationErrors:
    """The errors of one input, grouped by description. It is true once it holds any.

    Args:
        source_name: names the input in the error message.
    """

    def __init__(self, source_name: str) -> None:
        self._source_name = source_name
        self._groups: dict[str, _ErrorGroup] = {}

    def __bool__(self) -> bool:
        return bool(self._groups)

    def add(self, description: str, hint: str, examples: Iterable[str], count: int = 1) -> None:
        """Record errors of one type.

        Args:
            description: the heading that the errors are grouped under.
            hint: the corrective action. A group keeps its first one.
            examples: invalid records. A group consumes at most `MAX_EXAMPLE_COUNT` in total.
            count: the number of errors. 0 records nothing.
        """
        if count:
            group = self._groups.setdefault(description, _ErrorGroup(hint))
            group.count += count
            group.examples += islice(examples, MAX_EXAMPLE_COUNT - len(group.examples))

    def raise_if_any(self) -> None:
        """Raise one `InputError` that lists every recorded error, if there is any."""
        if self._groups:
            segments = [f"{self._source_name} cannot be used."]
            for description, group in self._groups.items():
                segments.append(f"\n- {description} ({group.count:,}):")
                segments += [f"\n    {example}" for example in group.examples]
                segments += ["\n  ", group.hint]
            raise InputError(Message(*segments))


def format_value(value: object) -> str:
    """Return `repr(value)` for use in a message, truncated if it is long."""
    text = repr(value)
    return text if len(text) <= _MAX_VALUE_LENGTH else text[:_MAX_VALUE_LENGTH] + "..."


def format_examples(values: Iterable[object], max_count: int = MAX_EXAMPLE_COUNT) -> str:
    """List the first `max_count` of `values`, as in "'a', 'b' and more"; "" if there are none."""
    examples = list(islice(values, max_count + 1))
    text = ", ".join(map(format_value, examples[:max_count]))
    return f"{text} and more" if len(examples) > max_count else text


def format_count(count: int, noun: str) -> str:
    """Return `count` with the singular or plural of `noun`: "1 image", "1,200 classes"."""
    plural_suffix = "es" if noun.endswith(("s", "x")) else "s"
    return f"{count:,} {noun}{'' if count == 1 else plural_suffix}"
