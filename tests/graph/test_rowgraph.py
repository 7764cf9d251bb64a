"""A graph that grows, one that is packed, and one that is built in a hurry."""

import numpy as np
import polars as pl
import pytest

from tabgraph.config import make_settings
from tabgraph.graph import storage
from tabgraph.graph.metric import Metric
from tabgraph.graph.rowgraph import RowGraph
from tabgraph.pipeline.ingest import Ingest
from tabgraph.pipeline.steps import InProcess, Table
from tabgraph.runtime.threads import on_threads


@pytest.fixture(params=[None, "group", "time"])
def case(request, tmp_path):
    random, count = np.random.default_rng(0), 4_000
    columns = {"id": np.arange(count), "town": random.choice(list("abc"), count)}
    columns |= {"y": np.where(random.random(count) < 0.1, np.nan, random.random(count))}
    table = pl.DataFrame(random.normal(size=(count, 6))).with_columns(**columns)
    data = {"target": "y", "key": "id"}
    if request.param:
        table, data[request.param] = table.with_columns(unit=pl.col("id") // 10), "unit"
    settings = make_settings({"data": data, "graph": {"recall": 1}})
    dataset = InProcess(tmp_path)(Ingest(Table(rows=table.lazy()), settings)).value
    metric = Metric.plain(dataset.rows.numbers.shape[1], dataset.encoder.vocabulary.levels)
    return dataset.rows, metric, settings


def test_a_grown_graph_is_that_of_all_its_rows(case, tmp_path):
    rows, metric, settings = case
    small = RowGraph.build(rows[:3_200], metric, settings, tmp_path / "small")
    grown = small.over(rows, settings, tmp_path / "grown", on_threads)
    whole = RowGraph.build(rows, metric, settings, tmp_path / "whole")
    np.testing.assert_array_equal(grown.index.cells.centres, small.index.cells.centres)
    np.testing.assert_allclose(grown.nearest.distances, whole.nearest.distances, rtol=1e-6)
    assert (grown.nearest.ids == whole.nearest.ids).mean() > 0.999


def test_a_packed_graph_opens_as_it_was_in_a_fraction_of_the_room(case, tmp_path, monkeypatch):
    graph = RowGraph.build(*case, tmp_path / "built")
    storage.save_graph(graph, tmp_path / "plain")
    for limit in ("PLAIN_BYTES", "PLAIN_ROWS"):
        monkeypatch.setattr(storage, limit, 0)
    monkeypatch.setattr(storage, "CELLS_AT_A_TIME", 20_000)
    storage.save_graph(graph, tmp_path / "packed")
    opened = storage.load_graph(tmp_path / "packed")
    np.testing.assert_equal(vars(opened.rows), vars(graph.rows))
    np.testing.assert_equal(opened.links(graph.rows[:50]), graph.links(graph.rows[:50]))
    np.testing.assert_equal(opened.stored_links(graph.nodes), graph.stored_links(graph.nodes))
    plain, packed = (
        sum(file.stat().st_size for file in (tmp_path / name).rglob("*.*"))
        for name in ("plain", "packed")
    )
    assert packed < plain / 2


@pytest.mark.parametrize("case", [None], indirect=True)
def test_a_search_that_has_no_time_looks_less_far_and_says_so(case, tmp_path):
    graphs = [
        RowGraph.build(*case[:2], make_settings(), tmp_path / str(seconds), seconds=seconds)
        for seconds in (np.inf, 1e6, 1e-9)
    ]
    assert graphs[0].index.radius == graphs[1].index.radius
    assert graphs[2].index.recall < 0.9 < graphs[0].index.recall
