import html
import re
import shutil

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import sync_playwright
from sklearn.manifold import TSNE
from sklearn.metrics import confusion_matrix, log_loss
from threadpoolctl import threadpool_info, threadpool_limits

from tabgraph.families import FAMILIES
from tabgraph.report.page import write_report
from tabgraph.report.run import RunFacts

MARKUP = "</title></svg><img src=x onerror=alert(1)><script>alert(1)</script>"
SHORT_MARKUP = '"><hr>{{7*7}}'


TABULAR = {"preset": "fast", "data": {"target": "y"}}


def written(run, folder, **facts):
    trained, summaries = run
    facts = {"name": "sales", "state": "promoted", "reason": "It passed."} | facts
    name = facts.pop("name")
    facts = RunFacts(summaries=summaries, **facts)
    page = FAMILIES[trained.model.family]().page(trained, facts)
    write_report(page, name, folder / "report.html", facts)
    return (folder / "report.html").read_text(encoding="utf-8")


def text_of(page):
    text = html.unescape(
        " ".join(re.sub(r"<style>.*</style>|<[^>]*>", " ", page, flags=re.S).split())
    )
    assert not re.search(r"\b(nan|inf|None)\b", page)
    return text


def numbers(rows, columns):
    return pl.DataFrame(np.random.default_rng(0).normal(size=(rows, columns)))


@pytest.fixture(scope="module")
def marked_up(planned, tmp_path_factory):
    """A rejected binary run with markup in every text that a user controls."""
    folder, table = tmp_path_factory.mktemp("report"), numbers(900, 3)
    table.columns = [MARKUP, SHORT_MARKUP, "noise"]
    positive = table[MARKUP] * table[SHORT_MARKUP] > 0
    table = table.with_columns(
        y=pl.Series(np.where(positive, SHORT_MARKUP, MARKUP)),
        id=pl.Series([f"{SHORT_MARKUP}{i}" for i in range(900)]),
    )
    run = planned(
        table, TABULAR, {"data": {"key": "id", "test_share": 0.2}, "table2graph": {"effort": 1}}
    )
    facts = {"name": MARKUP, "state": "rejected", "reason": MARKUP, "drift": {MARKUP: 0.4}}
    return (
        (table, run[0].model),
        folder,
        written(run, folder, **facts, version=3, seconds={"gate": 200}),
    )


def test_scores_and_confusion_are_those_of_the_test_rows(marked_up):
    (table, model), _, page = marked_up
    test = table.filter(~model.has_seen(table))
    predicted, text = model.predict(test), text_of(page)
    shown = re.search(r"Blend \(this model\) ([\d.]+) ± ", text)[1]
    assert float(shown) == pytest.approx(log_loss(test["y"], predicted[:, 1:3]), rel=0.01)
    counts = re.findall(r": (\d+)</title></rect>", page)
    assert counts == [*map(str, confusion_matrix(test["y"], predicted["prediction"]).flat)]
    assert "Clearly better than a constant guess" in text
    assert "gate 3.3 min" in text
    assert "among all 900 labelled rows" in text


@pytest.mark.skipif(not shutil.which("chromium"), reason="there is no chromium on the PATH")
def test_a_browser_fetches_nothing_and_shows_markup_as_text(marked_up):
    address, events = (marked_up[1] / "report.html").as_uri(), []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        # With the page's own policy off, only escaping stands between the markup and the browser.
        for bypass in (False, True):
            page = browser.new_page(viewport={"width": 1280, "height": 720}, bypass_csp=bypass)
            for event in ("console", "pageerror", "dialog", "requestfailed"):
                page.on(event, lambda found: events.append(found))
            page.on("request", lambda asked: asked.url == address or events.append(asked))
            page.goto(address)
            assert events == []
            assert page.locator("script, img, hr").count() == 0
        assert page.inner_text("h1") == f"{MARKUP} version 3"
        assert {MARKUP, SHORT_MARKUP} <= set(page.locator(".bars span").all_text_contents())
        assert page.inner_text("#decision strong") == "No: it was rejected."
        for first_screen in ("#quality", "#decision", ".tiles"):
            box = page.locator(first_screen).bounding_box()
            assert box["y"] + box["height"] <= 720
        page.set_viewport_size({"width": 390, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_a_class_that_is_never_found_keeps_the_page_from_green(planned, tmp_path):
    table = numbers(800, 2).with_columns(
        day=pl.date(2024, 1, 1) + pl.duration(days=pl.int_range(800) // 8)
    )
    labels = np.where(np.arange(800) >= 790, "novel", np.where(table["column_0"] > 0, "up", "down"))
    run = planned(table.with_columns(y=labels), TABULAR, {"model": "gcn", "data": {"time": "day"}})
    page = written(run, tmp_path)
    assert 'class="answer fair" id="quality"' in page
    for expected in (
        "No held-out row of 'novel' was found",
        "validation rows of 2024-03-21 to 2024-04-08",
        "800 rows of 2024-01-01 to 2024-04-09",
    ):
        assert expected in text_of(page)


def test_a_regression_with_no_row_graph_and_no_test_rows(planned, tmp_path):
    table = numbers(400, 2).with_columns(y=pl.col("column_0") * 1e6)
    run = planned(table, TABULAR, {"model": "table2graph", "data": {"test_share": 0}})
    text = text_of(written(run, tmp_path))
    for expected in ("RMSE", "Residuals", "predicted before", "no row graph", "all 400 labelled"):
        assert expected in text


def test_a_hundred_classes_and_five_thousand_columns_stay_small(planned, tmp_path):
    table = numbers(300, 5_000).with_columns(y=pl.Series([f"c{i % 100}" for i in range(300)]))
    run = planned(
        table, TABULAR, {"gcn": {"epochs": 1, "width": 8}, "graph": {"metric": "euclidean"}}
    )
    page = written(run, tmp_path, drift=dict.fromkeys(table.columns, 0.3))
    text = text_of(page)
    assert len(page) < 250_000
    assert "26 of 100 classes" in text
    assert "Of 5,000 columns" in text
    assert 'class="answer good" id="quality"' not in page


@pytest.mark.parametrize(
    "table",
    [
        pl.DataFrame({"x": [1.0, 2.5], "y": ["a", "b"]}),
        pl.DataFrame({"x": [0.5, 1, 2, 3, 4, 5, 6], "y": list("aababcb")}),
        pl.DataFrame({"x": [0.5, 1, 2, 3, 4, 5, 6], "y": np.arange(7) * 1.37}),
        pl.DataFrame({"x": list("uv") * 30, "y": [True, False, False] * 20}),
    ],
)
def test_tiny_tables_get_a_page_that_claims_little(table, planned, tmp_path):
    text = text_of(written(planned(table, TABULAR, {"gcn": {"epochs": 2}}), tmp_path))
    assert "Too few held-out rows" in text or "no labelled row was held out" in text


def test_the_map_is_laid_out_with_blas_on_one_thread(planned, tmp_path, monkeypatch):
    threads = set()

    def layout(_, hidden):
        threads.update(own["num_threads"] for own in threadpool_info() if own["user_api"] == "blas")
        return hidden[:, :2]

    monkeypatch.setattr(TSNE, "fit_transform", layout)
    table = numbers(300, 3).with_columns(y=pl.col("column_0") > 0)
    run = planned(table, TABULAR, {"model": "gcn", "gcn": {"epochs": 1}})
    with threadpool_limits(2):
        written(run, tmp_path)
    assert threads == {1}


def test_a_recommender(planned, tmp_path):
    random = np.random.default_rng(0)
    users = np.arange(200).repeat(12)
    items = [f"{SHORT_MARKUP}{user % 4 * 20 + random.integers(20)}" for user in users]
    settings = {"recommender": {"user": "user", "item": "item", "width": 16}}
    page = written(planned(pl.DataFrame({"user": users, "item": items}), settings), tmp_path)
    assert "<hr>" not in page
    for expected in (
        "Clearly better than the most popular",
        "200 users and 80 items",
        SHORT_MARKUP,
    ):
        assert expected in text_of(page)
