"""A Dask scheduler as an executor."""

import logging
from collections.abc import Iterator
from concurrent.futures import CancelledError, Executor
from contextlib import contextmanager

from brainlesslab import checks
from brainlesslab.errors import SpecError

CONNECT_SECONDS = 10


@contextmanager
def cluster(address: str | None) -> Iterator[Executor | None]:
    """An executor on the Dask scheduler at `address`, or None for no address."""
    if address is None:
        yield None
        return
    checks.text("the scheduler's address", address)
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise SpecError(
            "a scheduler needs Dask. Install brainlesslab with its `cluster` extra."
        ) from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SpecError(
            f"no Dask scheduler answers at {address}: {error}. Give the address that `dask scheduler` "
            "prints, such as tcp://127.0.0.1:8786."
        ) from None
    with client:
        if not client.nthreads():
            logging.getLogger("brainlesslab").warning("Waiting for a worker to join the scheduler.")
        try:
            yield client.get_executor(pure=False)
        except (KilledWorker, CancelledError) as error:
            cause = (
                "a block keeps killing its workers"
                if isinstance(error, KilledWorker)
                else "its scheduler went away"
            )
            lost = ConnectionError(f"the cluster at {address} has stopped: {cause}.")
            for note in getattr(error, "__notes__", []):
                lost.add_note(note)
            raise lost from error
