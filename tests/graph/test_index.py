import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

from tabgraph.graph.origins import Origins, may_see
from tabgraph.graph.search import blocked
from tabgraph.graph.search.cells import cell_of_each_row
from tabgraph.graph.search.index import Index
from tabgraph.graph.search.recall import RecallTarget
from tabgraph.graph.search.scan import origins_of_cells

K = 7
DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]


def indexed(folder, rows, dimensions, restricted):
    """An index of the even rows, and each row's true distances to its nearest of them."""
    random = np.random.default_rng(0)
    points = random.normal(size=(rows, 5)) @ random.normal(size=(5, dimensions))
    points = (points + random.normal(0, 0.1, points.shape)).astype(np.float32)
    origins, nodes = Origins.of(np.arange(rows)), np.arange(0, rows, 2)
    distances = cdist(points, points[nodes])
    distances[origins.id[:, None] == nodes] = np.inf
    if restricted:
        group, time = random.integers(1, 4, rows, np.uint64) << np.uint64(62), random.random(rows)
        origins = origins._replace(group=group, time=time, as_of=time)
        distances[(group[:, None] == group[nodes]) | (time[:, None] <= time[nodes])] = np.inf
    index = Index.build(
        folder / "index", [points], origins, k=K, recall=RecallTarget(0.99), seed=0, nodes=nodes
    )
    return index, np.sort(np.pad(distances, ((0, 0), (0, K)), constant_values=np.inf))[:, :K]


def assert_exact(found, expected, index):
    np.testing.assert_allclose(found.distances, expected, rtol=1e-4)
    np.testing.assert_array_equal(found.ids < 0, np.isinf(expected))
    points = index.cells.points
    named = np.linalg.norm(points[found.ids] - points[:, None], axis=2)
    np.testing.assert_allclose(named[found.ids >= 0], expected[found.ids >= 0], rtol=1e-4)


@pytest.mark.parametrize("restricted", [False, True])
@pytest.mark.parametrize("dimensions", [8, 90])
def test_the_exact_search_matches_brute_force(dimensions, restricted, tmp_path):
    index, expected = indexed(tmp_path, 4400, dimensions, restricted)
    assert bool(len(index.cells.basis)) == (dimensions == 90)
    assert_exact(index.exact(index.cells.points, index.stored, K), expected, index)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("restricted", [False, True])
@pytest.mark.parametrize("rows", [5, 900])
def test_matrix_products_match_brute_force(rows, restricted, device, tmp_path, monkeypatch):
    monkeypatch.setattr(blocked, "CELLS_AT_A_TIME", 100_000)
    index, expected = indexed(tmp_path, rows, 8, restricted)
    assert_exact(blocked.search_in_blocks(tmp_path, K, torch.device(device)), expected, index)


@pytest.mark.parametrize("apart", ["time", "group"])
def test_rows_that_see_little_skip_whole_cells_and_miss_nothing(apart, tmp_path):
    random, rows = np.random.default_rng(0), 3_000
    part = np.arange(rows) % 3
    points = (random.normal(size=(rows, 4)) + 30 * part[:, None]).astype(np.float32)
    origins = Origins.of(np.arange(rows))
    if apart == "time":
        origins = origins._replace(time=part + random.random(rows), as_of=part + 0.003)
        hidden = origins.time >= origins.as_of[:, None]
    else:
        origins = origins._replace(group=(part + 1).astype(np.uint64))
        hidden = part == part[:, None]
    index = Index.build(tmp_path / "index", [points], origins, k=K, recall=RecallTarget(1), seed=0)
    expected = np.sort(np.where(hidden | np.eye(rows, dtype=bool), np.inf, cdist(points, points)))
    assert_exact(index.search(points, origins, K), expected[:, :K], index)
    assert_exact(index.exact(points, origins, K), expected[:, :K], index)
    cells, homes = origins_of_cells(index.cells, origins), cell_of_each_row(index.cells)
    is_open = may_see(origins.group[0], origins.as_of[0], cells.group, cells.time)
    assert np.flatnonzero(is_open).tolist() == np.unique(homes[~hidden[0]]).tolist()


def test_a_sketched_search_does_not_depend_on_the_batch(tmp_path):
    index, _ = indexed(tmp_path, 4400, 90, False)
    points = index.cells.points
    whole = index.search(points, index.stored, K)
    for row in range(0, len(points), 97):
        alone = index.search(points[[row]], index.stored.take([row]), K)
        np.testing.assert_array_equal(alone.ids[0], whole.ids[row])
        np.testing.assert_array_equal(alone.distances[0], whole.distances[row])
