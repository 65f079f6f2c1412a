"""Progress events for a front end to display. The library itself never prints."""

from collections.abc import Iterator, Sequence
from contextvars import ContextVar, Token


class ProgressListener:
    """A receiver of progress events. This base class ignores them."""

    def on_progress(self, task: str, done: int, total: int) -> None:
        """Handle the completion of `done` of the `total` units of `task`."""

    def on_compile(self) -> None:
        """Handle the start of compiling an uncached kernel. Any thread may call this."""


_ITEMS_PER_EVENT = 256
_NULL_LISTENER = ProgressListener()
_listener = ContextVar("listener", default=_NULL_LISTENER)


def get_listener() -> ProgressListener:
    """Return the listener of the current context. The default one ignores every event."""
    return _listener.get()


def use_listener(listener: ProgressListener) -> Token[ProgressListener]:
    """Install `listener`, and return a context manager that restores the previous one on exit."""
    return _listener.set(listener)


def track_progress[Item](items: Sequence[Item], task: str) -> Iterator[Item]:
    """Yield `items`, and report progress on `task` periodically and at the end, even if empty."""
    for start in range(0, len(items), _ITEMS_PER_EVENT):
        get_listener().on_progress(task, start, len(items))
        yield from items[start : start + _ITEMS_PER_EVENT]
    get_listener().on_progress(task, len(items), len(items))
