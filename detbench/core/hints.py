"""Remove the hints of a message that its reader cannot follow."""

import re

from detbench.utils.messages import render_message

_OPTION_MARKER = "\0"
_SENTENCE_BOUNDARY = re.compile(r"(?<=\.)(?= )|(?<=\n)|(?=\n)")


def remove_option_hints(message: str) -> str:
    """Return `message` without the sentences after the first that refer to an option.

    An interface that lacks the reading options of `evaluate` appends a remedy of its own.
    """
    first, *others = _SENTENCE_BOUNDARY.split(render_message(message, lambda _: _OPTION_MARKER))
    text = "".join([first, *(sentence for sentence in others if _OPTION_MARKER not in sentence)])
    return re.sub(r"\s+$", "", text.replace(_OPTION_MARKER, ""), flags=re.MULTILINE)
