"""A Dask scheduler as an executor."""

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
        try:
            yield client.get_executor(pure=False)
        except (KilledWorker, CancelledError) as error:
            cause = "its workers keep dying" if isinstance(error, KilledWorker) else "it went away"
            lost = ConnectionError(f"the cluster at {address} gave up on a block: {cause}.")
            for note in getattr(error, "__notes__", []):
                lost.add_note(note)
            raise lost from error
