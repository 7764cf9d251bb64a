import pytest

from tabgraph import __version__
from tabgraph.cli.options import settings_from
from tabgraph.runtime import prefect_server

TRAIN = "train table.csv --target churned"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train nothing.csv --target churned", "nothing.csv"),
        ("train table.csv --target chruned", "chruned"),
        ("train table.csv", "--target"),
        ("train --target churned", "Name the table"),
        ("train table.csv --user id", "--item"),
        ("train ftp://127.0.0.1/table.csv --target churned", "not 'ftp'"),
        ("train sqlite:///table.db --target churned", "'query'"),
        (f"{TRAIN} --group nobody", "nobody"),
        (f"{TRAIN} --preset fastest", "'preset'"),
        (f"{TRAIN} --name a/b", "'name'"),
        (f"{TRAIN} --set graph.kk=3", "Unknown setting 'graph.kk'"),
        (f"{TRAIN} --set graph.k", "NAME=VALUE"),
        (f"{TRAIN} --set window=30d", "time column"),
        ("schedule cron.yaml", "not 'nightly'"),
        (f"{TRAIN} --config nothing.yaml", "nothing.yaml"),
        ("schedule empty.yaml", "no schedule"),
        ("predict unknown table.csv --out out.csv", "There is no model 'unknown'"),
        ("predict ./unknown table.csv --out out.csv", "no saved model"),
        ("predict x table.csv --out o.csv --set threshold_metric=f1", "give it to `train`"),
        (f"{TRAIN} --model forest", "no 'forest' among"),
        (f"{TRAIN} --set objective=hinge", "no 'hinge' among"),
        ("serve unknown", "There is no model 'unknown'"),
        ("evaluate unknown table.csv --report table.csv", "must end in .html"),
        ("rollback unknown", "There is no model 'unknown'"),
        ("status unknown", "There is no model 'unknown'"),
        ("update unknown", "either"),
        ("graph table.csv --out .", "something other than a graph"),
        ("tune table.csv --target churned --out table.csv", "exists already"),
    ],
)
def test_a_mistake_gets_one_line_and_no_server(
    command, message, cli, customers, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(prefect_server, "tethered", None)
    customers(50).write_csv("table.csv")
    (tmp_path / "empty.yaml").touch()
    nightly = "{source: table.csv, data: {target: churned}, schedule: {cron: nightly}}"
    (tmp_path / "cron.yaml").write_text(nightly)
    (line,) = cli(*command.split(), code=2).err.splitlines()
    assert message in line


def test_the_version_is_shown(cli):
    assert cli("--version").out == f"tabgraph {__version__}\n"


def test_options_win_over_assignments_and_those_over_the_file(tmp_path):
    (tmp_path / "file.yaml").write_text("seed: 1\ngraph: {k: 4, recall: 0.9}\ndata: {key: a}")
    assignments = ["graph.k=8", "data.key=b", "data.target=no", "data.ignore=[x, y]"]
    settings = settings_from(tmp_path / "file.yaml", assignments, seed=None, data={"key": "c"})
    assert (settings.seed, settings.graph.k, settings.graph.recall) == (1, 8, 0.9)
    assert (settings.data.key, settings.data.target, settings.data.ignore) == (
        "c",
        "no",
        ("x", "y"),
    )
