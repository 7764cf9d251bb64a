import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import tabgraph
from tabgraph import InputError, ItemGraphRecommender
from tabgraph.recommend import model as recommender

QUICK = {"epochs": 8, "width": 8, "neighbours": 8, "learning_rate": 0.03}
DRAWS = np.random.default_rng(0)
# User u likes genre u % 4, whose items are a0 to a14, b0 to b14, ...; low numbers are popular.
USERS = np.arange(200).repeat(8)
ITEMS = [f"{'abcd'[user % 4]}{int(15 * DRAWS.random() ** 1.5)}" for user in USERS]
SEEN = set(zip(USERS.tolist(), ITEMS, strict=True))


@pytest.fixture(scope="module")
def fitted():
    return ItemGraphRecommender(settings=QUICK).fit(USERS, ITEMS)


@pytest.mark.parametrize("graph", [False, True])
@pytest.mark.parametrize("base", ["fism", "nais"])
def test_each_variant_recommends_unseen_items_of_the_right_genre(base, graph):
    top = ItemGraphRecommender(base, graph, settings=QUICK).fit(USERS, ITEMS).recommend(k=3)
    pairs = top.select("user", "item").rows()
    assert len(set(pairs) - SEEN) == 600
    assert np.mean([item[0] == "abcd"[user % 4] for user, item in pairs]) > 0.95


def test_recommendations_are_the_best_of_the_predicted_pairs(fitted):
    unseen = sorted({item for item in ITEMS if (5, item) not in SEEN})
    scores = fitted.predict([5] * len(unseen), unseen)
    top = fitted.recommend(5, k=1_000)
    assert top["item"].to_list() == [unseen[i] for i in np.argsort(-scores)]
    assert top["score"].to_numpy() == pytest.approx(np.sort(scores)[::-1])
    assert top["rank"].to_list() == list(range(1, len(unseen) + 1))
    assert scores.sum() == pytest.approx(1, abs=1e-5)


def test_answers_do_not_depend_on_the_batch(fitted, monkeypatch):
    order = np.random.default_rng(0).permutation(300)
    items = np.array(ITEMS[::-1])[:300]
    scores, top = fitted.predict(USERS[:300], items), fitted.recommend(range(20))
    monkeypatch.setattr(recommender, "CELLS_AT_A_TIME", 200)
    assert fitted.predict(USERS[order], items[order]) == pytest.approx(scores[order], rel=1e-4)
    assert_frame_equal(fitted.recommend(range(20)), top, rel_tol=1e-4)


def test_an_unknown_user_gets_popular_items_and_an_unknown_item_no_chance(fitted):
    top = fitted.recommend(["stranger"], k=4)
    assert set(top["item"]) == {"a0", "b0", "c0", "d0"}
    assert_frame_equal(fitted.recommend_for([], k=4), top.drop("user"))
    assert fitted.predict([0, "stranger", 0], ["new", "new", None]).tolist() == [0, 0, 0]


def test_a_new_user_is_scored_like_a_known_one_with_that_history(fitted):
    history = [item for user, item in SEEN if user == 6]
    expected = fitted.recommend(6).drop("user")
    assert_frame_equal(fitted.recommend_for([*history, "new", history[0]]), expected)
    other = fitted.with_histories(["x"] * len(history), history)
    assert other.predict("x", "c14") == pytest.approx(fitted.predict(6, "c14"))


def test_the_item_graph_stays_within_genres(fitted):
    links = fitted.item_graph_
    assert set(links["target"]) == set(ITEMS)
    assert all(a[0] == b[0] and a != b and weight > 0 for a, b, weight in links.rows())


def test_the_model_depends_on_the_pairs_alone(fitted):
    users, items = pd.Series([*USERS[::-1], 3, None]), pd.Series([*ITEMS[::-1], None, "a0"])
    again = clone(fitted).fit(users, items.astype("category"))
    assert again.predict(USERS, ITEMS[::-1]).tolist() == fitted.predict(USERS, ITEMS[::-1]).tolist()


def test_saving_and_pickling_keep_the_answers(fitted, tmp_path):
    fitted.save(tmp_path / "model")
    for copy in (tabgraph.load(tmp_path / "model"), pickle.loads(pickle.dumps(fitted))):
        assert_frame_equal(copy.recommend(), fitted.recommend())
        assert clone(copy).settings["width"] == 8


def test_a_tiny_table_trains_and_a_user_with_every_item_gets_none():
    tiny = ItemGraphRecommender(settings=QUICK).fit([1, 1, 1, 2, 2], list("abcab"))
    assert tiny.recommend().select("user", "item").rows() == [(2, "c")]
    lists = tiny.model_.predict(pl.DataFrame({"User": [1, 2]}))
    assert lists["prediction"].to_list() == [[], ["c"]]
    assert tiny.recommend([]).is_empty()
    assert tiny.predict([], []).shape == (0,)


@pytest.mark.parametrize(
    ("users", "items", "message"),
    [
        ([1, 2], ["a"], "2 users, but 1 items"),
        ([], [], "No row has both"),
        ([1, None], [None, "a"], "No row has both"),
        ([1, 2, 3], ["a", "b", "a"], "nothing to learn from"),
        (np.ones((2, 2)), ["a", "b"], "must be one column"),
    ],
)
def test_bad_pairs_are_refused(users, items, message):
    with pytest.raises(InputError, match=message):
        ItemGraphRecommender().fit(users, items)


def test_the_setting_k_is_the_length_of_a_list():
    model = ItemGraphRecommender(settings=QUICK | {"k": 3, "epochs": 1}).fit(USERS, ITEMS)
    assert [
        len(model.recommend(0)),
        len(model.recommend_for(["a0"])),
        len(model.recommend(0, 5)),
    ] == [3, 3, 5]


def test_other_mistakes_are_named(fitted):
    with pytest.raises(InputError, match="k must be"):
        fitted.recommend([0], k=0)
    with pytest.raises(InputError, match=r"recommender\.base"):
        ItemGraphRecommender("svd").fit(USERS, ITEMS)
    with pytest.raises(NotFittedError):
        ItemGraphRecommender().recommend([0])
