"""One network on several workers."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import tabgraph
from tabgraph.config.models import TrainingSettings
from tabgraph.members.gcn.member import Gcn
from tabgraph.members.neural import member, training
from tabgraph.members.neural.race import Race
from tabgraph.pipeline import plan
from tabgraph.pipeline.pieces import Piece, side_by_side, team_sizes
from tabgraph.runtime.progress import silent
from tabgraph.runtime.team import ALONE, Seat, Team, TeamBroken
from tabgraph.runtime.threads import LOCAL_PROCESSES, Workers

INPUTS = torch.linspace(-1, 1, 192).reshape(96, 2).sin()


def on_a_thread_each(function, pieces):
    with ThreadPoolExecutor(len(pieces)) as pool:
        return list(pool.map(function, pieces))


def in_a_team(size, work, folder):
    def take_part(rank):
        with Seat(rank, size, "127.0.0.1", folder / "meeting").taken() as team:
            return work(team)

    return on_a_thread_each(take_part, range(size))


def fitted_line(team, seen=None, **options):
    line = torch.nn.Linear(2, 2)
    torch.nn.init.zeros_(line.weight), torch.nn.init.zeros_(line.bias)

    def loss(batch):
        seen and seen(batch)
        return (line(INPUTS[batch]) - INPUTS[batch].cos()).square().mean()

    settings = TrainingSettings(epochs=4, batch_size=12, learning_rate=0.05)
    options = {"batch_loss": loss, "validate": lambda _: np.nan, "seed": 0} | options
    training.train(line, np.arange(96), settings, team=team, **options)
    return line.state_dict()


@pytest.mark.parametrize("size", [2, 3])
def test_a_team_ends_with_the_weights_of_one_worker_on_whole_batches(size, tmp_path):
    shares = []
    found = in_a_team(size, lambda team: fitted_line(team, shares.append), tmp_path)
    assert {len(share) for share in shares} == {12 // size}
    for weights in found:
        torch.testing.assert_close(weights, fitted_line(ALONE), atol=1e-5, rtol=0)


def test_all_keep_to_the_leaders_clock(tmp_path):
    def timed(team):
        return fitted_line(team, seconds=1e-9 if team.leads else 1e9)

    leader, follower = in_a_team(2, timed, tmp_path)
    torch.testing.assert_close(leader, follower, atol=0, rtol=0)


def test_sparse_gradients_are_averaged_beside_dense_ones(tmp_path):
    def average(team):
        table = torch.ones(4, 2, requires_grad=True)
        rows = torch.tensor([[0, 0, 3], [3, 1, 3]][team.rank])
        torch.nn.functional.embedding(rows, table, sparse=True).sum().backward()
        return team.average([torch.tensor(2.0 * team.rank), table.grad, torch.ones(1, 2)])

    for number, sparse, dense in in_a_team(2, average, tmp_path):
        assert sparse.to_dense()[:, 0].tolist() == [1, 0.5, 0, 1.5]
        assert (number.item(), dense.tolist()) == (1, [[1, 1]])


def test_shares_are_joined_in_order(tmp_path):
    def join(team):
        return [team.joined(n, lambda own, n=n: np.arange(n)[own] * 2.0) for n in (0, 2, 7)]

    for found in in_a_team(3, join, tmp_path):
        assert [part.tolist() for part in found] == [[], [0, 2], [0, 2, 4, 6, 8, 10, 12]]


@given(st.integers(1, 50), st.integers(1, 9))
def test_every_row_is_in_a_share_and_no_share_is_empty(count, size):
    shares = [range(count)[Team(rank, size).share(count)] for rank in range(size)]
    assert all(shares)
    assert {row for share in shares for row in share} == set(range(count))
    assert sum(map(len, shares)) == max(count, size)


@pytest.mark.parametrize(
    ("most", "workers", "sizes"),
    [
        ([8], 2, [2]),
        ([8], 32, [8]),
        ([4, 1], 4, [3, 1]),
        ([8, 8], 5, [3, 2]),
        ([8] * 3, 2, [1] * 3),
    ],
)
def test_spare_workers_go_to_the_pieces_that_can_use_them(most, workers, sizes):
    assert team_sizes(most, workers) == sizes


@dataclass
class Line(Piece):
    """Its second worker is lost in each of the first `losses` attempts."""

    folder: Path
    losses: int
    fault: type = TeamBroken
    most_workers = 2

    def __post_init__(self):
        self.sizes, self.steps, self.weights = [], 0, None

    @property
    def is_done(self):
        return self.weights is not None

    def __call__(self, team, progress):
        own = []

        def seen(batch):
            own.append(batch)
            self.steps += team.leads
            if not team.leads and len(own) == 10 and len(self.sizes) <= self.losses:
                raise self.fault

        self.sizes += [team.size] * team.leads
        self.weights = fitted_line(team, seen, checkpoint=self.folder / "state")


@pytest.mark.parametrize(("losses", "sizes"), [(1, [2, 2]), (9, [2, 2, 2, 1])])
def test_a_lost_worker_costs_the_steps_since_the_checkpoint(losses, sizes, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    piece = Line(tmp_path, losses)
    side_by_side([piece], tmp_path, Workers(on_a_thread_each, lambda: ["127.0.0.1"] * 2), silent)
    assert piece.sizes == sizes
    assert piece.steps == 32 + 2 * (len(sizes) - 1)
    torch.testing.assert_close(piece.weights, fitted_line(ALONE), atol=1e-5, rtol=0)


def test_one_workers_own_error_ends_the_run_at_once(tmp_path):
    workers = Workers(on_a_thread_each, lambda: ["127.0.0.1"] * 2)
    with pytest.raises(MemoryError):
        side_by_side([Line(tmp_path, 1, MemoryError)], tmp_path, workers, silent)


def test_a_seat_is_taken_only_once(tmp_path):
    in_a_team(2, lambda team: team.agreed(1), tmp_path)
    with pytest.raises(TeamBroken), Seat(1, 2, "127.0.0.1", tmp_path / "meeting").taken():
        pass


def test_a_killed_process_costs_only_an_attempt(tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")

    def killed_once(function, pieces):
        if not attempts:
            attempts.append("killed")
            return LOCAL_PROCESSES.map(os._exit, [1, 1])
        return on_a_thread_each(function, pieces)

    attempts, piece = [], Line(tmp_path, losses=0)
    side_by_side([piece], tmp_path, LOCAL_PROCESSES._replace(map=killed_once), silent)
    assert attempts == ["killed"]
    torch.testing.assert_close(piece.weights, fitted_line(ALONE), atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("rival", "losses", "lost"),
    [
        ((), [9, 9], False),
        ((1.0, 0.1), [9], False),
        ((1.0, 0.1), [3.0, 2.9], False),
        ((1.0, 0.1), [3.2, 3.1], True),
        ((1.0, 0.1), [2.0, 1.8, 1.7], True),
        ((1.0, 0.1), [90, 4], False),  # a slow starter, on course for 0.18
        ((0.0, 0.0), [1, 1], False),
        ((1.0, 0.1), [np.nan, np.nan], False),
    ],
)
def test_a_race_is_lost_by_one_that_is_far_behind_and_not_catching_up(rival, losses, lost):
    race = Race(rival)
    assert [race.gives_up(loss, n / 4) for n, loss in enumerate(losses, 1)][-1] == lost


def chequers(rows, seed):
    """Near rows share a class, and no smooth function says which."""
    points = np.random.default_rng(seed).random((rows, 2))
    return pl.DataFrame(points), (5 * points).astype(int).sum(1) % 2


@pytest.fixture
def all_tables_are_large(monkeypatch):
    monkeypatch.setattr(member, "TEAM_ROWS", 100)
    monkeypatch.setattr(plan, "SMALL_TABLE", 100)


SHORT = {
    "gcn": {"epochs": 4, "batch_size": 256},
    "table2graph": {"epochs": 2, "batch_size": 256},
    "trees": {"rounds": 2},
}


@pytest.mark.usefixtures("all_tables_are_large")
def test_two_processes_fit_about_the_model_of_one_and_always_the_same(monkeypatch):
    def fitted(workers):
        monkeypatch.setenv("OMP_NUM_THREADS", str(workers))
        return tabgraph.TabGraphClassifier(settings=SHORT).fit(*chequers(8_000, 0))

    new, truth = chequers(2_000, 1)
    alone = fitted(1)
    monkeypatch.setattr(Gcn, "fit", None)  # So only other processes can fit it.
    monkeypatch.setattr(Gcn, "refit", None)
    team, again = fitted(2), fitted(2)
    assert team.score(new, truth) == pytest.approx(alone.score(new, truth), abs=0.01)
    assert not np.array_equal(team.predict_proba(new), alone.predict_proba(new))
    np.testing.assert_array_equal(team.predict_proba(new), again.predict_proba(new))
    for estimator in (alone, team):
        assert estimator.score(new, truth) > 0.95
        assert "far behind" in estimator.summaries_["table2graph"].notes[0]
        assert len(estimator.summaries_["table2graph"].curves["table2graph_valid_loss"]) == 2
        assert "table2graph" not in estimator.model_.blend.used


@pytest.mark.usefixtures("all_tables_are_large")
def test_a_member_that_was_asked_for_trains_to_the_end(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    estimator = tabgraph.TabGraphClassifier(["gcn", "table2graph"], settings=SHORT)
    curves = estimator.fit(*chequers(8_000, 0)).summaries_["table2graph"].curves
    assert len(curves["table2graph_valid_loss"]) == 4
