from datetime import date

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tabgraph.errors import InputError
from tabgraph.io.ids import id_columns
from tabgraph.recommend.interactions import Ids, Interactions, held_out


def interactions(pairs):
    frame = pl.DataFrame(pairs, {"user": pl.Int64, "item": pl.String}, orient="row")
    return Interactions.of(*frame.get_columns())


def as_set(pairs):
    return set(zip(*pairs.pairs(), strict=True))


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.none() | st.integers(-3, 12), st.sampled_from([None, *"aAé7", "07"]))))
def test_the_matrix_holds_each_complete_pair_once(pairs):
    found = interactions(pairs)
    assert as_set(found) == {pair for pair in pairs if None not in pair}
    assert len(found) == len(as_set(found))


@pytest.mark.parametrize(
    "asked", [[10, 7, 3, None], [10.0, 7.0, 3.0, float("nan")], ["10", " 7", "07", ""]]
)
def test_ids_match_across_types(asked):
    ids = Ids.of(pl.Series([7, 10, 9]))
    places = ids.positions(pl.Series(asked))
    assert ids.values.gather(places[:2]).to_list() == [10, 7]
    assert places[2:].tolist() == [-1, -1]


@pytest.mark.parametrize(
    "column",
    [
        pl.Series([2**63 + 1, 2**63 + 2], dtype=pl.UInt64),
        pl.Series([date(2024, 1, 1), date(2024, 1, 2)]),
        pl.Series(["a", "b"], dtype=pl.Categorical),
        pl.Series([b"\xfe\x00", b"\xff\x00"]),
        pl.Series("^a$", ["007", "7"]),
    ],
)
def test_ids_keep_their_type_on_disk(column, tmp_path):
    Interactions.of(column, column).save(tmp_path / "pairs")
    loaded = Interactions.load(tmp_path / "pairs")
    assert (loaded.users.name, loaded.users.values.dtype) == (column.name, column.dtype)
    assert as_set(loaded) == {(value, value) for value in column}


def test_held_out_pairs_keep_their_side_as_the_table_grows_and_is_reordered():
    draws = np.random.default_rng(0).integers(200, size=(6_000, 2)).tolist()
    pairs = [(user, f"i{item}") for user, item in draws]
    small, large = interactions(pairs[:3_000]), interactions(pairs[::-1])
    sides = [held_out(table.digests(), 0.1, 0.2) for table in (small, large)]
    assert not (sides[0][0] & sides[0][1]).any()
    for before, after, share in zip(*sides, (0.1, 0.2), strict=True):
        assert as_set(small[before]) == as_set(large[after]) & as_set(small)
        assert before.mean() == pytest.approx(share, abs=0.03)


def test_id_columns_names_a_missing_or_nested_column():
    table = pl.LazyFrame({"^u$": [1], "basket": [[1, 2]]})
    assert id_columns(table, "^u$")[0].to_list() == [1]
    with pytest.raises(InputError, match="no column 'item'"):
        id_columns(table, "^u$", "item")
    with pytest.raises(InputError, match="'basket' must hold one id a row"):
        id_columns(table, "basket")
