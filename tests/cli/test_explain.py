import json

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from tabgraph import InputError, TabGraphClassifier
from tabgraph.cli.app import app

WRONG_ROW = 7


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    """A saved model, and its table with 100 more rows and one that has no label."""
    folder, random = tmp_path_factory.mktemp("explain"), np.random.default_rng(0)
    size, keys = random.uniform(-1, 1, 401), [f"{i:04}" for i in range(401)]
    size[WRONG_ROW], keys[WRONG_ROW] = 0.9, "=1+1\x1b[2J"
    labels = ["big" if value > 0 else "small" for value in size]
    labels[WRONG_ROW], labels[400] = "small", None
    table = pl.DataFrame({"id": keys, "[red]size": size, "noise": random.random(401), "y": labels})
    model = TabGraphClassifier(preset="fast", key="id").fit(table[:300].drop("y"), table["y"][:300])
    model.save(folder / "model")
    table.write_csv(folder / "table.csv")
    return [str(folder / "model"), str(folder / "table.csv")]


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_explain_prints_rows_and_columns(paths):
    printed = run("explain", *paths, "--row", 350)
    assert printed.startswith("Row 350: predicted ")
    assert "training_row" in printed
    assert "[red]size" in printed


def test_explain_gives_json_in_the_order_asked_for(paths):
    lines = run("explain", *paths, "--row", 9, "--row", WRONG_ROW, "--json", "--columns", 1)
    found = [json.loads(line) for line in lines.splitlines()]
    assert [entry["row"] for entry in found] == [9, WRONG_ROW]
    assert found[1]["columns"][0] | {"effect": 0} == {
        "column": "[red]size",
        "value": "0.9",
        "effect": 0,
    }


def test_audit_ranks_stored_and_new_rows_and_keeps_text_harmless(paths, tmp_path):
    printed = run("audit", *paths, "--top", 3, "--out", tmp_path / "suspects.csv")
    written = pl.read_csv(tmp_path / "suspects.csv", schema_overrides={"key": pl.String})
    assert sorted(written["row"]) == list(range(400))
    assert written.row(0)[:4] == (WRONG_ROW, "'=1+1\x1b[2J", "small", "big")
    assert written.filter(row=312)["key"].item() == "0312"
    assert "\x1b" not in printed
    assert "the model lacks: 1." in printed


def test_importance_names_the_columns(paths, tmp_path):
    printed = run("importance", *paths, "--out", tmp_path / "columns.parquet")
    assert printed.splitlines()[1].startswith("[red]size")
    assert pl.read_parquet(tmp_path / "columns.parquet")["column"][0] == "[red]size"


def test_mistakes_are_named(paths, tmp_path):
    with pytest.raises(InputError, match="no row 401"):
        run("explain", *paths, "--row", 401)
    with pytest.raises(InputError, match="would overwrite"):
        run("audit", *paths, "--out", paths[1])
    pl.read_csv(paths[1]).drop("y").write_csv(tmp_path / "unlabelled.csv")
    with pytest.raises(InputError, match="needs the column 'y'"):
        run("audit", paths[0], tmp_path / "unlabelled.csv")
