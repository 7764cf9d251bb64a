import csv
import re

import polars as pl
import pytest

from tabgraph import InputError, read_table
from tabgraph.io.write import check_ids, write_table

TABLE = pl.DataFrame({"^label$": ["a", "b,\nc", "d"], "*": [0.5, 1 / 3, None]})


@pytest.mark.parametrize("suffix", ["csv", "tsv", "csv.gz", "jsonl", "parquet", "arrow"])
def test_frames_become_one_file(tmp_path, suffix):
    out = tmp_path / "new" / f"out.{suffix}"
    write_table(TABLE.iter_slices(2), out, [])
    assert read_table(out).to_dicts() == TABLE.to_dicts()


def test_a_failure_leaves_the_old_file(tmp_path):
    def frames():
        yield TABLE
        raise OSError("full")

    out = tmp_path / "out.csv"
    out.write_text("old")
    with pytest.raises(OSError, match="full"):
        write_table(frames(), out, [])
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_an_input_is_never_replaced_or_joined(tmp_path):
    folder = tmp_path / "in"
    folder.mkdir()
    file = folder / "a.csv"
    file.write_text("old")
    (tmp_path / "link.csv").symlink_to(file)
    for out, source in [
        (folder / ".." / "in" / "a.csv", file),
        (tmp_path / "link.csv", file),
        (folder / "b.csv", folder),
        (folder / "b.csv", folder / "*.csv"),
    ]:
        with pytest.raises(InputError, match="overwrite or join"):
            write_table([TABLE], out, [source])
    assert [file.read_text() for file in folder.iterdir()] == ["old"]


def test_an_unknown_format_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"must end in one of \.csv"):
        write_table([TABLE], tmp_path / "out.doc", [])
    with pytest.raises(InputError, match="cannot hold the lists or bytes of column 'top'"):
        write_table([pl.DataFrame({"top": [[1, 2]]})], tmp_path / "out.csv", [])


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_formulas_stay_text_and_labels_stay_as_they_are(tmp_path, dtype):
    formulas, labels = ["=1+1", "@SUM(A1)", "-2+3", "+A1", " =A1"], ["-1", "+1.5", "<=50K", "-"]
    table = pl.DataFrame({"=name": pl.Series(formulas + labels, dtype=dtype)})
    write_table([table], tmp_path / "out.csv", [])
    with (tmp_path / "out.csv").open() as file:
        cells = [cell for (cell,) in csv.reader(file)]
    assert cells == ["'=name", *(f"'{formula}" for formula in formulas), *labels]
    write_table([table], tmp_path / "out.parquet", [])
    assert pl.read_parquet(tmp_path / "out.parquet")["=name"].to_list() == formulas + labels


@pytest.mark.parametrize("key", ["-Nx3kQ9aB", "@anna", "+47 912"])
def test_an_id_that_looks_like_a_formula_stops_only_a_csv(key):
    ids = pl.LazyFrame({"n": [1, 2, 3], "key": ["-17", None, key]})
    with pytest.raises(InputError, match=rf"{re.escape(key)}.*\.parquet.*--escape-ids"):
        check_ids(ids, "out.csv.gz")
    assert check_ids(ids, "out.jsonl") is check_ids(ids.head(2), "out.csv") is None


def test_a_url_is_never_taken_for_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="a URL such as s3"):
        write_table([TABLE], "gs://bucket/out.csv", [])
    assert not any(tmp_path.iterdir())
