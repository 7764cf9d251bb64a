import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

from tabgraph.graph.origins import Origins
from tabgraph.graph.search import blocked
from tabgraph.graph.search.index import Index
from tabgraph.graph.search.recall import RecallTarget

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


def test_a_sketched_search_does_not_depend_on_the_batch(tmp_path):
    index, _ = indexed(tmp_path, 4400, 90, False)
    points = index.cells.points
    whole = index.search(points, index.stored, K)
    for row in range(0, len(points), 97):
        alone = index.search(points[[row]], index.stored.take([row]), K)
        np.testing.assert_array_equal(alone.ids[0], whole.ids[row])
        np.testing.assert_array_equal(alone.distances[0], whole.distances[row])
