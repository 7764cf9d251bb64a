"""A member and a task from outside the package train, save, load and publish like tabgraph's."""

import sys
from dataclasses import dataclass

import mlflow
import numpy as np
import polars as pl
import pytest

import tabgraph
from tabgraph.data.task import TASKS, Regression, Task
from tabgraph.members.base import Member
from tabgraph.members.registry import MEMBERS
from tabgraph.model.model import Model
from tabgraph.plugins import Plugins
from tabgraph.tracking.registry import Registry
from tabgraph.tracking.runs import recent_runs
from tabgraph.tracking.store import artifact


class Counts(Regression):
    """Poisson regression, on values scaled to a mean of 1."""

    loss_name = "Poisson loss"

    @classmethod
    def fit(cls, objective, target, values, data):
        return cls(objective=objective, target=target, deviation=values.mean())

    def link(self, means, floor=1e-9):
        return (means.clamp(min=0) + floor).log()

    def inverse_link(self, outputs):
        return outputs.exp()

    def losses(self, outputs, targets):
        log_mean = outputs[..., 0]
        return log_mean.exp() - targets * log_mean - targets + targets.xlogy(targets)

    def columns(self, outputs, threshold):
        return super().columns(outputs, threshold) | {"log_rate": pl.Series(outputs[:, 0])}


@dataclass
class CategoryMeans(Member):
    """The mean target of each value of the first category column."""

    title = "Category means"

    table: np.ndarray

    @classmethod
    def fit(cls, training):
        import torch

        encoder, rows = training.fold.encoder, training.fold.train
        task, size = encoder.task, encoder.vocabulary.levels[0]
        sums = np.stack(
            [np.bincount(rows.codes[:, 0], v, size) for v in task.vectors(rows.target).T], 1
        )
        means = sums / np.bincount(rows.codes[:, 0], minlength=size).clip(1)[:, None]
        return cls(task.link(torch.tensor(means), 1e-3).numpy())

    def predict(self, batch):
        return self.table[batch.rows.codes[:, :1]]

    def save(self, folder):
        np.save(folder / "table.npy", self.table)

    @classmethod
    def load(cls, folder, task):
        return cls(np.load(folder / "table.npy"))


MEMBERS.register("category_means", CategoryMeans)
TASKS.register("counts", Counts)

RATES = {"north": 0.5, "south": 4.0, "east": 12.0}
SHOPS = pl.DataFrame({"region": [*RATES], "noise": 0.5})


def sales(rows=900):
    random = np.random.default_rng(0)
    regions = random.choice([*RATES], rows)
    units = random.poisson([RATES[region] for region in regions])
    return pl.DataFrame({"region": regions, "noise": random.random(rows), "units": units})


def assert_learned(predicted):
    assert predicted.columns == ["prediction", "log_rate"]
    np.testing.assert_allclose(predicted["prediction"], [*RATES.values()], rtol=0.25, atol=0.1)


@pytest.mark.parametrize("others", [[], ["gcn", "table2graph", "trees", "ridge"]])
def test_through_fit(others, tmp_path):
    model = tabgraph.TabGraphRegressor(["category_means", *others], "fast", objective="counts")
    model.fit(sales().drop("units"), sales()["units"]).save(tmp_path / "model")
    loaded = tabgraph.load(tmp_path / "model").model_
    assert [*loaded.members] == ["category_means", *others]
    assert loaded.predict(SHOPS).equals(model.model_.predict(SHOPS))
    assert_learned(loaded.predict(SHOPS))


def test_through_the_flow(prefect_server, cli, name, tmp_path):
    sales().write_csv(tmp_path / "sales.csv")
    chosen = ("--set", "model=[category_means, gcn]", "--set", "objective=counts")
    command = ("train", tmp_path / "sales.csv", "--target", "units", "--preset", "fast")
    out = cli(*command, "--name", name, *chosen).out
    assert "Poisson loss" in out
    assert "category_means" in out
    assert "Category means" in artifact(recent_runs(name)[0].info.run_id, "report.html").read_text()

    folder = Registry(name).champion().folder()
    assert_learned(Model.load(folder).predict(SHOPS))
    assert_learned(
        pl.DataFrame(mlflow.pyfunc.load_model(folder.parents[1]).predict(SHOPS.to_pandas()))
    )


def test_an_installed_package_adds_its_classes_as_entry_points(tmp_path, monkeypatch):
    (tmp_path / "extra-1.dist-info").mkdir()
    (tmp_path / "extra-1.dist-info" / "METADATA").write_text("Name: extra\nVersion: 1\n")
    points = "[tabgraph.tasks]\nany = tabgraph.data.task:Task\n"
    (tmp_path / "extra-1.dist-info" / "entry_points.txt").write_text(points)
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])
    assert Plugins("tabgraph.tasks")["any"] is Task
    with pytest.raises(tabgraph.InputError, match=r"no 'other' among tabgraph\.tasks: any"):
        Plugins("tabgraph.tasks")["other"]
