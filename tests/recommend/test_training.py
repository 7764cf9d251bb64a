from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch

from tabgraph.config import make_settings
from tabgraph.errors import InputError
from tabgraph.pipeline.steps import InProcess, Summary, Table
from tabgraph.recommend import training as stage
from tabgraph.recommend.ranking import Ranks, ranking_metrics

DRAWS = np.random.default_rng(0).integers([150, 12], size=(1_500, 2))
TABLE = pl.DataFrame({"who": DRAWS[:, 0], "what": 12 * (DRAWS[:, 0] % 5) + DRAWS[:, 1]})


def trained(table, out, **settings):
    own = {"user": "who", "item": "what", "epochs": 4, "width": 8, "test_share": 0.2}
    step = stage.TrainRecommender(
        Table(rows=table.lazy()), make_settings({"recommender": own | settings})
    )
    return InProcess(out)(step).value.model


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("recommend")


@pytest.fixture(scope="module")
def model(out):
    return trained(TABLE, out)


def test_the_summary_compares_with_popularity(model, out):
    summary = Summary.load(out / "recommend")
    assert summary.figures["rows"] == TABLE.n_unique()
    assert summary.notes == [
        f"Left out {1_500 - TABLE.n_unique()} rows with a repeated pair or no id."
    ]
    for side in ("valid", "test"):
        assert summary.figures[f"{side}_model_hit_rate_at_10"] > 0.9
        assert summary.figures[f"{side}_popularity_hit_rate_at_10"] < 0.3


def test_test_pairs_have_no_part_in_the_weights(model, tmp_path):
    without = trained(pl.DataFrame(model.interactions[~model.tested].pairs()), tmp_path)
    assert not without.tested.any()
    torch.testing.assert_close(
        without.network.state_dict(), model.network.state_dict(), equal_nan=True
    )


def test_ranks_match_a_count_over_the_catalogue(model):
    given, held = (model.interactions[side] for side in (~model.tested, model.tested))
    seen, found = given.matrix.toarray(), Ranks.on_test_pairs(model)
    logits = model.network(given.matrix).detach().numpy()
    popularity = np.broadcast_to(model.network.popularity.numpy(), seen.shape)
    for scores, ranks in ((logits, found.model), (popularity, found.popularity)):
        pairs = zip(*held.matrix.nonzero(), strict=True)
        assert ranks.tolist() == [(scores[u][~seen[u]] >= scores[u, i]).sum() for u, i in pairs]


def test_a_champion_is_judged_on_pairs_that_neither_learned_from(model, tmp_path):
    same = Ranks.on_test_pairs(model, model)
    assert same.champion.tolist() == same.model.tolist()
    knowing = replace(model, tested=np.zeros_like(model.tested))
    assert not len(Ranks.on_test_pairs(model, knowing).users)

    narrow = Ranks.on_test_pairs(model, trained(TABLE.filter(pl.col("what") < 24), tmp_path))
    genres = model.interactions.users.values.gather(narrow.users).to_numpy() % 5
    assert len(narrow.users) == model.tested.sum()
    assert (narrow.champion[genres >= 2] == 60).all()
    assert narrow.champion[genres < 2].mean() < 10


def test_columns_may_have_any_name(tmp_path):
    table = TABLE.rename({"who": "^u$", "what": "score"})
    model = trained(table, tmp_path, user="^u$", item="score", epochs=1)
    assert next(model.recommendations(None, 1)).columns == ["^u$", "input_score", "rank", "score"]
    assert model.predict(table[:3]).columns == ["prediction", "^u$", "score"]
    assert model.predict(table[:3].drop("score"), k=2)["prediction"].list.len().to_list() == [2] * 3


def test_ranking_metrics_by_hand():
    expected = {"hit_rate_at_10": 0.5, "ndcg_at_10": 1.5 / 4, "log_rank": np.log(3 * 11 * 20) / 4}
    assert ranking_metrics(np.array([1, 3, 11, 20])) == pytest.approx(expected)


def test_too_many_items_or_one_column_twice_are_refused(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="two different columns"):
        trained(TABLE, tmp_path, item="who")
    monkeypatch.setattr(stage, "MOST_ITEMS", 50)
    with pytest.raises(InputError, match="up to 50 items, and column 'what' has 60"):
        trained(TABLE, tmp_path)
