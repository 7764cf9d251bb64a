"""How many threads torch uses."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

SMALL_TABLE = 10_000


@contextmanager
def one_thread(when: bool = True) -> Iterator[None]:
    """On a small table more threads gain nothing, and on a busy machine they mostly wait."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1 if when else threads)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
