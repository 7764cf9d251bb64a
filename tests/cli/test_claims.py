"""Every command on a model of claims, which has an exposure, an objective and a metric."""

import json

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn import metrics

import tabgraph
from tabgraph.families import Tabular
from tabgraph.pipeline.tuning import Trial
from tabgraph.report.page import write_report
from tabgraph.report.run import RunFacts
from tabgraph.tracking.runs import recent_runs

QUICK = {"model": "gcn", "preset": "fast", "gcn": {"epochs": 4}, "graph": {"metric": "euclidean"}}


def policies(stop, start=0):
    random = np.random.default_rng(0).random((stop, 4))
    risk, age, years, draw = random.T * [[1], [1], [2], [1]]
    years[::50] = 0
    claims = stats.poisson.ppf(draw, 0.1 * years * np.exp(3 * risk) + 1e-12).astype(int)
    table = {"id": np.arange(stop), "risk": risk, "age": age, "years": years, "claims": claims}
    return pl.DataFrame(table | {"day": np.arange(stop) // 20})[start:]


def test_a_model_is_scored_watched_updated_and_explained(night, name, cli, tmp_path):
    table, new, out = (tmp_path / f"{file}.csv" for file in ("table", "new", "out"))
    data = {"target": "claims", "key": "id", "exposure": "years", "ignore": ["day"]}
    given = {
        "name": name,
        "source": str(table),
        "objective": "tweedie",
        "metric": "poisson_deviance",
        "data": data,
    }
    policies(800).write_csv(table)
    first = night(QUICK, given)
    assert first.state == "promoted"
    assert "Its Poisson deviance is" in first.reason
    assert "the objective 'tweedie', with the exposure 'years'" in first.scores.rows

    (rows := policies(1_000, 800)).write_csv(new)
    cli("predict", name, new, "--out", out, "--interval", 0.8, "--track")
    scores = pl.read_csv(out)
    np.testing.assert_allclose(scores["prediction"], tabgraph.load(name).predict(rows), atol=1e-6)
    held = rows["claims"].is_between(scores["lower"], scores["upper"])
    assert held.mean() > 0.75

    found = json.loads(cli("evaluate", name, new, "--json").out)
    counted = rows["years"] > 0
    truth, means = rows["claims"].filter(counted), scores["prediction"].filter(counted)
    assert found["mae"] == pytest.approx(metrics.mean_absolute_error(truth, means), rel=1e-4)
    assert next(iter(found)) == "poisson_deviance"

    assert "predicted" in cli("explain", name, new, "--row", 1).out
    cli("importance", name, new, "--out", out)
    assert set(pl.read_csv(out)["column"][:2]) == {"risk", "years"}
    cli("audit", name, new, "--out", out)
    assert pl.read_csv(out)["suspicion"].is_finite().all()
    assert "200 rows added" in cli("update", name, new).out

    policies(1_000).write_csv(table)
    assert night(QUICK, given).state == "promoted"
    assert f"its intervals held {held.mean():.1%} (expected 80.0%)" in cli("status", name).out


@pytest.mark.parametrize(("objective", "exposure"), [("poisson", "years"), ("absolute", None)])
def test_the_report_names_the_objective(objective, exposure, planned, tmp_path):
    data = {"target": "claims", "exposure": exposure, "test_share": 0.2}
    trained, summaries = planned(
        policies(400).drop("id", "day"),
        QUICK,
        {"objective": objective, "metric": "mae", "data": data},
    )
    facts = RunFacts(summaries=summaries, state="promoted", reason="")
    page = Tabular().page(trained, facts)
    write_report(page, "claims", tmp_path / "page.html", facts)
    assert f"objective {objective!r}" in page.subject
    assert page.quality.tiles[0].name.startswith("MAE")
    assert (
        f"{summaries['assemble'].figures['test_interval_coverage_90']:.1%}"
        in (tmp_path / "page.html").read_text()
    )


def test_a_backtest_takes_few_counts_as_a_number(cli, name, quick, tmp_path):
    policies(600).with_columns(pl.col("claims").clip(0, 3)).write_csv(table := tmp_path / "t.csv")
    options = ("--exposure", "years", "--metric", "r2", "--time", "day", "--nights", 2)
    out = cli(
        "backtest",
        table,
        "--target",
        "claims",
        "--name",
        name,
        *options,
        *quick,
        "--set",
        "trees.rounds=20",
    ).out
    assert "The R² on the rows after each cut" in out
    assert "model_poisson_deviance" in recent_runs(f"{name}-backtest")[0].data.metrics


def test_tuning_maximises_a_score_over_the_folds_that_define_it():
    trials = [
        Trial(0, {}, own, True) for own in ([0.6, 0.7], [0.8, np.nan], [np.nan], [-np.inf, 1])
    ]
    assert min(trials, key=lambda trial: trial.loss).score == 0.8
