"""Where torch works: on which device, and on how many threads."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch

from tabgraph.errors import InputError

SMALL_TABLE = 10_000


def choose_device(name: str) -> torch.device:
    """The CPU is chosen without a word to CUDA."""
    if name != "cpu" and torch.cuda.is_available():
        return torch.device("cuda" if name == "auto" else name)
    if name.startswith("cuda"):
        raise InputError(f"Setting 'device' is {name!r}, but torch finds no CUDA device.")
    return torch.device("cpu")


@contextmanager
def quick_products(wanted: bool) -> Iterator[None]:
    """Let oneDNN multiply matrices, in bfloat16 where the processor gains by it."""
    products = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    before = products.fp32_precision
    products.fp32_precision = "bf16" if wanted else before
    try:
        yield
    finally:
        products.fp32_precision = before


def half_precision(wanted: bool) -> AbstractContextManager[Any]:
    """Work in bfloat16, if the processor has instructions for it."""
    able = wanted and torch.cpu._is_avx512_bf16_supported()
    return torch.autocast("cpu", torch.bfloat16) if able else nullcontext()


def threads_for(rows: int) -> AbstractContextManager[None]:
    """Keep a small table to one thread: more gain nothing, and on a busy machine mostly wait."""
    return one_thread() if rows < SMALL_TABLE else nullcontext()


@contextmanager
def one_thread() -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
