import numpy as np
import polars as pl
import pytest
from scipy.spatial.distance import cdist

from tabgraph.data.scaling import SOFT_LIMIT
from tabgraph.graph.edges import load_dgl, load_scipy

POINTS = np.random.default_rng(0).normal(size=(300, 3)) * [1, 10, 100]


@pytest.mark.parametrize("raw", [True, False])
def test_the_edges_are_the_nearest_rows_in_three_forms(raw, cli, tmp_path):
    pl.DataFrame(POINTS).with_columns(label=pl.int_range(300) % 2).write_parquet(
        tmp_path / "t.parquet"
    )
    options = ["--target", "label", "--k", 4, "--recall", 1, *["--raw"] * raw]
    assert (
        "1,200 edges" in cli("graph", tmp_path / "t.parquet", "--out", tmp_path / "g", *options).out
    )

    standard = (POINTS - POINTS.mean(0)) / POINTS.std(0)
    points = POINTS if raw else standard / np.hypot(1, standard / SOFT_LIMIT)
    nearest = np.sort(cdist(points, points).argsort(1)[:, 1:5])
    matrix, graph = load_scipy(tmp_path / "g"), load_dgl(tmp_path / "g")
    np.testing.assert_array_equal(matrix.indices.reshape(300, 4), nearest)
    assert pl.read_parquet(tmp_path / "g" / "*.parquet").columns == ["row", "neighbour", "weight"]
    neighbour, row = (ends.tolist() for ends in graph.edges())
    np.testing.assert_array_equal(graph.edata["weight"], matrix[row, neighbour])


def test_a_graph_with_another_sparsifier_replaces_the_last(cli, customers, tmp_path):
    customers(300).write_csv(tmp_path / "t.csv")
    for sparsifier in ("knn", "mutual_knn"):
        cli("graph", tmp_path / "t.csv", "--out", tmp_path / "g", "--sparsifier", sparsifier)
    linked = load_scipy(tmp_path / "g") > 0
    assert linked.nnz > 0
    assert (linked != linked.T).nnz == 0
