"""Where torch works: on which device, and on how many threads."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from tabgraph.errors import InputError

SMALL_TABLE = 10_000


def choose_device(name: str) -> torch.device:
    if name.startswith("cuda") and not torch.cuda.is_available():
        raise InputError(f"Setting 'device' is {name!r}, but torch finds no CUDA device.")
    return torch.device({"auto": "cuda" if torch.cuda.is_available() else "cpu"}.get(name, name))


@contextmanager
def one_thread(when: bool = True) -> Iterator[None]:
    """On a small table more threads gain nothing, and on a busy machine they mostly wait."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1 if when else threads)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
