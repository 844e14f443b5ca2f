"""From what a user gives as `cluster` to a Dask client."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from labkit.devices import host
from labkit.errors import LabError, require

Cluster = Any  # a scheduler's address, a Dask client or cluster, or LOCAL
LOCAL = "local"
_CONNECT_S = 5


@contextmanager
def connected(cluster: Cluster) -> Iterator[Any]:
    """A client that the user made is left open."""
    distributed = require("distributed", "cluster")
    if isinstance(cluster, distributed.Client):
        if cluster.status != "running" or cluster.asynchronous:
            raise LabError("the Dask client is closed, or asynchronous. Make another.")
        yield cluster
    elif cluster == LOCAL:
        with _local_cluster() as own, _client(own) as client:
            yield client
    elif (isinstance(cluster, str) and cluster.strip()) or hasattr(cluster, "scheduler_address"):
        with _client(cluster) as client:
            yield client
    else:
        raise LabError(
            f"cluster is a Dask scheduler's address, a Dask client or {LOCAL!r}, not {cluster!r}."
        )


def _client(target: Any) -> Any:
    try:
        return require("distributed", "cluster").Client(
            target, timeout=_CONNECT_S, set_as_default=False
        )
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise LabError(
            f"no Dask scheduler answers at {target} ({error}). An address is such as "
            "tcp://127.0.0.1:8786. Check that `dask scheduler`, and any tunnel to it, is running."
        ) from None


def _local_cluster() -> Any:
    """One worker, in this process, serves every device.

    Other users of this machine can reach its loopback, so they are kept out by a key of its own.
    """
    require("cryptography", "cluster")
    return require("distributed", "cluster").LocalCluster(
        n_workers=1,
        threads_per_worker=host.cores(),
        processes=False,
        memory_limit=0,
        security=True,
        protocol="tls",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address=None,
        scheduler_kwargs={"dashboard": False},
    )
