"""Workers that train one network together, through `torch.distributed`.

All run the same code on the same weights. Each takes its share of every batch, and they average
their gradients. Only the leader writes.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

WAIT_SECONDS = 120  # for a worker that has not come, or has fallen silent


class TeamBroken(Exception):
    """A worker of the team is lost. The leader's checkpoint holds the work so far."""


@dataclass(eq=False)
class Team:
    """One worker's view of its team. The default is a worker on its own."""

    rank: int = 0
    size: int = 1
    group: Any = None

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def share(self, count: int) -> slice:
        """This worker's part of so many rows. If they are too few, some get the same row."""
        start = count * self.rank // self.size
        return slice(start, max(count * (self.rank + 1) // self.size, start + 1))

    def average(
        self, tensors: list[Tensor], meanwhile: Callable[[], object] = lambda: None
    ) -> list[Tensor]:
        """Each tensor's mean over the workers. `meanwhile` runs while they travel."""
        if self.size == 1:
            meanwhile()
            return tensors
        dense = [tensor.flatten() for tensor in tensors if not tensor.is_sparse]
        sent = [torch.cat(dense).div_(self.size), *(t / self.size for t in tensors if t.is_sparse)]
        with _lost_worker_noticed():
            exchanges = [self.group.allreduce([tensor]) for tensor in sent]
        meanwhile()
        with _lost_worker_noticed():
            for exchange in exchanges:
                exchange.wait()
        means, sparse = iter(sent[0].split([*map(len, dense)])), iter(sent[1:])
        return [next(sparse) if t.is_sparse else next(means).view(t.shape) for t in tensors]

    def agreed(self, value: float) -> float:
        """The leader's value, so that all decide alike."""
        if self.size == 1:
            return value
        return self._summed(torch.tensor([value if self.leads else 0], dtype=torch.float64)).item()

    def joined(self, count: int, work: Callable[[slice], np.ndarray]) -> np.ndarray:
        """`work` on all of so many rows, of which each worker does its share."""
        if self.size == 1 or count < self.size:
            return work(slice(0, count))
        own = work(share := self.share(count))
        whole = np.zeros((count, *own.shape[1:]), own.dtype)
        whole[share] = own
        return self._summed(torch.from_numpy(whole)).numpy()

    def _summed(self, tensor: Tensor) -> Tensor:
        with _lost_worker_noticed():
            self.group.allreduce([tensor]).wait()
        return tensor


ALONE = Team()


@dataclass(frozen=True)
class Seat:
    """A place in a team, which meets in a folder that all its workers see."""

    rank: int
    size: int
    host: str  # the address at which the others reach this worker
    meeting: Path

    @contextmanager
    def taken(self) -> Iterator[Team]:
        team = Team(self.rank, self.size, self._group() if self.size > 1 else None)
        try:
            yield team
        finally:
            team.group = None  # It hangs up, so the others do not wait for a worker that failed.

    def _group(self) -> Any:
        """A group of its own, not the process's default one, which a user's program may have."""
        distributed: Any = torch.distributed
        gloo, wait = distributed.ProcessGroupGloo, timedelta(seconds=WAIT_SECONDS)
        try:
            self.meeting.mkdir(exist_ok=True)
            (self.meeting / str(self.rank)).touch(exist_ok=False)
        except FileExistsError:  # Dask has handed on the task of a lost worker.
            raise TeamBroken from None
        with _lost_worker_noticed():
            store = distributed.FileStore(str(self.meeting / "store"), self.size)
            store.set_timeout(wait)
            options = gloo._Options()
            options._devices = [gloo.create_device(hostname=self.host)]
            options._timeout, options._threads = wait, 1
            return gloo(store, self.rank, self.size, options)


@contextmanager
def _lost_worker_noticed() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise TeamBroken(str(error)) from None
