"""Text, tags and vectors as numbers, and scores that no held-out label has a part in."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from tabgraph.config import make_settings
from tabgraph.data import scores
from tabgraph.data.embedding import Embedding
from tabgraph.data.features import Column
from tabgraph.data.values import text
from tabgraph.graph.metric import Metric, learn_metric
from tabgraph.pipeline.ingest import Ingest
from tabgraph.pipeline.steps import InProcess, Table

N = 500
RANDOM = np.random.default_rng(0)
TOKENS = RANDOM.integers(60, size=(N, 8))
HAS_TOKEN = (TOKENS < 5).any(1)
SCRIPTS = {
    "latin": lambda row: " ".join(f"w{token}" for token in row),
    "hindi": lambda row: " ".join(f"{chr(0x915 + t % 30)}ि{chr(0x915 + t // 30)}ा" for t in row),
    "chinese": lambda row: "".join(chr(0x4E00 + token) for token in row),
    "thai": lambda row: "".join(chr(0xE01 + t % 8) + chr(0xE11 + t // 8) for t in row),
    "emoji": lambda row: "so " + "".join(chr(0x1F600 + token) for token in row),
    "tags": lambda row: "|".join(f"t{token}" for token in row),
}
TEXTS = list(map(SCRIPTS["latin"], TOKENS))


@pytest.fixture
def ingest(tmp_path_factory):
    def run(columns, top=None, **data):
        settings = make_settings(top or {}, {"data": {"target": "y", **data}})
        step = Ingest(Table(rows=pl.LazyFrame(columns)), settings)
        return InProcess(tmp_path_factory.mktemp("ingest"))(step).value

    return run


def scores_of(data, rows):
    return rows.numbers[:, data.encoder.score_slots]


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_telling_word_is_found_in_any_script(ingest, script):
    data = ingest({"cells": list(map(SCRIPTS[script], TOKENS)), "y": HAS_TOKEN})
    valid = data.fold().valid
    assert roc_auc_score(valid.target, scores_of(data, valid)[:, 0]) > 0.95


def test_working_on_each_distinct_cell_once_changes_nothing(ingest, monkeypatch):
    cells = [None if row % 9 == 0 else TEXTS[row % 200].title() for row in range(N)]
    columns = {"text": cells, "kind": ["A", "a ", None, "n/a", "B"] * (N // 5), "y": HAS_TOKEN}
    plain = ingest(columns)
    monkeypatch.setattr(text, "_WORTH_CHECKING", 10)
    shared = ingest(columns)
    assert plain.encoder.embeddings
    assert_array_equal(shared.rows.numbers, plain.rows.numbers)
    assert_array_equal(shared.rows.codes, plain.rows.codes)


def test_coin_flips_are_not_learned_from_text(ingest):
    coins = np.random.default_rng(1).integers(2, size=N)
    data = ingest({"text": TEXTS, "y": coins}, folds=2)
    for rows in (data.learned, data.fold(1).train, data.fold(1).valid, data.fold(2).valid):
        assert abs(roc_auc_score(rows.target, scores_of(data, rows)[:, 0]) - 0.5) < 0.1


@pytest.mark.parametrize("split", [{"folds": 2}, {"time": "day"}, {"test_share": 0.2}])
def test_no_held_out_label_reaches_any_score_of_its_fold(ingest, split):
    y = HAS_TOKEN + np.linspace(0, 0.1, N)
    table = {"text": TEXTS, "day": np.arange(N) / 2, "y": y}
    before = ingest(table, {"objective": "squared"}, **split)
    changed = y.copy()
    for rows in (before.fold().valid, before.test):  # reversed, which keeps their mean
        changed[rows.position] = y[rows.position[::-1]]
    after = ingest(table | {"y": changed}, {"objective": "squared"}, **split)
    for part in ("train", "valid"):
        one, other = (scores_of(data, getattr(data.fold(), part)) for data in (before, after))
        assert one.std() > 0.3
        assert_allclose(one, other, atol=1e-4)
    assert not np.allclose(*(scores_of(d, d.learned) for d in (before, after)), atol=0.01)


def test_the_linear_model_is_scikit_learns(ingest):
    data = ingest({"v": TOKENS / 60, "y": TOKENS[:, 0] + TOKENS[:, 1] > 2 * TOKENS[:, 2]})
    rows = data.learned
    matrix = data.encoder.embeddings[0].matrix(pl.Series(TOKENS[rows.position] / 60))
    found = scores.LinearFit(data.encoder.task, matrix, rows, np.zeros((N, 2))).solve(0.5)
    expected = LogisticRegression(alpha=0.5).fit(matrix, rows.target).coef_[0]
    assert_allclose(found[:-1, 0], expected, atol=0.15)


@pytest.mark.parametrize(
    ("y", "objective", "width"),
    [
        (TOKENS.min(1).clip(max=13).astype(str), None, scores.MOST_SCORES),
        (3 * HAS_TOKEN + TOKENS[:, 0] % 2, "poisson", 1),
        (HAS_TOKEN + TOKENS[:, 0] / 600, "absolute", 1),
    ],
)
def test_any_task_gets_scores(ingest, y, objective, width):
    data = ingest({"text": TEXTS, "y": y}, {"objective": objective})
    found, truth = scores_of(data, data.rows), HAS_TOKEN[data.rows.position]
    assert found.shape[1] == width
    assert LogisticRegression(alpha=0.01).fit(found, truth).score(found, truth) > 0.85


def test_a_strong_column_does_not_drown_a_score(ingest):
    x = np.random.default_rng(2).uniform(-2, 2, N)
    data = ingest({"text": TEXTS, "x": x, "y": HAS_TOKEN + 10 * x})
    valid = data.fold().valid
    assert roc_auc_score(HAS_TOKEN[valid.position], scores_of(data, valid)[:, 0]) > 0.9


def test_the_papers_preset_makes_no_feature_from_labels(ingest):
    one, other = (
        ingest({"t": TEXTS, "y": y}, {"preset": "paper"}) for y in (HAS_TOKEN, ~HAS_TOKEN)
    )
    frame = pl.DataFrame({"t": TEXTS})
    assert_array_equal(*(d.encoder.encode_features(frame).numbers for d in (one, other)))


def test_a_long_vector_keeps_its_distances():
    points = RANDOM.normal(size=(200, 10)) @ RANDOM.normal(size=(10, 300))
    cells = pl.Series(points)
    components, _ = Embedding.fit(Column(name="v", kind="vector", size=300), cells)(cells)
    assert components.shape == (200, 10)
    ratios = pdist(components) / pdist(points / points.std(0))
    assert_allclose(ratios, ratios.mean(), rtol=1e-3)


def test_a_vector_has_one_weight_in_the_metric(ingest):
    useful, noise = RANDOM.normal(size=(2, 150, 3))
    data = ingest({"useful": useful, "noise": noise, "y": useful[:, 0] * useful[:, 1] > 0})
    encoder, rows = data.encoder, data.fold().train
    plain = Metric.plain(rows.numbers.shape[1], encoder.vocabulary.levels)
    weights = learn_metric(plain, rows, encoder.task, 0, blocks=encoder.blocks).weights
    (of_useful,), (of_noise,) = map(set, weights[encoder.component_slots].reshape(2, 3))
    assert of_useful > 2 * of_noise
