"""Keep signals from interrupting cleanup, and the host's handlers from running in a child."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from types import FrameType
from typing import Any


def _find_signals(*names: str) -> tuple[int, ...]:
    return tuple(getattr(signal, name) for name in names if hasattr(signal, name))


_STOP_REQUESTS = _find_signals("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT")
# Job schedulers send the additional ones at a time limit.
TERMINATION_SIGNALS = _STOP_REQUESTS + _find_signals("SIGUSR1", "SIGUSR2", "SIGALRM", "SIGXCPU")


class _PendingTermination(BaseException):
    """Unwinds a block before the default action of a deferred signal terminates the process."""


@contextmanager
def defer_signals() -> Iterator[Callable[[], None]]:
    """Postpone termination signals to the end of the block. Other threads cannot defer them.

    Yields:
        A function that handles the pending signals, for the points at which the block can be
        aborted. It calls their handlers, which may raise. If a signal has the default action, the
        block is unwound, and then the process terminates.
    """
    handlers: dict[int, Any] = {}
    pending: list[int] = []

    def record_signal(number: int, frame: FrameType | None) -> None:
        pending.append(number)

    def handle_pending_signals() -> None:
        while pending:
            if not callable(handler := handlers[pending[0]]):
                raise _PendingTermination
            handler(pending.pop(0), None)

    try:
        # A signal mask would not suffice, since a native thread can receive the signal instead.
        if threading.current_thread() is threading.main_thread():
            for number in TERMINATION_SIGNALS:
                handler = signal.getsignal(number)
                # For the other signals, SIG_DFL can conceal a native handler: faulthandler's.
                if callable(handler) or (handler == signal.SIG_DFL and number in _STOP_REQUESTS):
                    handlers[number] = handler
                    signal.signal(number, record_signal)
        yield handle_pending_signals
    finally:
        for number, handler in handlers.items():
            if signal.getsignal(number) is record_signal:  # a handler may have installed another
                signal.signal(number, handler)
        for number in pending:
            if callable(handlers[number]):
                handlers[number](number, None)
            else:
                signal.raise_signal(number)


@contextmanager
def block_signals() -> Iterator[Callable[[], None]]:
    """Block every signal in this thread, so that a child process starts with all of them blocked.

    Yields:
        A picklable function that the child must call first. It removes the host's handlers and
        restores the signal mask. The child ignores the signals that the host handles, because the
        host decides whether they end the work, and then kills the child.
    """
    if not hasattr(signal, "pthread_sigmask"):
        yield partial(_reset_signals, _find_handled_signals(), None)
        return
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        yield partial(_reset_signals, _find_handled_signals(), mask)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _find_handled_signals() -> set[int]:
    return {number for number in signal.valid_signals() if callable(signal.getsignal(number))}


def _reset_signals(host_signals: set[int], mask: Iterable[int] | None) -> None:
    signal.set_wakeup_fd(-1)  # a write to it would run the host's asyncio handlers
    # A spawned child imports the host's main module, which can install further handlers.
    for number in {*TERMINATION_SIGNALS, *host_signals, *_find_handled_signals()}:
        # With SIGCHLD ignored, this process could not wait for its own children.
        if number in host_signals and number not in _find_signals("SIGCHLD"):
            signal.signal(number, signal.SIG_IGN)
        elif signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    if mask is not None:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
