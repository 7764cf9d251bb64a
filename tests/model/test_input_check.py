import numpy as np
import polars as pl
import pytest

from tabgraph import InputError, TabGraphClassifier

RNG = np.random.default_rng(0)
PLAN, SPEND = RNG.choice(["basic", "plus"], 600), RNG.normal(size=600)
Y = SPEND + 2 * (PLAN == "plus") + RNG.normal(size=600) / 4 > 1
X = pl.DataFrame(
    {
        "key": [f"@{i}" for i in range(600)],
        "plan": PLAN,
        "spend": SPEND,
        "noise": RNG.choice(["a", "b"], 600),
        "rare": np.where(RNG.random(600) < 0.15, Y + RNG.normal(size=600) / 9, np.nan),
    }
)
RENAMED = X.with_columns(pl.col("plan") + " plan")


@pytest.fixture(scope="module", params=["gcn", "trees"])
def model(request):
    return TabGraphClassifier(request.param, "fast", key="key").fit(X, Y)


def test_a_column_that_matters_and_has_gone_blank_stops_a_batch(model):
    with pytest.raises(InputError, match=r"'plan' is unknown or missing in 100%.* plan'.* 0% in"):
        model.predict(RENAMED)
    with pytest.raises(InputError, match=r"'spend'.*accept_changes=True"):
        model.predict_proba(X.with_columns(spend=None))


def test_what_does_not_stop_it(model, monkeypatch):
    half = pl.concat([X.head(300), RENAMED.tail(300)])
    for rows in (RENAMED.head(199), half, X.with_columns(noise=None), X.with_columns(rare=None)):
        assert len(model.predict(rows)) == len(rows)
    monkeypatch.setattr(model, "accept_changes", True)
    assert len(model.predict(RENAMED)) == 600


def test_the_command_stops_before_it_writes(model, cli, tmp_path):
    model.save(tmp_path / "model")
    RENAMED.write_csv(tmp_path / "new.csv")
    out = tmp_path / "out.csv"
    command = ["predict", tmp_path / "model", tmp_path / "new.csv", "--out", out]
    assert "--escape-ids" in cli(*command, code=2).err
    assert "--accept-changes" in cli(*command, "--escape-ids", code=2).err
    assert not out.exists()
    cli(*command, "--escape-ids", "--accept-changes")
    assert pl.read_csv(out)["key"][1] == "'@1"
