"""One table reads alike in any format, encoding or dialect."""

import bz2
import gzip
import lzma
import re
import zipfile
from datetime import date, time

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal

from tabgraph import InputError, read_table
from tabgraph.config import ReadSettings
from tabgraph.io.read import scan_table

CLEAN = pl.DataFrame(
    {
        "city": ["Zürich", "São Paulo", "Oslo, Norway", None, "Oslo, Norway", "Zürich"],
        "rooms": [3, 4, None, 2, 1, 12],
        "area": [81.5, 1200.25, 45.0, -3.75, None, 9.5],
        "zip": ["00123", "10115", "00123", "75001", "04109", "10115"],
        "sold": [date(2024, 1, day) for day in (2, 5, 13, 31, 7, 8)],
        "new": [True, False, False, True, None, True],
    }
)
TEXT = CLEAN.write_csv()
HEADER, *LINES = TEXT.splitlines()


def lines(*rows):
    return "".join(f"{row}\n" for row in rows)


SPELLINGS = {
    "clean": TEXT,
    "windows lines": TEXT.replace("\n", "\r\n"),
    "old mac lines": TEXT.replace("\n", "\r"),
    "byte order mark": TEXT.encode("utf-8-sig"),
    "windows-1252": TEXT.encode("cp1252"),
    "utf-16": CLEAN.write_csv(separator="\t").encode("utf-16"),
    "utf-16 unmarked": TEXT.encode("utf-16-le"),
    "decimal commas": CLEAN.write_csv(separator=";", decimal_comma=True),
    "thousands": TEXT.replace("1200.25", '"1,200.25"'),
    "pipes": CLEAN.write_csv(separator="|"),
    "all quoted": CLEAN.write_csv(quote_style="always"),
    "excel hint": "sep=;\n" + CLEAN.write_csv(separator=";"),
    "title": "Sales report\n\n" + TEXT,
    "padded title": "Sales report,,,,,\n,,,,,\n" + TEXT,
    "comments": "# Exported: today, at noon\n# By: me\n" + TEXT,
    "grouped names": "Place,Size,,Address,Deal,Deal\n" + TEXT,
    "blank rows": lines(HEADER, *LINES[:3], "", ",,,,,", "  ", *LINES[3:], "", ""),
    "blank lines": lines(HEADER, *LINES[:3], "", *LINES[3:], ""),
    "empty last columns": TEXT.replace("\n", ",,\n"),
    "pasted tables": lines(HEADER, *LINES[:3], "Second region,,,,,", HEADER, *LINES[3:]),
    "stray spaces": TEXT.replace(",", ", ").replace(",  ", ", ").replace("\n", " \n"),
    "question marks": CLEAN.write_csv(null_value="?"),
    "NA": CLEAN.write_csv(null_value="NA"),
    "day first": CLEAN.write_csv(date_format="%d/%m/%Y"),
    "month first": CLEAN.write_csv(date_format="%-m/%-d/%y"),
    "month names": CLEAN.write_csv(date_format="%-d %b %Y"),
    "dotted dates": CLEAN.write_csv(date_format="%d.%m.%Y"),
    "capital booleans": TEXT.replace("true", "TRUE").replace("false", "False"),
    "no last line end": TEXT.rstrip(),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_spelling_reads_as_the_clean_table(save, spelling):
    path = save(SPELLINGS[spelling])
    assert_frame_equal(read_table(path), CLEAN)
    assert_frame_equal(scan_table(path, ReadSettings()).collect(), CLEAN)


@pytest.mark.parametrize(
    ("suffix", "compress"),
    [
        ("gz", gzip.compress),
        ("bz2", bz2.compress),
        ("xz", lzma.compress),
        ("zst", lambda data: pa.compress(data, "zstd", asbytes=True)),
    ],
)
def test_compressed(save, suffix, compress):
    packed = compress(TEXT.encode())
    assert_frame_equal(read_table(save(packed, f"t.csv.{suffix}")), CLEAN)
    with pytest.raises(InputError, match="cut short"):
        read_table(save(packed[:-20], f"cut.csv.{suffix}"))


def test_zip(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("t.csv", TEXT)
    assert_frame_equal(read_table(tmp_path / "t.zip"), CLEAN)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("t[1].parquet", "write_parquet"),
        ("parquet-without-suffix", "write_parquet"),
        ("t.arrow", "write_ipc"),
        ("stream.arrow", "write_ipc_stream"),
        ("t.jsonl", "write_ndjson"),
        ("t.json", "write_json"),
        ("t.xlsx", "write_excel"),
    ],
)
def test_other_formats(tmp_path, name, write):
    path = tmp_path / name
    getattr(CLEAN, write)(path)
    assert_frame_equal(read_table(path), CLEAN)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 5])
    with pytest.raises(InputError, match=r"cut short|line \d+ is not JSON"):
        read_table(path)


def test_workbook_with_notes_title_and_repeated_names(tmp_path):
    path = tmp_path / "t.xlsx"
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet("Notes").write(0, 0, "Read me")
        sheet = book.add_worksheet("Data")
        sheet.write(1, 1, "Measurements")
        sheet.write_row(2, 1, ["v", "v", "at"])
        for row, value in enumerate([1.25e-12, 0.123456789012345, 2], 3):
            sheet.write_row(row, 1, [value, row])
            sheet.write_datetime(row, 3, time(row, 30), book.add_format({"num_format": "hh:mm"}))
        sheet.write_row(6, 1, ["Total", 12])
    with pytest.raises(InputError, match="line 7 looks like a row of totals"):
        read_table(path)
    assert read_table(path, skip_lines=[7]).to_dict(as_series=False) == {
        "v": [1.25e-12, 0.123456789012345, 2],
        "v_2": [3, 4, 5],
        "at": [time(3, 30), time(4, 30), time(5, 30)],
    }
    with pytest.raises(InputError, match="no sheet 'data', only 'Notes', 'Data'"):
        read_table(path, sheet="data")


def test_json_as_python_writes_it(save):
    path = save('{"a": NaN, "b": "x"}\n\n{"a": 1.5}\n', "t.jsonl")
    assert read_table(path).rows() == [(None, "x"), (1.5, None)]


def test_arff(save):
    head = lines("% note", "@relation r", "@attribute 'a b' real", "@attribute c {x, y}", "@data")
    assert read_table(save(head + "1.5,x\n?,?\n", "t.arff")).rows() == [(1.5, "x"), (None, None)]
    with pytest.raises(InputError, match="Save it as CSV"):
        read_table(save(head + "1.5\n", "short.arff"))


def test_partitions_are_read_in_order_and_typed_together(save, tmp_path, caplog):
    save("B,a\nx,2.5\n", "t/2.csv")
    save("a,b\n1,y\n", "t/1.csv")
    save("", "t/_SUCCESS")
    for path in (tmp_path / "t", tmp_path / "t" / "*.csv"):
        assert read_table(path).rows() == [(1.0, "y"), (2.5, "x")]
    save("a\n1\n", "t/3.csv")
    save("a,b,c\n7,z,8\n", "t/4.csv")
    rows = [(1.0, "y", None), (2.5, "x", None), (1.0, None, None), (7.0, "z", 8)]
    assert read_table(tmp_path / "t").rows() == rows
    assert re.search(r"'b', 'c' is absent from '.*3\.csv'", caplog.text)


def test_partition_folders_give_columns(tmp_path):
    table = pl.DataFrame({"a": [1, 2], "city": ["New York", "Oslo"]})
    pa.parquet.write_to_dataset(table.to_arrow(), tmp_path, partition_cols=["city"])
    assert_frame_equal(read_table(tmp_path), table)


def test_text_named_as_a_workbook(save):
    assert_frame_equal(read_table(save(TEXT, "statement.xls")), CLEAN)


@pytest.mark.parametrize(
    ("name", "start", "named"),
    [
        ("t.sav", b"$FL2@(#)", "SPSS"),
        ("t.dta", b"\x72\x02\x01", "Stata"),
        ("t.sas7bdat", bytes(12), "SAS"),
        ("t.xls", b"<html>", "HTML"),
        ("t.db", b"SQLite format 3\0", "SQLite"),
    ],
)
def test_a_format_that_is_not_read_is_named(save, name, start, named):
    with pytest.raises(InputError, match=f"in the {named} format"):
        read_table(save(start + bytes(range(256)), name))


@pytest.mark.parametrize("orient", ["columns", "index", "split", "records", "table"])
def test_json_as_pandas_writes_it(save, orient):
    frame = pd.DataFrame({"a": [1, 2, 4], "b": list("xyz")})
    table = read_table(save(frame.to_json(orient=orient), "t.json"))
    assert table.select("a", "b").rows() == [(1, "x"), (2, "y"), (4, "z")]


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1252", ["España", "Tromsø", "£5", "µg/m³"]),
        ("cp1251", ["Москва", "Казань", "Новосибирск"]),
        ("cp1251", ["Київ"]),
        ("cp932", ["東京", "大阪"]),
    ],
)
def test_a_code_page_is_read_rightly_or_refused(save, encoding, words):
    path = save(lines("city,n", *(f"{word},1" for word in words)).encode(encoding))
    try:
        found = read_table(path)
    except InputError as error:
        assert encoding != "cp1252" and "read.encoding" in str(error)
        found = read_table(path, encoding=encoding)
    assert found["city"].to_list() == words


def test_what_is_left_out_is_logged(save, caplog):
    read_table(save("Report\n" + SPELLINGS["pasted tables"]))
    assert "the title, on line 1." in caplog.text
    assert "header or title, on line 6, 7." in caplog.text
