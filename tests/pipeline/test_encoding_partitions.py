import numpy as np
import polars as pl

from tabgraph.config import make_settings
from tabgraph.pipeline import encoding
from tabgraph.pipeline.ingest import Ingest
from tabgraph.pipeline.steps import InProcess, Table


def test_partitions_give_the_arrays_of_one_pass(customers, tmp_path, monkeypatch):
    """The keys grow longer from one partition to the next, and the tags have scores."""
    table = customers(1_200).with_columns(tags=pl.concat_list("plan", pl.col("visits").cast(str)))
    table.write_parquet(file := tmp_path / "table.parquet")
    settings = make_settings({"data": {"target": "churned", "key": "id", "folds": 3}})
    step = Ingest(Table(rows=pl.scan_parquet(file)), settings)
    whole = InProcess(tmp_path / "whole")(step).value
    monkeypatch.setattr(encoding, "PARTITION_ROWS", 100)
    parted = InProcess(tmp_path / "parted")(step).value
    for name, array in vars(whole.rows).items():
        np.testing.assert_array_equal(getattr(parted.rows, name), array)
    np.testing.assert_array_equal(parted.scores, whole.scores)
    assert whole.scores.any()
    assert parted.rows.keys.to_list() == table["id"][parted.rows.position].to_list()
    assert not (tmp_path / "parted" / "ingest" / "partitions").exists()
