"""A Dask scheduler as an executor."""

import logging
import pickle
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future, InvalidStateError
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

from brainlesslab import checks
from brainlesslab.errors import SpecError

CONNECT_SECONDS = 10


class _Job(partial[Any]):
    """A call that is made when it is unpickled."""

    def __reduce__(self) -> tuple[Callable[[], Any], tuple[()]]:
        return partial(self.func, *self.args, **self.keywords), ()


class _Opaque(Executor):
    """Hands Dask each job as bytes, so that a missing package is the job's own error.

    Left to unpickle a job itself, a Dask worker that lacks a package dies, and the run waits for ever.
    """

    def __init__(self, client: Any) -> None:
        self._executor = client.get_executor(pure=False)
        self._waiting: set[Future[Any]] = set()
        self._closed = threading.Event()
        threading.Thread(target=self._watch, args=(client,), daemon=True).start()

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = self._executor.submit(
            pickle.loads, pickle.dumps(_Job(fn, *args, **kwargs))
        )
        self._waiting.add(future)
        future.add_done_callback(self._waiting.discard)
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._closed.set()

    def _watch(self, client: Any) -> None:
        """Dask never ends a job that was submitted just as the scheduler went away."""
        while not self._closed.wait(0.2):
            for future in self._waiting.copy() if client.status != "running" else ():
                with suppress(InvalidStateError):
                    future.set_exception(CancelledError())


@contextmanager
def _quiet() -> Iterator[None]:
    """Dask logs tracebacks for a lost connection, which `cluster` puts in one sentence."""

    def nothing(record: logging.LogRecord) -> bool:
        return False

    with ExitStack() as filters:
        for handler in logging.getLogger("distributed").handlers:
            handler.addFilter(nothing)
            filters.callback(handler.removeFilter, nothing)
        yield


@contextmanager
def cluster(address: str | None) -> Iterator[Executor | None]:
    """An executor on the Dask scheduler at `address`, or None for no address."""
    if address is None:
        yield None
        return
    checks.text("the scheduler's address", address)
    try:
        from distributed import Client, KilledWorker
        from distributed.comm import get_address_host_port
    except ImportError:
        raise SpecError(
            "a scheduler needs Dask. Install brainlesslab with its `cluster` extra."
        ) from None
    try:
        get_address_host_port(address)  # a client that fails on this never lets Python exit
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SpecError(
            f"no Dask scheduler answers at {address}: {error}. Give the address that `dask scheduler` "
            "prints, such as tcp://127.0.0.1:8786."
        ) from None
    with _quiet(), client:
        if not client.nthreads():
            logging.getLogger("brainlesslab").warning("Waiting for a worker to join the scheduler.")
        try:
            with _Opaque(client) as executor:
                yield executor
        except ImportError as error:
            raise SpecError(
                f"a worker cannot run this plan: {error}. Install brainlesslab, and the packages "
                "of your nodes and tasks, on every worker."
            ) from error
        except Exception as error:
            if isinstance(error, KilledWorker):
                cause = "a block keeps killing its workers"
            elif isinstance(error, CancelledError) or client.status != "running":
                cause = "its scheduler went away"
            else:
                raise
            lost = ConnectionError(f"the cluster at {address} has stopped: {cause}.")
            for note in getattr(error, "__notes__", []):
                lost.add_note(note)
            raise lost from error
