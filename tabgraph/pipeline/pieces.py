"""Pieces of work side by side on workers: one worker for each, or a team."""

import logging
import operator
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from uuid import uuid4

from tabgraph.runtime.progress import Meter, Progress, relayed
from tabgraph.runtime.team import Seat, Team, TeamBroken
from tabgraph.runtime.threads import Workers

TEAM_ATTEMPTS = 3

logger = logging.getLogger("tabgraph")


class Piece(ABC):
    """Work that any process can do. It holds no rows, and does no harm if it runs twice."""

    most_workers: int  # that it can keep busy

    @property
    @abstractmethod
    def is_done(self) -> bool: ...

    @abstractmethod
    def __call__(self, team: Team, progress: Callable[[float], None]) -> None:
        """Do it with the team's other workers, and report the share done."""


def side_by_side(
    pieces: Sequence[Piece], folder: Path, workers: Workers, progress: Progress
) -> None:
    """Do the pieces on workers that see the folder.

    If a team breaks, the workers that are left form a new one, and in the end they work alone.
    """
    for attempt in range(TEAM_ATTEMPTS + 1):
        if not (left := [piece for piece in pieces if not piece.is_done]):
            return
        hosts = workers.hosts()
        most = [piece.most_workers if attempt < TEAM_ATTEMPTS else 1 for piece in left]
        with _shared_scratch(folder) as scratch:
            meters = [Meter(scratch / str(number)) for number in range(len(left))]
            calls: list[Callable[[], str | None]] = []
            for piece, meter, size in zip(left, meters, team_sizes(most, len(hosts)), strict=True):
                for rank in range(size):
                    host = hosts[len(calls) % len(hosts)]
                    seat = Seat(rank, size, host, meter.file.with_suffix(".team"))
                    calls.append(partial(_take_part, piece, seat, meter))
            with relayed(meters, "members", progress):
                try:
                    faults = [f for f in workers.map(operator.call, calls) if f is not None]
                except BrokenExecutor:  # A local process was killed, and took the others with it.
                    faults = ["A process was killed, perhaps for lack of memory."]
        if not faults or all(piece.is_done for piece in left):
            return
        logger.warning(f"A worker was lost, and its work will be resumed. {max(faults)}")


def team_sizes(most: list[int], workers: int) -> list[int]:
    """One worker for each piece. Spare ones are dealt out in turn to those that can use more."""
    sizes = [1] * len(most)
    while sum(sizes) < workers and (short := [i for i, m in enumerate(most) if sizes[i] < m]):
        sizes[min(short, key=sizes.__getitem__)] += 1
    return sizes


@contextmanager
def _shared_scratch(folder: Path) -> Iterator[Path]:
    """Not a `TemporaryDirectory`, which is closed to workers of another account."""
    (scratch := folder.absolute() / f".progress-{uuid4().hex}").mkdir()
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _take_part(piece: Piece, seat: Seat, meter: Meter) -> str | None:
    """Returns the fault, if the team broke."""
    try:
        with seat.taken() as team:
            piece(team, meter if team.leads else lambda done: None)
    except TeamBroken as fault:
        return str(fault)
    return None
