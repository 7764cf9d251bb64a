import json
import shutil

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.base import clone
from sklearn.datasets import make_moons
from sklearn.metrics import recall_score

import tabgraph
from tabgraph import InputError, TabGraphClassifier

QUICK = {"gcn": {"epochs": 3}, "table2graph": {"epochs": 3}}


def moons(rows, seed=0, noise=0.25):
    points, labels = make_moons(rows, noise=noise, random_state=seed)
    # Rounded, so that many neighbours tie.
    frame = pl.DataFrame(points.round(1), ["x", "y"]).with_row_index("id", seed * 10_000)
    return frame, np.array(["lower", "upper"])[labels]


@pytest.fixture(scope="module")
def estimator():
    return TabGraphClassifier(key="id", settings=QUICK).fit(*moons(3000))


@pytest.fixture
def folder(estimator, tmp_path):
    estimator.save(tmp_path / "model")
    return tmp_path / "model"


def test_it_learns_and_names_its_output(estimator):
    frame, labels = moons(500, 1)
    predicted = estimator.model_.predict(frame)
    assert predicted.columns == ["prediction", "probability_lower", "probability_upper", "id"]
    assert (predicted["prediction"].to_numpy() == labels).mean() > 0.9


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_a_prediction_does_not_depend_on_its_batch(preset):
    estimator = TabGraphClassifier(preset=preset, key="id", settings=QUICK).fit(*moons(3000))
    frame = moons(300, 1)[0]
    alone = np.vstack([estimator.predict_proba(frame[row : row + 1]) for row in range(40)])
    np.testing.assert_allclose(estimator.predict_proba(frame)[:40], alone, atol=1e-5)


def test_the_same_seed_gives_the_same_model(estimator):
    frame = moons(50, 1)[0]
    same, other = (
        TabGraphClassifier(random_state=seed, key="id", settings=QUICK).fit(*moons(3000))
        for seed in (0, 1)
    )
    np.testing.assert_array_equal(same.predict_proba(frame), estimator.predict_proba(frame))
    assert (other.predict_proba(frame) != estimator.predict_proba(frame)).any()


def test_weights_and_the_threshold_favour_the_rare_class():
    frame, labels = moons(3000, noise=0.6)
    kept = (labels == "lower") | (np.arange(3000) % 8 == 0)
    frame, labels, (new, truth) = frame.filter(kept).drop("id"), labels[kept], moons(1000, 1, 0.6)

    def rare_recall(weight=None, **parameters):
        estimator = TabGraphClassifier("gcn", settings=QUICK, **parameters).fit(
            frame, labels, weight
        )
        return recall_score(truth, estimator.predict(new), pos_label="upper")

    least = rare_recall() + 0.2
    assert rare_recall(class_weight="balanced") > least
    assert rare_recall(class_weight={"upper": 8}) > least
    assert rare_recall(np.where(labels == "upper", 8, 1)) > least
    assert rare_recall(threshold_metric="balanced_accuracy") > least


def test_rows_can_be_added_replaced_and_removed(estimator):
    model = estimator.model_
    far = pl.DataFrame({"id": range(2990, 3030), "x": 9.0, "y": 9.0})
    grown = {
        name: model.with_rows(far.with_columns(target=pl.lit(name))) for name in ("lower", "upper")
    }
    upper = {name: new.predict(far[:1])["probability_upper"][0] for name, new in grown.items()}
    assert upper["upper"] > upper["lower"]
    assert len(grown["upper"].graph.rows) == 3030
    assert grown["upper"].has_seen(far).all()
    assert model.has_seen(far).sum() == 10
    shrunk = grown["upper"].without_keys(far["id"])
    assert len(shrunk.graph.rows) == 2990
    assert shrunk.holds_keys(pl.Series([0, 2990])).tolist() == [True, False]
    with pytest.raises(InputError, match="no class 'middle'"):
        model.with_rows(far.with_columns(target=pl.lit("middle")))


def test_a_saved_model_predicts_the_same_and_holds_no_pickle(estimator, folder):
    frame, loaded = moons(50, 1)[0], tabgraph.load(folder)
    loaded.save(folder)
    assert_frame_equal(
        loaded.model_.predict(frame), estimator.model_.predict(frame), check_exact=True
    )
    np.testing.assert_array_equal(loaded.adjacency_, estimator.adjacency_)
    assert {f.suffix for f in folder.rglob("*") if f.is_file()} == {
        ".cbm",
        ".json",
        ".npy",
        ".safetensors",
    }


def test_a_clone_of_a_loaded_model_keeps_every_setting(tmp_path):
    frame, labels = moons(300)
    frame, settings = frame.with_columns(leak=labels), QUICK | {"data": {"ignore": ["leak"]}}
    first = TabGraphClassifier("gcn", threshold_metric="f1", settings=settings).fit(frame, labels)
    first.save(tmp_path / "model")
    again = clone(tabgraph.load(tmp_path / "model")).fit(frame, labels)
    assert again.model_.threshold == first.model_.threshold
    assert again.model_.predict(frame.drop("leak")).equals(first.model_.predict(frame))


def test_saving_never_replaces_other_files(estimator, folder):
    (folder / "notes.txt").write_text("mine")
    for place in (folder, folder.parent, folder / "notes.txt"):
        with pytest.raises(InputError, match="not a model's"):
            estimator.save(place)
    assert (folder / "notes.txt").read_text() == "mine"


def make_newer(folder):
    manifest = json.loads((folder / "model.json").read_text())
    (folder / "model.json").write_text(json.dumps(manifest | {"format": 99}))


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (make_newer, "format 99.*Upgrade"),
        (lambda folder: (folder / "model.json").write_text("{"), "damaged"),
        (lambda folder: (folder / "model.json").unlink(), "not a saved model"),
        (lambda folder: (folder / "graph/weights.npy").write_bytes(b""), "damaged: graph/w"),
        (lambda folder: shutil.rmtree(folder / "members"), "damaged: members"),
    ],
)
def test_a_damaged_or_newer_folder_is_refused(folder, harm, message):
    harm(folder)
    with pytest.raises(InputError, match=message):
        tabgraph.load(folder)
