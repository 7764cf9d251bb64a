"""Running pieces of work, on threads or processes here, or on a cluster's workers."""

import ctypes
import os
import platform
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import joblib

from tabgraph.runtime.tether import LOOPBACK

type Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]
"""Like `map`. The function can be pickled, and does no harm if it runs twice."""


class Workers(NamedTuple):
    """Processes that take pieces. With no more pieces than workers, the n-th gets the n-th."""

    map: Mapper
    hosts: Callable[[], list[str]]  # the address of each worker that there is now


def thread_count() -> int:
    """OpenMP's setting, so that torch, FAISS and the scan all keep to the same cores."""
    return int(os.environ.get("OMP_NUM_THREADS") or joblib.cpu_count())


def on_threads[T](function: Callable[[Any], T], pieces: Iterable[Any]) -> Iterator[T]:
    """The default mapper. The scan releases the GIL, so threads run it in parallel."""
    pieces = list(pieces)
    if len(pieces) == 1:
        yield function(pieces[0])
        return
    with ThreadPoolExecutor(thread_count()) as pool:
        yield from pool.map(function, pieces)


def on_processes[T](function: Callable[[Any], T], pieces: Sequence[Any]) -> Iterator[T]:
    """For work that holds the GIL or seeds torch. The processes are kept for the next call."""
    if platform.libc_ver()[0] == "glibc":  # It keeps what was freed, which the processes may need.
        ctypes.CDLL(None).malloc_trim(0)
    count = min(thread_count(), len(pieces))
    with joblib.parallel_config("loky", inner_max_num_threads=thread_count() // count):
        run = joblib.Parallel(
            count, return_as="generator", batch_size=1, initializer=_let_memory_grow
        )
        yield from run(map(joblib.delayed(function), pieces))


LOCAL_PROCESSES = Workers(on_processes, lambda: [LOOPBACK] * thread_count())


def _let_memory_grow() -> None:
    """loky would take each newly imported library for a leak, and restart its worker."""
    from joblib.externals.loky import process_executor

    process_executor._MAX_MEMORY_LEAK_SIZE = 2**62
