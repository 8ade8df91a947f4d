"""Runs a function on the workers of a Dask cluster."""

import logging
import pickle
import signal
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from typing import Any

from clfast import _core
from clfast._utils.optional_dependencies import require_extra

#: The timeouts for connecting to the scheduler, and then for the first worker.
_CONNECT_TIMEOUT_SECONDS = 10
_WORKER_TIMEOUT_SECONDS = 120
#: Each pending call retains a batch in the client's memory.
_MAX_CONCURRENT_CALLS = 64


@contextmanager
def run_on_cluster(
    function: Callable[[Any], Any], address: str
) -> Iterator[tuple[Callable[[Any], Any], int]]:
    """Yield a blocking proxy of `function`, and the concurrency that saturates the workers.

    The address "local" starts a cluster on this machine.
    """
    require_extra("dask", "--scheduler")
    import dask
    import distributed

    with ExitStack() as stack:
        # Suppress Dask's logs, so that a failure is reported once, as an exception.
        stack.callback(logging.disable, logging.NOTSET)
        logging.disable()
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", "Sending large graph")
        stack.enter_context(dask.config.set({"distributed.worker.profile.enabled": False}))
        cluster = stack.enter_context(start_local_cluster()) if address == "local" else address
        try:
            client = stack.enter_context(
                distributed.Client(cluster, timeout=_CONNECT_TIMEOUT_SECONDS)
            )
            client.wait_for_workers(1, _WORKER_TIMEOUT_SECONDS)
        except (OSError, ValueError) as error:
            raise ValueError(f"cannot use the scheduler at {address}: {error}") from None

        def call_remotely(value: Any) -> Any:
            try:
                return client.submit(_call_function, remote_function, value, pure=False).result()
            except ImportError as error:
                raise ValueError(f"a worker at {address} is missing a package: {error}") from None
            except distributed.KilledWorker:
                raise ConnectionError(
                    f"workers at {address} failed repeatedly on one batch"
                ) from None
            except CancelledError, OSError, RuntimeError:
                raise ConnectionError(
                    f"the connection to the cluster at {address} was lost"
                ) from None

        # Bytes in the graph survive a worker failure, and the scheduler does not unpickle them.
        remote_function = client.submit(
            _unpickle_function, pickle.dumps(function), _core.VERSION, pure=False
        )
        n_calls = min(2 * sum(client.nthreads().values()), _MAX_CONCURRENT_CALLS)
        yield call_remotely, n_calls


def start_local_cluster() -> Any:
    """Start one worker process per thread, listening only on the loopback interface."""
    import distributed

    # A terminal sends Ctrl-C to the workers too. They inherit SIG_IGN; the client stops them.
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        return distributed.LocalCluster(
            n_workers=_core.num_threads(),
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            worker_dashboard_address="127.0.0.1:0",
            silence_logs=logging.CRITICAL,
        )
    finally:
        signal.signal(signal.SIGINT, handler)


def _unpickle_function(pickled: bytes, version: str) -> Any:
    if version != _core.VERSION:
        raise ValueError(f"a worker has clfast {_core.VERSION}, and this is {version}; match them")
    return pickle.loads(pickled)


def _call_function(function: Callable[[Any], Any], value: Any) -> Any:
    return function(value)
