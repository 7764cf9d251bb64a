import string

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from tabgraph import InputError
from tabgraph.config import DataSettings
from tabgraph.data.target import Target, infer_target

NAN = float("nan")
MEASURES = np.random.default_rng(0).gamma(2, 2, 300).round(1).tolist()


def target_of(values, **data):
    return infer_target(pl.Series("^y$", values, strict=False), DataSettings(**data))


@pytest.mark.parametrize(
    ("values", "task"),
    [
        ([0.5, 1.5] * 5, "classification"),
        ([3, 5, 8] * 5, "classification"),
        (list(range(26)) * 20, "classification"),
        (["1", "2", "3"] * 5, "classification"),
        ([120, 340, 95, 410, 230], "regression"),
        ([0.5, 1.5, 2.5] * 5, "regression"),
        (list(range(100)), "regression"),
        ([str(value) for value in MEASURES], "regression"),
    ],
)
def test_task(values, task):
    assert target_of(values).task == task


@pytest.mark.parametrize(
    "labels", [[False, True], [-1, 1], [1.0, 2.0], ["01", "1"], ["<=50K", ">50K"], ["None", "x"]]
)
def test_labels_keep_their_type_through_json(labels):
    target = Target.model_validate_json(target_of(labels[::-1] * 3).model_dump_json())
    assert [(type(label), label) for label in target.labels] == [(type(v), v) for v in labels]
    assert target.decode(np.array([1, 0])).to_list() == labels[::-1]
    for series in (pl.Series(labels), pl.Series([str(label) for label in labels])):
        assert_array_equal(target.encode(series), [0, 1])


def test_spellings_of_a_label_are_merged_and_reported():
    target = target_of(["Fire", "Fire", "fire ", "FIRE.", "calm", "?", None, ""])
    assert target.labels == ("Fire", "calm")
    assert "'FIRE.', 'fire ' and 'Fire' are merged" in target.notes[0]
    assert_array_equal(target.encode(pl.Series([" fIre", "new", "?", None])), [0, NAN, NAN, NAN])
    assert target_of(["yes", "yes", "Y", "no", "no", "false"]).labels == ("no", "yes")


def test_labels_that_only_look_alike_stay_apart():
    assert len(target_of(list(string.ascii_letters)).labels) == 52
    assert target_of(["a", "A"], kinds={"^y$": "code"}).labels == ("A", "a")
    assert target_of(["F", "N", "T"]).labels == ("F", "N", "T")
    assert target_of(["EU", "NA", "APAC"]).labels == ("APAC", "EU", "NA")
    assert target_of(["EMEA", "NA", "APAC"]).labels == ("APAC", "EMEA", "NA")


def test_nan_is_missing():
    assert_array_equal(target_of([0, 1, NAN] * 4).encode(pl.Series([NAN, 1, None])), [NAN, 1, NAN])


@pytest.mark.parametrize("code", [-200, -1, -999, 9999])
def test_a_likely_code_for_missing_must_be_decided(code):
    values = [*MEASURES, *[code] * 5]
    with pytest.raises(InputError, match=f"is {code} in 5 rows.*data.missing_codes"):
        target_of(values)
    assert np.isnan(target_of(values, missing_codes=[code]).encode(pl.Series([code])))
    assert target_of(values, missing_codes=[]).encode(pl.Series([code])) == [code]


@pytest.mark.parametrize("values", [[-1, 0, 1] * 20, list(range(-1, 100)), list(range(100)) * 5])
def test_an_ordinary_end_of_the_range_is_no_code(values):
    assert not np.isnan(target_of(values).encode(pl.Series(values))).any()


@pytest.mark.parametrize(
    ("values", "data", "message"),
    [
        ([1, 1], {}, "is constant"),
        (["a", "A "], {}, "is constant"),
        ([None, None], {}, "has no values"),
        ([NAN], {}, "has no values"),
        ([1, 2, float("inf")], {}, "has infinite"),
        (list(range(1_001)), {"task": "classification"}, "has more than the limit of 1,000"),
        ([[1], [2]], {}, "must hold"),
        (["a", "b"], {"task": "regression"}, "holds 'a', but regression needs numbers"),
    ],
)
def test_refusals_name_the_target(values, data, message):
    with pytest.raises(InputError, match=rf"'\^y\$' {message}"):
        target_of(values, **data)
