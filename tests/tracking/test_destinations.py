"""Scores going out to files and databases."""

import json
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest
import sqlalchemy as sql

from tabgraph.config.run import OutputSettings
from tabgraph.errors import InputError
from tabgraph.io.database import connected
from tabgraph.io.destination import check_destination, check_key, send

ODD = """a"; DROP TABLE x; -- 50%% %s %(b)s :c ? 'é"""
SCORES = pl.DataFrame({"shop": ["007", "", "\\.\n"], "day": [1, 1, 2], ODD: [0.5, None, 1e-300]})


@pytest.fixture(params=["postgresql", "sqlite"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/scores.db"
    return request.getfixturevalue("postgres")


@pytest.fixture
def table(name):
    return f"{name[5:25]}.{ODD}"[:60]


def stored(url, table):
    with connected(url) as connection:
        result = connection.execute(sql.select(sql.text("*")).select_from(sql.table(table)))
        return pl.DataFrame([tuple(row) for row in result], [*result.keys()], orient="row")


def execute(url, statement):
    with connected(url, writing=True) as connection:
        connection.exec_driver_sql(statement)
        connection.commit()


def test_a_table_is_replaced_whole_or_not_at_all(url, table):
    output = OutputSettings(out=url, table=table)
    send(SCORES.iter_slices(2), output, "")
    assert stored(url, table).equals(SCORES)

    def failing():
        yield SCORES[:1]
        with ThreadPoolExecutor() as pool:
            assert pool.submit(stored, url, table).result().equals(SCORES)
        raise OSError("lost")

    with pytest.raises(OSError, match="lost"):
        send(failing(), output, "")
    assert stored(url, table).equals(SCORES)
    send([pl.DataFrame({"top": [["a", '"}']]})], output, "")
    assert json.loads(stored(url, table)["top"].item()) == ["a", '"}']


def test_an_appended_key_replaces_its_row_and_new_columns_are_added(url, table):
    output = OutputSettings(out=url, table=table, append=True, key=("shop", "day"))
    later = pl.DataFrame({"shop": "007", "day": [1, 2], "new %": 9.0})
    for frame in (SCORES, SCORES, later):
        send([frame], output, "")
    found = stored(url, table).sort("shop", "day")
    assert found["shop", "day", "new %"].rows() == [
        ("", 1, None),
        ("007", 1, 9.0),
        ("007", 2, 9.0),
        ("\\.\n", 2, None),
    ]


def test_with_no_key_a_batch_is_appended_once(url, table, tmp_path):
    for out, named in ((url, table), (tmp_path / "scores.csv.gz", None)):
        for batch in "aab":
            send([SCORES], OutputSettings(out=out, table=named, append=True), batch)
    assert len(stored(url, table)) == 2 * len(SCORES)
    assert sorted(f.name for f in tmp_path.glob("*.gz")) == ["scores-a.csv.gz", "scores-b.csv.gz"]


@pytest.mark.parametrize("append", [False, True])
def test_a_table_that_we_did_not_make_is_written_only_if_asked(url, append):
    execute(url, f"CREATE TABLE theirs_{append:d} AS SELECT 1 AS mine")
    output = OutputSettings(out=url, table=f"theirs_{append:d}", append=append)
    for attempt in (lambda: check_destination(output, []), lambda: send([SCORES], output, "a")):
        with pytest.raises(InputError, match="not made by tabgraph"):
            attempt()
    assert stored(url, output.table).rows() == [(1,)]
    send([SCORES], output.model_copy(update={"overwrite": True}), "a")
    assert len(stored(url, output.table)) == len(SCORES) + append


def test_a_view_outlives_the_scores_in_a_schema(postgres):
    execute(postgres, "CREATE SCHEMA mart")
    output = OutputSettings(out=postgres, table="mart.scores")
    send([SCORES], output, "")
    execute(postgres, "CREATE VIEW shops AS SELECT shop FROM mart.scores")
    send([SCORES[:1]], output, "")
    assert stored(postgres, "shops").rows() == [("007",)]


def test_mistakes_are_named_without_the_password(postgres):
    for given, message in [
        ({"out": postgres}, "give both"),
        ({"out": "scores.csv", "table": "t"}, "give both"),
        ({"out": postgres, "table": "t" * 64}, "too long"),
        ({"out": postgres.replace("secret", "wrong"), "table": "t"}, "authentication failed"),
    ]:
        with pytest.raises(InputError, match=message) as raised:
            check_destination(output := OutputSettings(**given), [])
        assert "hunter2" not in repr([raised.value, output, output.model_dump()])
    with pytest.raises(InputError, match="'1' is repeated"):
        check_key(SCORES.lazy(), ["day"])
    with pytest.raises(InputError, match="has gaps"):
        check_key(SCORES.lazy(), [ODD])
