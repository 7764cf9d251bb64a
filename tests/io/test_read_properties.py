"""Generated tables, saved in generated spellings, must come back as they were."""

import csv
import io
from datetime import date
from unittest.mock import patch

from hypothesis import given, settings
from hypothesis import strategies as st

from tabgraph import InputError, read_table
from tabgraph.io import files

QUICK = settings(max_examples=120, deadline=None, derandomize=True, database=None)
WORDS = st.sampled_from(["red", "Köln", "a, b", "x;y", 'say "hi"', "two\nlines", "it's", "=1+1"])
VALUES = {
    "count": st.integers(-(10**9), 10**9),
    "price": st.integers(-(10**8), 10**8).map(lambda cents: cents / 100),
    "word": WORDS,
    "code": st.integers(0, 999).map("{:05}".format),
    "day": st.dates(date(1970, 1, 1), date(2060, 1, 1)),
    "flag": st.booleans(),
}
# Each column starts with a value that leaves no doubt about its spelling.
FIRST = {
    "count": 5,
    "price": 0.25,
    "word": "red",
    "code": "00123",
    "day": date(2024, 1, 31),
    "flag": True,
}


@st.composite
def tables(draw):
    names = ["count", *draw(st.lists(st.sampled_from(list(VALUES)[1:]), min_size=1, unique=True))]
    cells = [VALUES[name] if name == "count" else st.none() | VALUES[name] for name in names]
    rows = draw(st.lists(st.tuples(*cells), min_size=2, max_size=12))
    return names, [tuple(FIRST[name] for name in names), *rows]


STYLES = st.fixed_dictionaries(
    {
        "delimiter": st.sampled_from(",;\t|"),
        "lineterminator": st.sampled_from(["\n", "\r\n"]),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
        "marks": st.sampled_from([".", ",", ".,", ",."]),
        "dates": st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%b-%y"]),
        "missing": st.sampled_from(["", "?", "NA", " "]),
        "title": st.booleans(),
        "spare": st.integers(0, 2),
        "large": st.booleans(),
    }
)


def spelt(value, style):
    if value is None:
        return style["missing"]
    if isinstance(value, float):
        decimal, thousands = style["marks"][0], style["marks"][1:]
        return f"{value:,.2f}".translate({ord("."): decimal, ord(","): thousands})
    return value.strftime(style["dates"]) if isinstance(value, date) else str(value)


def saved(folder, names, rows, style):
    text = io.StringIO()
    writer = csv.writer(text, **{n: style[n] for n in ("delimiter", "lineterminator", "quoting")})
    if style["title"]:
        writer.writerows([["Yearly report"], []])
    for row in [names, *rows]:
        writer.writerow([spelt(value, style) for value in row] + [""] * style["spare"])
    path = folder / "table.csv"
    path.write_bytes(text.getvalue().encode(style["encoding"]))
    return path


@QUICK
@given(tables(), STYLES)
def test_any_spelling_of_any_table_reads_back(tmp_path_factory, table, style):
    names, rows = table
    path = saved(tmp_path_factory.getbasetemp(), names, rows, style)
    with patch.object(files, "FIRST_BLOCK", 16 if style["large"] else 10**6):
        found = read_table(path)
    assert (found.columns, found.rows()) == (names, rows)


@QUICK
@given(
    st.binary(max_size=60) | st.text('ab1.,;"\n\r\t #', max_size=60).map(str.encode),
    st.sampled_from(["csv", "csv", "csv", "jsonl", "parquet", "xlsx", "arff", "csv.gz"]),
)
def test_any_bytes_give_a_table_or_one_line(tmp_path_factory, content, suffix):
    path = tmp_path_factory.getbasetemp() / f"bytes.{suffix}"
    path.write_bytes(content)
    try:
        assert read_table(path).height <= content.count(b"\n") + content.count(b"\r") + 1
    except InputError as error:
        assert len(str(error).splitlines()) == 1
