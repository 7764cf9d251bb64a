import sys
from functools import partial

import numpy as np
import pytest

from tabgraph import InputError
from tabgraph.graph.sampling import block, import_dgl, plain_block, sample_edges
from tabgraph.members.neural.training import seeded


def test_draws_are_distinct_edges_of_the_right_rows_and_uniform():
    random = np.random.default_rng(0)
    is_edge = random.random((50, 8)) < 0.6
    is_edge[7], is_edge[8] = False, True
    rows = random.permutation(50)
    draw = partial(sample_edges, is_edge[rows], 3)
    with seeded(0):
        draws = np.stack([draw() for _ in range(400)])
    for row, places in zip(rows, draws[0], strict=True):
        drawn = places[places >= 0]
        assert len(set(drawn)) == len(drawn) == min(3, is_edge[row].sum())
        assert is_edge[row, drawn].all()
    shares = np.bincount(draws[:, rows == 8].ravel()) / 400
    np.testing.assert_allclose(shares, 3 / 8, atol=0.08)
    with seeded(0):
        np.testing.assert_array_equal(draw(), draws[0])


@pytest.mark.parametrize("rows", [0, 1, 20])
def test_rows_with_no_more_edges_than_are_drawn_keep_them_all(rows):
    is_edge = np.tile([False, True, False, False, True, False], (rows, 1))
    assert np.sort(sample_edges(is_edge, 3)).tolist() == [[-1, 1, 4]] * rows
    assert sample_edges(is_edge & False, 3).tolist() == [[-1, -1, -1]] * rows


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
