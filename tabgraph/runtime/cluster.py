"""The Dask cluster of a command: the user's, or workers on this machine."""

import ctypes
import os
import platform
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import dask
from distributed import Client, LocalCluster, Security
from distributed.comm import get_address_host
from threadpoolctl import threadpool_limits

from tabgraph.errors import Fault, InputError
from tabgraph.runtime.environment import code_version
from tabgraph.runtime.tether import LOOPBACK
from tabgraph.runtime.threads import Mapper, Workers, thread_count

_WORKER_WAIT_SECONDS = 90
_LOOKS = 100  # for a worker, in that time
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LOCAL_SETTINGS: dict[str, Any] = {
    "distributed.worker.profile.enabled": False,
    # After a machine has slept, the scheduler would drop its workers as silent, and wait for ever.
    "distributed.scheduler.worker-ttl": None,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}


def scheduler_address(given: str | None) -> str | None:
    return given or dask.config.get("scheduler_address", None)


@contextmanager
def dask_client(scheduler: str | None, shared: Path, processes: bool = False) -> Iterator[Client]:
    """Connect to workers that all see the folder `shared`.

    Local workers are threads unless `processes` is set: they start at once and share one copy of
    the libraries, and the work that they do releases the GIL.
    """
    with ExitStack() as stack:
        if address := scheduler_address(scheduler):
            client = stack.enter_context(Client(address, set_as_default=False))
            stack.enter_context(_watched(client))
            client.wait_for_workers(1)
            _check_workers(client, shared)
        else:
            cluster = stack.enter_context(_local_cluster(processes))
            client = stack.enter_context(Client(cluster, set_as_default=False))
        yield client


@contextmanager
def _watched(client: Client) -> Iterator[None]:
    """Dask waits for ever for a worker. Closing the client ends whatever waits on it."""
    done, gave_up = threading.Event(), threading.Event()
    address, limit = client.scheduler.address, _WORKER_WAIT_SECONDS

    def watch() -> None:
        seen = time.monotonic()
        while not done.wait(limit / _LOOKS):
            with suppress(Exception):  # A scheduler that does not answer has no worker to give.
                if client.sync(client.scheduler.ncores, callback_timeout=limit):
                    seen = time.monotonic()
            if time.monotonic() > seen + limit:
                gave_up.set()
                client.close()
                return

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    except Exception:
        if gave_up.is_set():
            raise Fault(f"The Dask scheduler {address} had no worker for {limit} s.") from None
        raise
    finally:
        done.set()


@contextmanager
def dask_mapper(scheduler: str | None, shared: Path) -> Iterator[Mapper]:
    with dask_client(scheduler, shared) as client:
        yield partial(_map, client)


@contextmanager
def dask_workers(scheduler: str, shared: Path) -> Iterator[Workers]:
    with dask_client(scheduler, shared) as client:
        yield Workers(
            partial(_map_apart, client), lambda: [*map(get_address_host, _addresses(client))]
        )


def _map(client: Client, function: Callable[[Any], Any], pieces: Sequence[Any]) -> Iterator[Any]:
    futures = client.map(partial(on_one_thread, function), pieces, pure=False)
    return (future.result() for future in futures)


def _map_apart(
    client: Client, function: Callable[[Any], Any], pieces: Sequence[Any]
) -> Iterable[Any]:
    """A team's tasks wait for each other, so no two may queue on one worker."""
    if len(pieces) > len(addresses := _addresses(client)):
        return _map(client, function, pieces)
    submit = partial(client.submit, on_one_thread, function, pure=False, allow_other_workers=True)
    return client.gather([submit(p, workers=a) for p, a in zip(pieces, addresses, strict=False)])


def _addresses(client: Client) -> list[str]:
    client.wait_for_workers(1)
    return sorted(client.nthreads())


def on_one_thread(function: Callable[..., Any], *arguments: Any) -> Any:
    """Dask provides the parallelism, so a task must not start a pool of its own."""
    _keep_freed_memory()
    with threadpool_limits(1, user_api="openmp"):
        return function(*arguments)


@cache
def _keep_freed_memory() -> None:
    """Dask has glibc hand back freed memory at once, so each training step would fetch it anew.

    These are the limits that glibc would work up to by itself.
    """
    if "MALLOC_TRIM_THRESHOLD_" in os.environ and platform.libc_ver()[0] == "glibc":
        for option, size in ((_M_MMAP_THRESHOLD, 2**25), (_M_TRIM_THRESHOLD, 2**26)):
            ctypes.CDLL(None).mallopt(option, size)


@contextmanager
def _local_cluster(processes: bool) -> Iterator[LocalCluster]:
    environment = dict(os.environ)
    try:
        if processes:
            os.environ |= {"POLARS_MAX_THREADS": "1", "NUMBA_NUM_THREADS": "1"}
        with (
            tempfile.TemporaryDirectory(prefix="tabgraph-dask-") as scratch,
            dask.config.set(_LOCAL_SETTINGS),
            LocalCluster(
                n_workers=thread_count(),
                threads_per_worker=1,
                processes=processes,
                host=LOOPBACK,
                security=_keys(),
                dashboard_address=f"{LOOPBACK}:0",
                scheduler_kwargs={"dashboard": False},
                # Dask would count memory-mapped files against the limit, and pause the worker.
                memory_limit=None,
                local_directory=scratch,
                silence_logs=50,
            ) as cluster,
        ):
            yield cluster
    finally:
        # Starting worker processes leaves OMP_NUM_THREADS=1 behind in this one.
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ |= environment


@cache
def _keys() -> Security:
    """Dask runs any code that reaches it, and other accounts reach this machine's ports."""
    return Security.temporary()


def _check_workers(client: Client, shared: Path) -> None:
    # Nested, so that it travels by value to a worker that lacks tabgraph.
    def look(probe: str) -> str | None:
        try:
            from tabgraph.runtime.environment import code_version as its_version
        except ImportError:
            return "does not have this tabgraph installed"
        if its_version() != wanted:
            return "has another tabgraph's source: install this one there, and restart it"
        if not os.access(probe, os.F_OK):
            return f"cannot see {Path(probe).parent}: set 'workspace' to a folder that all share"
        return None

    wanted = code_version()
    shared.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(prefix=".probe-", dir=shared) as probe:
        for worker, fault in client.run(look, str(shared / Path(probe.name).name)).items():
            if fault:
                raise InputError(f"The Dask worker {worker} {fault}.")
