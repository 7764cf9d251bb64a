import sys

import numpy as np
import pytest

from tabgraph import InputError
from tabgraph.graph.sampling import NeighbourSampler, block, import_dgl, plain_block
from tabgraph.members.neural.training import seeded


def test_draws_are_distinct_edges_of_the_right_rows_and_uniform():
    random = np.random.default_rng(0)
    is_edge = random.random((50, 8)) < 0.6
    is_edge[7], is_edge[8] = False, True
    sampler = NeighbourSampler(random.integers(50, size=(50, 8)), is_edge)
    rows = random.permutation(50)
    with seeded(0):
        draws = np.stack([sampler(rows, 3) for _ in range(400)])
    for row, places in zip(rows, draws[0], strict=True):
        drawn = places[places >= 0]
        assert len(set(drawn)) == len(drawn) == min(3, is_edge[row].sum())
        assert is_edge[row, drawn].all()
    shares = np.bincount(draws[:, rows == 8].ravel()) / 400
    np.testing.assert_allclose(shares, 3 / 8, atol=0.08)
    with seeded(0):
        np.testing.assert_array_equal(sampler(rows, 3), draws[0])


def test_a_missing_dgl_is_told_with_the_command_that_installs_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "dgl", None)
    with pytest.raises(InputError, match=r"pip install .*site-packages dgl=="):
        import_dgl.__wrapped__()


@pytest.mark.parametrize("block", [block, plain_block])
def test_a_block_starts_with_its_rows_and_finds_every_neighbour(block):
    random = np.random.default_rng(0)
    rows, ids = random.permutation(90)[:20], random.integers(-1, 30, size=(20, 5))
    ids[3] = -1
    needed, places = block(rows, ids)
    assert needed[:20].tolist() == rows.tolist()
    assert sorted(needed) == sorted({*rows, *ids[ids >= 0]})
    np.testing.assert_array_equal(needed[places][ids >= 0], ids[ids >= 0])
    assert block(rows, np.full((20, 5), -1))[0].tolist() == rows.tolist()
