"""A file to predict is read by the schema of the file that was trained on."""

from datetime import datetime

import numpy as np
import polars as pl
import pytest

from tabgraph import InputError, read_table
from tabgraph.config import DataSettings, ReadSettings
from tabgraph.io.read import scan_table, scan_with_schema
from tabgraph.io.sources import scoring_rows


def test_the_saved_schema_decides_how_a_later_file_is_read(save):
    training = "Key;Day;Price;Code;Y\n1.10;13/01/2024;1.234,5;A1;a\n1.1;14/01/2024;2,5;007;b\n"
    data = DataSettings(target="y", key="key")
    rows, schema = scan_with_schema(save(training), ReadSettings(), data)
    assert rows.collect()["key"].to_list() == ["1.10", "1.1"]
    later = save("code;PRICE ;day;key;other\n12;1.234;01/02/2024;007;1,234\n", "later.csv")
    assert scan_table(later, ReadSettings(), schema).collect().row(0, named=True) == {
        "Code": "12",
        "Price": 1234.0,
        "Day": datetime(2024, 2, 1),
        "key": "007",
        "other": "1,234",
    }
    served = pl.DataFrame({"Code": [12], "Price": ["1.234"], "Day": ["01/02/2024"]})
    from_file = schema.features(scan_table(later, ReadSettings(), schema).collect())
    np.testing.assert_array_equal(schema.features(served).numbers, from_file.numbers)
    with pytest.raises(InputError, match="line 2: Column 'Price' holds 'dear'"):
        scan_table(save("Day;Price;Code\n;dear;1\n", "bad.csv"), ReadSettings(), schema)
    with pytest.raises(InputError, match="no column 'Code'"):
        scan_table(save("Day;Price\n;1\n", "bad.csv"), ReadSettings(), schema)


def test_an_empty_row_between_rows_to_predict_keeps_its_place(save):
    _, schema = scan_with_schema(save("a,b\n5,2\n3,4\n"), ReadSettings(), DataSettings())
    later = scan_table(save("a,b\n5,2\n,\n\n3,4\n,\n"), ReadSettings(), schema)
    assert later.collect()["a"].to_list() == [5, None, 3]
    assert read_table(save("a\n5\n\n3\n\n"))["a"].to_list() == [5, None, 3]


def test_a_later_file_without_a_header_may_lack_the_target(save):
    data = DataSettings(target="column_1")
    _, schema = scan_with_schema(save("1,5,a\n0,3,b\n0,4,a\n"), ReadSettings(), data)
    for text in ("7,b\n", "1,7,b\n"):
        row = (
            scan_table(save(text, "later.csv"), ReadSettings(), schema).collect().row(0, named=True)
        )
        assert (row["column_2"], row["column_3"]) == (7, "b")


def test_an_optional_column_may_be_absent(save, tmp_path, caplog):
    training = "a,day,word,y\n5,2024-01-02,x,1\n3,2024-01-03,z,0\n"
    _, strict = scan_with_schema(save(training), ReadSettings(), DataSettings(target="y"))
    assert strict.required == ["a", "day", "word"]
    schema = strict.with_optional(["day", "word"])
    assert (schema.required, schema.inputs) == (["a"], strict.required)
    later = scoring_rows(str(save("A\n4\n", "later.csv")), None, ReadSettings(), schema, tmp_path)
    for frame in (later.collect(), pl.DataFrame({"a": [4]})):
        features = schema.features(frame)
        np.testing.assert_array_equal(features.numbers, [[4, *[np.nan] * 5]])
        assert features.categories.rows() == [(None,)]
    assert caplog.text.count("has no 'day', 'word'") == 1
    with pytest.raises(InputError, match="no column 'a'"):
        schema.features(pl.DataFrame({"word": ["x"]}))
