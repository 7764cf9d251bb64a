"""Quantiles, against the distributions that the tables are drawn from."""

import asyncio
import json
from dataclasses import replace
from types import SimpleNamespace

import httpx
import mlflow
import numpy as np
import polars as pl
import pytest
from scipy import stats

import tabgraph
from tabgraph import InputError, TabGraphRegressor
from tabgraph.serving.server import Server
from tabgraph.tracking.packaging import package

TREES = {"trees": {"rounds": 60}}
LEVELS = [1e-9, 0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99, 1 - 1e-9]


def table(rows, seed):
    a, b, years = np.random.default_rng(seed).random((3, rows))
    return pl.DataFrame({"a": a, "b": b, "years": 0.2 + 3 * years, "day": np.arange(rows) // 10})


X, NEW = table(3_000, 0).drop("day"), table(4_000, 1).drop("day")


def noisy(rows):
    """The noise grows tenfold with `b`, which the mean does not depend on."""
    return stats.norm(5 * rows["a"], 0.1 + 0.9 * rows["b"])


def held(bounds, truth):
    return (bounds[:, 0] <= truth) & (truth <= bounds[:, 1])


@pytest.fixture(scope="module")
def model():
    settings = TREES | {
        "gcn": {"epochs": 2},
        "graph": {"metric": "euclidean"},
        "data": {"folds": 2},
    }
    estimator = TabGraphRegressor(["gcn", "trees", "ridge"], "fast", key="id", settings=settings)
    return estimator.fit(X.with_row_index("id"), noisy(X).rvs(random_state=0))


@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_intervals_hold_their_share_of_easy_and_of_hard_rows(model, coverage):
    bounds, exact = model.predict_interval(NEW, coverage), noisy(NEW)
    chances = exact.cdf(bounds[:, 1]) - exact.cdf(bounds[:, 0])
    assert chances.mean() == pytest.approx(coverage, abs=0.03)
    for rows in (NEW["b"] < 0.3, NEW["b"] > 0.7):
        assert chances[rows.to_numpy()].mean() == pytest.approx(coverage, abs=0.07)
    assert stats.spearmanr(np.ptp(bounds, axis=1), NEW["b"]).statistic > 0.85


def test_quantiles_rise_and_depend_on_neither_batch_nor_saving(model, tmp_path):
    found = model.predict_quantiles(NEW[:300], LEVELS)
    assert (np.diff(found) > 0).all()
    model.save(tmp_path / "saved")
    alone = tabgraph.load(tmp_path / "saved").predict_quantiles(NEW[7:8], LEVELS[::-1])
    np.testing.assert_allclose(alone[0, ::-1], found[7], atol=1e-4)
    assert model.model_.answer(NEW[:0], interval=0.9).columns == ["prediction", "lower", "upper"]


def test_they_outlast_a_removal_and_hold_no_row(model, tmp_path):
    smaller = model.model_.without_keys(pl.Series(range(2_900)))
    assert (
        smaller.answer(NEW[:50], interval=0.9)
        .select(pl.col("lower") < pl.col("upper"))["lower"]
        .all()
    )
    smaller.save(tmp_path)
    assert max(len(np.load(file)) for file in (tmp_path / "intervals").rglob("*.npy")) < 300


def test_counts_get_whole_quantiles_that_follow_the_exposure():
    def counts(rows):
        return stats.poisson(rows["years"] * np.exp(3 * rows["a"] - 1.5))

    model = TabGraphRegressor("trees", exposure="years", settings=TREES)
    found = model.fit(X, counts(X).rvs(random_state=0)).predict_quantiles(NEW, LEVELS)
    assert model.objective_ == "poisson"
    assert found.min() == 0
    assert not (found % 1).any()
    assert (np.diff(found) >= 0).all()
    exact = counts(NEW).ppf(np.array(LEVELS[2:-2])[:, None]).T
    assert abs(found[:, 2:-2] - exact).mean(0).max() < 0.6
    assert not model.predict_interval(NEW[:50].with_columns(years=0)).any()
    longer = NEW[:500].with_columns(years=300.0)
    assert held(model.predict_interval(longer), counts(longer).rvs(random_state=1)).mean() > 0.7


@pytest.mark.parametrize("objective", ["tweedie", "squared", "absolute"])
def test_amounts_that_are_often_zero(objective):
    def amounts(rows, seed):
        random = np.random.default_rng(seed)
        return (random.random(len(rows)) < rows["a"].to_numpy()) * random.gamma(4, 25, len(rows))

    model = TabGraphRegressor("trees", objective=objective, settings=TREES).fit(X, amounts(X, 2))
    found, a = model.predict_quantiles(NEW, [0.05, 0.5, 0.95]), NEW["a"].to_numpy()
    assert found.min() == 0
    assert (found[a < 0.35, 1] == 0).mean() > 0.95
    assert (found[a > 0.7, 1] > 30).mean() > 0.95
    assert (amounts(NEW, 3) > found[:, 2]).mean() == pytest.approx(0.05, abs=0.02)


@pytest.mark.parametrize("wander", [0, 1])
def test_with_a_time_the_newest_errors_count_and_drift_widens(wander):
    rows = table(5_000, 0)
    day = rows["day"].to_numpy()
    errors = np.random.default_rng(5).normal(0, np.where(day < 400, 0.1, 1))
    errors += wander * 2 * np.sin(day / 8) * (day >= 400)
    model = TabGraphRegressor("ridge", time="day").fit(rows, 5 * rows["a"] + errors)
    width = np.ptp(model.predict_interval(NEW.with_columns(day=500)), axis=1).mean()
    plain = np.ptp(np.quantile(errors[-500:], [0.05, 0.95]))
    assert width > 1.3 * plain if wander else width == pytest.approx(plain, rel=0.15)


@pytest.mark.parametrize("rows", [30, 60])
@pytest.mark.parametrize("target", [pl.col("a"), (pl.col("a") > 0.9) * 1.5])
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_tiny_table_gets_finite_intervals(rows, target):
    y = X[:rows].select(y=target).to_series()
    model = TabGraphRegressor("ridge", settings={"data": {"folds": 2}}).fit(X[:rows], y)
    assert np.isfinite(model.predict_quantiles(NEW[:20], LEVELS)).all()


@pytest.mark.parametrize("level", [0, 1, 90, 1.5, np.nan, "0.9", None, True])
def test_a_level_outside_0_to_1_is_refused(model, level):
    for ask in (model.predict_interval, model.predict_quantiles):
        with pytest.raises(InputError, match="between 0 and 1"):
            ask(NEW[:1], level)


def test_a_model_without_them_says_how_to_go_on(model):
    with pytest.raises(InputError, match="train it again"):
        replace(model.model_, intervals=None).answer(NEW[:1], interval=0.9)
    with pytest.raises(InputError, match="predicts classes"):
        tabgraph.TabGraphClassifier("ridge").fit(X, X["a"].alias("y") > 0.5).model_.answer(
            X, interval=0.9
        )


def test_mlflow_and_the_server_answer_with_them(model, tmp_path):
    model.save(tmp_path / "saved")
    package(model.model_, tmp_path / "saved", tmp_path / "mlflow")
    packaged, rows = mlflow.pyfunc.load_model(str(tmp_path / "mlflow")), NEW[:5]
    assert [*packaged.predict(rows.to_pandas())] == ["prediction"]
    loaded = SimpleNamespace(model=model.model_, version=SimpleNamespace(number=1))
    body = {"dataframe_records": rows.to_dicts(), "params": {"interval": 0.8}}
    app = Server(SimpleNamespace(current=loaded), 10_000, 10).app()
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://server")
    served = asyncio.run(client.post("/invocations", json=body)).json()["predictions"]
    for answers in (served, packaged.predict(rows.to_pandas(), params=body["params"])):
        bounds = pl.DataFrame(answers)["lower", "upper"]
        np.testing.assert_allclose(bounds, model.predict_interval(rows, 0.8), atol=1e-5)


def test_the_commands_write_and_measure_them(model, cli, tmp_path):
    model.save(saved := tmp_path / "saved")
    rows = NEW[:150].with_columns(
        pl.Series(model.model_.task.target.name, noisy(NEW[:150]).rvs(random_state=1))
    )
    rows.write_csv(file := tmp_path / "new.csv")
    cli("predict", saved, file, "--out", tmp_path / "out.csv", "--interval", 0.9)
    written = pl.read_csv(tmp_path / "out.csv")
    np.testing.assert_allclose(written["prediction"], model.predict(NEW[:150]), atol=1e-5)
    bounds = written["lower", "upper"].to_numpy()
    np.testing.assert_allclose(bounds, model.predict_interval(NEW[:150]), atol=1e-5)
    page = tmp_path / "page.html"
    found = json.loads(cli("evaluate", saved, file, "--json", "--report", page).out)
    assert found["coverage_90"] == pytest.approx(held(bounds, rows[:, -1].to_numpy()).mean())
    assert f"{found['coverage_90']:.1%}" in page.read_text()
    assert (
        "between 0" in cli("predict", saved, file, "--out", "o.csv", "--interval", 90, code=2).err
    )
