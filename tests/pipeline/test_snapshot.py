import polars as pl

from tabgraph.config import make_settings
from tabgraph.pipeline.snapshot import take_snapshot


def test_the_fingerprint_follows_the_rows_and_not_their_order(customers, tmp_path_factory):
    def snapshot(*parts):
        source = tmp_path_factory.mktemp("source")
        for number, part in enumerate(parts):
            part.write_parquet(source / f"{number}.parquet")
        settings = make_settings({"source": str(source), "data": {"target": "churned"}})
        return take_snapshot(settings, {}, tmp_path_factory.mktemp("scratch"))

    table = customers(100).cast({"plan": pl.Categorical}).rename({"visits": "^v.*$"})
    whole, parted = snapshot(table), snapshot(table[:30], table[30:])
    assert (whole.content, whole.fingerprint) == (parted.content, parted.fingerprint)
    backwards = snapshot(table.reverse())
    assert backwards.content == whole.content
    assert backwards.fingerprint != whole.fingerprint
    assert snapshot(table.with_columns(pl.col("churned").reverse())).content != whole.content
    assert snapshot(pl.concat([table, table[:1]])).content != whole.content
