"""Define --scheduler, which runs a command's tasks on a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
lazy from concurrent.futures import Executor

import click

from detbench.utils.exceptions import InputError

scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS", help="Run on the Dask cluster at tcp://HOST:PORT."
)


@contextmanager
def connect_executor(address: str | None) -> Iterator[Executor | None]:
    """Yield an executor for the Dask scheduler at `address`, or None if `address` is None.

    Raises:
        InputError: Dask is not installed, or the connection fails.
    """
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask. Install detbench's 'dask' extra.") from None
    try:
        client = Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address} ({error}).") from None
    with client:
        yield client.get_executor(pure=False)
