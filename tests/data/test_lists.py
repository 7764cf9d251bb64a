"""Telling tags and vectors from other columns, and reading them in any of their spellings."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from tabgraph import InputError
from tabgraph.config import DataSettings
from tabgraph.data.schema import infer_schema
from tabgraph.data.values.lists import tag_texts, vectors
from tabgraph.io.frames import to_frame

RANDOM = np.random.default_rng(0)
GENRES = ["drama", "film noir", "war", "crime", "musical", "sci-fi", "horror", "western"]
TAGS = [RANDOM.choice(GENRES, 1 + row % 3, replace=False).tolist() for row in range(300)]
POINTS = RANDOM.normal(size=(300, 3)).round(3)
WORDS = RANDOM.integers(300, size=(300, 8))


def column_of(cells, **data):
    table = to_frame({"cells": cells, "x": np.linspace(0.5, 1, len(cells))})
    return infer_schema(table.lazy(), DataSettings(**data)).columns[0]


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (TAGS, "tags"),
        (pd.Series(list(map(set, TAGS))), "tags"),
        (list(map(str, TAGS)), "tags"),
        *(([mark.join(tags) for tags in TAGS], "tags") for mark in ("|", "; ", ",")),
        ([list(range(row % 4)) for row in range(300)], "tags"),
        (POINTS, "vector"),
        (pd.Series([None, *POINTS.astype(np.float32)]), "vector"),
        (list(map(str, POINTS)), "vector"),
        (list(map(str, POINTS.tolist())), "vector"),
        ([[0.5] * (1 + row % 2) for row in range(300)], "ignored"),
        ([[[1, 2]], [[3, 4]]], "ignored"),
        (["w{} w{} w{} w{}, w{} w{} w{} w{}".format(*row) for row in WORDS], "text"),
        ([f"Surname{row}, Mr. Name{row % 50}" for row in range(300)], "text"),
        ([f"[2024-01-{1 + row % 28:02}]" for row in range(300)], "category"),
    ],
)
def test_kinds(cells, kind):
    assert column_of(cells).kind == kind


def test_many_phrases_that_repeat_are_text_as_well_as_categories():
    column = column_of([f"senior role{row % 120}" for row in range(600)])
    assert (column.kind, column.has_words) == ("category", True)
    assert not column_of([f"senior role{row % 12}" for row in range(600)]).has_words


def test_a_comma_inside_a_tag_does_not_split_it():
    assert column_of(["a, b|c", "a, b", "a, b|d"], kinds={"cells": "tags"}).separator == "|"


@pytest.mark.parametrize(
    "cells",
    [
        ["War; film noir;war", "", None],
        ["['war', 'Film Noir']", "[]", "NA"],
        ['["war","film noir"]', " ; ", None],
        ["['war' 'film noir']", None, None],
        [["war", None, " Film noir"], [], None],
    ],
)
def test_a_set_of_tags_has_one_spelling(cells):
    assert tag_texts(pl.Series("^a$", cells), ";").to_list() == ["film noir|war", None, None]


@pytest.mark.parametrize(
    "cells",
    [
        [None, [0.1, None], [], [3.0, -4e-3]],
        [None, [0.1, np.inf], None, [3.0, -4e-3]],
        ["NA", "[0.1, null]", "[]", "[3, -4e-3]"],
        ["", "[0.1 nan]", None, "[ 3.\n -0.004]"],
    ],
)
def test_a_vector_has_one_value(cells):
    expected = np.float32([[np.nan, np.nan], [0.1, np.nan], [np.nan, np.nan], [3, -0.004]])
    assert_array_equal(vectors(pl.Series("^a$", cells), 2), expected)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([[1.0, 2.0], [1.0, 2.0, 3.0]], "'v' holds .* 3 numbers where other rows have 2"),
        (["[1, two]"], "'v' must hold lists of numbers"),
        ([["a", "b"]], "'v' must hold lists of numbers"),
        ([{"a": 1}], "'v' must hold lists of numbers"),
    ],
)
def test_a_wrong_vector_is_refused(cells, message):
    with pytest.raises(InputError, match=message):
        vectors(pl.Series("v", cells), 2)


def test_inspect_names_each_use(tmp_path, cli):
    codes = RANDOM.choice(RANDOM.integers(10_000, 99_999, 40), 300, p=[0.045, 0.005] * 20)
    table = {"tags": TAGS, "point": POINTS, "zip": codes, "years": abs(POINTS[:, 0])}
    pl.DataFrame(table).write_parquet(tmp_path / "t.parquet")
    lines = cli("inspect", tmp_path / "t.parquet", "--set", "data.exposure=years").out.splitlines()
    assert [re.split(r"\s{2,}", line)[2] for line in lines[2:6]] == [
        "tags",
        "vector of 3",
        "number and category",
        "exposure, multiplies the prediction",
    ]
