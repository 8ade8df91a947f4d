import pytest
from distributed import Client

import clfast
from clfast.distributed._client import start_local_cluster


def _start_two_workers():
    """Yield a client of two worker processes on the loopback interface."""
    clfast.set_num_threads(2)
    with start_local_cluster() as cluster, Client(cluster) as client:
        client.wait_for_workers(2, timeout=120)
        yield client


@pytest.fixture(scope="package")
def client():
    yield from _start_two_workers()


@pytest.fixture
def disposable_client():
    """For a test that kills a worker, which Dask does not always start again."""
    yield from _start_two_workers()
