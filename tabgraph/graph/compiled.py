"""Compiling with numba, for code that inlines helpers from other files."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

_INLINED = ("origins.py", "search/tiles.py")
_VERSION = zlib.crc32(b"".join((Path(__file__).parent / name).read_bytes() for name in _INLINED))


def compiled[F: Callable[..., Any]](function: F, **options: Any) -> F:
    """Compile and cache a function that releases the GIL."""
    # numba watches only the function's own file, but it files the cached code under this name.
    function.__qualname__ += f"_{_VERSION:x}"
    return numba.njit(cache=True, nogil=True, **options)(function)


def hot_loop[F: Callable[..., Any]](function: F, **options: Any) -> F:
    """Compile with no reference counting, which costs more than the sums. It cannot allocate."""
    return compiled(function, _nrt=False, error_model="numpy", **options)
