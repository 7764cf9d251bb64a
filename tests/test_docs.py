"""The manual's links lead somewhere, its commands exist, and its examples run."""

import re
import shlex
from pathlib import Path

import pytest
import typer
import yaml

from tabgraph.cli.app import app
from tabgraph.cli.options import settings_from
from tabgraph.config import make_settings
from tabgraph.tracking.store import tracking_uri

ROOT = Path(__file__).parent.parent
PAGES = {page.stem: page for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))}


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[name].read_text(), re.DOTALL)


def commands(name):
    lines = "".join(blocks(name, "sh")).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("tabgraph ")]


def run_python(name, **given):
    assert blocks(name, "python")
    exec("\n".join(blocks(name, "python")), given)
    return given


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "name", ["python", "targets", "explanations", "recommendation", "architecture"]
)
def test_the_examples_run(name):
    run_python(name)


def test_the_graph_example_runs(cli, customers):
    customers(300).rename({"churned": "label"}).write_parquet("table.parquet")
    cli(*commands("clusters")[-1])
    made = run_python("clusters")
    assert made["matrix"].nnz == made["graph"].num_edges() > 300


def test_the_flows_run_quietly_inside_ones_own(prefect_server, customers, capsys):
    table = customers(400).rename({"id": "customer_id"})
    table[:300].write_parquet("customers.parquet")
    table[300:].drop("churned").write_parquet("active.parquet")
    made = run_python("prefect")
    assert (made["outcome"].state, made["rows"]) == ("promoted", 100)
    assert capsys.readouterr() == ("", "")


def test_the_nightly_file_trains_a_model_that_is_edited_and_served(
    prefect_server, cli, customers, monkeypatch
):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking_uri())
    Path("nightly.yaml").write_text(blocks("nightly", "yaml")[0])
    Path("data/customers").mkdir(parents=True)
    table = customers(1_300).rename({"id": "customer_id"})
    table[:1_100].write_parquet("data/customers/1.parquet")
    table[1_100:].write_csv("labelled_today.csv")
    table[:20, "customer_id"].to_frame().write_csv("leavers.csv")
    for command in commands("nightly"):
        if command[0] in ("train", "update", "purge"):
            cli(*command)
    answers = run_python("serving", rows=table.to_pandas())["answers"]
    assert (answers["prediction"] == table["churned"].to_list()).mean() > 0.9


@pytest.mark.parametrize("name", [name for name in PAGES if commands(name) or blocks(name, "yaml")])
def test_commands_and_settings_exist(name):
    known = typer.main.get_command(app).commands
    for command, *arguments in commands(name):
        given = known[command].make_context(command, arguments).params
        settings_from(None, given.get("assignments"))
    for block in blocks(name, "yaml"):
        make_settings(yaml.safe_load(block))


@pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
