import faiss
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial.distance import cdist

from tabgraph import InputError, similarity_graph
from tabgraph.config.models import GraphSettings
from tabgraph.graph.search import partitioned
from tabgraph.graph.similarity import similarity_edges


def dense_graph(points, k, sparsifier, gamma, epsilon):
    similarity = np.exp(-gamma * cdist(points, points, "sqeuclidean"))
    np.fill_diagonal(similarity, 0)
    nearest = similarity >= np.sort(similarity, axis=1)[:, [-k]]
    return {
        "knn": similarity * nearest,
        "mutual_knn": similarity * (nearest & nearest.T),
        "weighted_epsilon": similarity * (nearest & (similarity >= epsilon)),
        "epsilon": 1.0 * (nearest & (similarity >= epsilon)),
    }[sparsifier]


def recall(graph, points, k):
    """Against FAISS's exact search, by distance."""
    points = points.astype(np.float32)
    exact = faiss.knn(points, points, k + 1)[1]
    radius = np.linalg.norm(points[exact] - points[:, None], axis=2).max(1)
    rows, columns = graph.nonzero()
    distances = np.linalg.norm(points[rows] - points[columns], axis=1)
    return (distances <= radius[rows] + 1e-4).sum() / (k * len(points))


@pytest.mark.parametrize("sparsifier", ["knn", "mutual_knn", "weighted_epsilon", "epsilon"])
def test_sparsifiers_match_a_dense_computation(sparsifier):
    points = np.random.default_rng(0).normal(size=(300, 5))
    graph = similarity_graph(points, 9, sparsifier=sparsifier, gamma=0.7, epsilon=0.4)
    expected = dense_graph(points, 9, sparsifier, 0.7, 0.4)
    np.testing.assert_allclose(graph.toarray(), expected, atol=1e-5)


def test_defaults_for_gamma_and_epsilon_follow_the_scale_of_the_data():
    points = np.random.default_rng(0).normal(size=(400, 3))
    graph = similarity_graph(points, 10, sparsifier="weighted_epsilon")
    moved = similarity_graph(1e9 + 1024 * points, 10, sparsifier="weighted_epsilon")
    assert graph.nnz == pytest.approx(0.8 * 4000, abs=3)
    assert np.median(similarity_graph(points, 10).data) == pytest.approx(np.exp(-1), rel=1e-3)
    np.testing.assert_allclose(moved.toarray(), graph.toarray(), atol=1e-4)


SHAPES = {
    "gaussian": lambda random: random.normal(size=(6000, 12)),
    "many dimensions": lambda random: random.normal(size=(3000, 9)) @ random.normal(size=(9, 200)),
    "noisy sheet": lambda random: (
        np.sin(random.normal(size=(5000, 6)) @ random.normal(0, 0.4, (6, 130)))
        + random.normal(0, 0.05, (5000, 130))
    ),
    "many dimensions of noise": lambda random: random.normal(size=(2500, 100)),
    "many dimensions, few distinct rows": lambda random: random.random((60, 80)).repeat(50, 0),
    "discrete": lambda random: random.integers(3, size=(6000, 7)),
    "skewed": lambda random: random.lognormal(size=(6000, 4)) * (random.random((6000, 1)) < 0.4),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_the_recall_that_was_asked_for_is_reached(shape):
    points = SHAPES[shape](np.random.default_rng(1))
    graph = similarity_graph(points)
    assert recall(graph, points, 16) >= 0.99
    assert not graph.diagonal().any()
    assert (np.diff(graph.indptr) == 16).all()


@pytest.mark.parametrize("wanted", [0.7, 1])
def test_the_reported_recall_is_the_true_one(wanted, tmp_path):
    points = SHAPES["gaussian"](np.random.default_rng(2))
    reported = similarity_edges(points, GraphSettings(recall=wanted), tmp_path).recall
    actual = recall(similarity_graph(points, recall=wanted), points, 16)
    assert actual >= wanted
    assert reported == pytest.approx(actual, abs=0.02)


def test_identical_rows_give_the_same_graph_each_time():
    first, second = (similarity_graph(np.ones((3000, 2)), 5) for _ in range(2))
    assert first.nnz == 5 * 3000
    assert not first.diagonal().any()
    assert (first != second).nnz == 0


def test_a_second_attempt_does_only_the_missing_partitions(tmp_path, monkeypatch):
    monkeypatch.setattr(partitioned, "TILES_IN_A_PARTITION", (16, 16))
    points = SHAPES["gaussian"](np.random.default_rng(3))
    whole = similarity_edges(points, GraphSettings(), tmp_path / "whole")

    def stop_after_two(work, numbers):
        yield from map(work, numbers[:2])
        if numbers[2:]:  # The filing before the search has only one partition.
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        similarity_edges(points, GraphSettings(), tmp_path / "cut", mapper=stop_after_two)
    written, save = [], partitioned.save_arrays
    monkeypatch.setattr(
        partitioned, "save_arrays", lambda *a: written.append(a[0].name) or save(*a)
    )
    resumed = similarity_edges(points, GraphSettings(), tmp_path / "cut", mapper=map)
    assert written[0] == "2"
    np.testing.assert_array_equal(resumed.nearest.ids, whole.nearest.ids)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    arrays(float, st.tuples(st.integers(1, 90), st.integers(1, 4)), elements=st.integers(-3, 3)),
    st.integers(1, 12),
)
def test_any_small_table_gets_its_nearest_rows(points, k):
    graph = similarity_graph(points, k, gamma=0.01).toarray()
    expected = np.exp(-0.01 * cdist(points, points, "sqeuclidean")) - np.eye(len(points))
    np.testing.assert_allclose(np.sort(graph)[:, -k:], np.sort(expected)[:, -k:], atol=1e-6)
    assert not graph.diagonal().any()
    mutual = similarity_graph(points, k, sparsifier="mutual_knn")
    assert (mutual != mutual.T).nnz == 0


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        ([[1.0], [np.nan]], {}, "finite"),
        ([["a"], ["b"]], {}, "numbers"),
        ([1, 2], {}, "2-D"),
        ([[1], [2]], {"k": 10_000}, "graph.k"),
    ],
)
def test_bad_input_is_refused(points, options, message):
    with pytest.raises(InputError, match=message):
        similarity_graph(points, **options)
