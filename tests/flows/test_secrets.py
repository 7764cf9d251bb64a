"""A secret is planted in each setting that can take one, which then fails."""

import os
import random
import string
import traceback
from urllib.parse import quote

import pytest
from prefect import get_client
from prefect.logging.handlers import APILogHandler

from tabgraph import redaction
from tabgraph.config import make_settings
from tabgraph.flows.score import score
from tabgraph.flows.train import train
from tabgraph.redaction import hidden, noted, redacted
from tabgraph.runtime.environment import home
from tabgraph.runtime.tether import free_port
from tabgraph.tasks import release
from tabgraph.tasks.scoring import score_with_champion
from tabgraph.tasks.training import check_cluster

SECRET = "planted7secret"
DOWN = f"127.0.0.1:{free_port()}"
QUERY = {"query": "SELECT 1"}
PLANTED = [
    {"source": f"postgresql://me:{SECRET}@{DOWN}/shop", **QUERY},
    {"source": f"postgresql://{DOWN}/shop?password=a@{SECRET}", **QUERY},
    {"source": f"s3://shop/table.csv?X-Amz-Signature={SECRET}"},
    {"source": "sqlite:///absent.db", "query": f"SELECT * FROM dblink('password={SECRET}')"},
    {"scheduler": f"tcp://me:{SECRET}@{DOWN}/"},
    {"webhook": f"http://{DOWN}/{SECRET}", "source": "absent.csv"},
    {"scoring": {"source": "table.csv", "out": f"postgresql://me:{SECRET}@{DOWN}/x", "table": "t"}},
    {"scoring": {"source": "table.csv", "out": f"s3://shop/p.csv?X-Amz-Signature={SECRET}"}},
    {"scoring": {"source": f"postgresql://me:{SECRET}@{DOWN}/x", "out": "p.csv", **QUERY}},
]


@pytest.fixture(autouse=True)
def nothing_known(monkeypatch):
    monkeypatch.setattr(redaction, "_known", {})


def test_any_password_is_hidden_in_its_address_and_out_of_it():
    draw = random.Random(0)
    for _ in range(300):
        head, tail = ("".join(draw.choices(string.ascii_letters, k=9)) for _ in range(2))
        password = head + "".join(draw.choices("@/?#:%&=' ", k=draw.randrange(3))) + tail
        for address in (
            f"postgresql://me:{password}@db:5432/shop",
            f"https://me:{quote(password, '')}@mlflow",
            f"postgresql://db:5432/shop?sslmode=require&password={password}",
            f"s3://shop/a.csv?X-Amz-Signature={password}",
        ):
            redaction._known.clear()
            noted(address)
            shown = redacted(address) + hidden(f"Cannot reach {address}: down")
            assert head not in shown and tail not in shown, address
    noted("postgresql://me:first-half@second-half@db/shop")
    assert hidden("No host 'second-half@db'") == "No host '***@db'"


@pytest.mark.parametrize(
    "text",
    [
        "postgresql://reader@db/shop",
        "s3://shop/day=0?/city=Oslo/*.csv",
        "http://127.0.0.1:5000/#/experiments/1?workflowType=machine_learning",
        "https://example.com:8080/@anna?page=2 and anna@example.com",
    ],
)
def test_other_text_stays_as_it_is(text, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", "postgres")
    assert hidden(text) == text


def test_no_planted_secret_is_shown_posted_or_stored(
    prefect_server, name, webhook, customers, capsys, caplog, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for task in (release.fetch_table, check_cluster, score_with_champion):
        monkeypatch.setattr(task, "retries", 0)
    customers(200).write_csv("table.csv")
    base = {"name": name, "source": "table.csv", "data": {"target": "churned"}, "model": "ridge"}
    base["webhook"], shown = os.environ["HOOK"], []
    train(make_settings(base))

    def fails(flow, given):
        with pytest.raises(Exception) as raised:
            flow(make_settings(base, given))
        shown.extend(traceback.format_exception(raised.value))

    for given in PLANTED:
        fails(score if "scoring" in given else train, given)
    with monkeypatch.context() as patch:
        patch.setenv("AWS_SECRET_ACCESS_KEY", f"{SECRET}/key")
        patch.setattr(release, "take_snapshot", lambda *_: {}[f"{SECRET}/key"])
        fails(train, {})
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", f"http://me:{SECRET}@{DOWN}")
        patch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        fails(train, {})

    assert len(webhook) == len(PLANTED) + 1
    assert f"http://***@{DOWN}" in webhook[-1]["reason"]
    APILogHandler().flush()
    with get_client(sync_client=True) as prefect:
        assert any("***" in str(run.state.message) for run in prefect.read_flow_runs())
    assert SECRET not in repr([shown, webhook, capsys.readouterr(), caplog.text])
    files = (file for file in home().rglob("*") if file.is_file())
    assert [file for file in files if SECRET.encode() in file.read_bytes()] == []


@pytest.mark.parametrize(
    "command",
    [
        f"status churn postgresql://me:{SECRET}@{DOWN}/shop",
        f"inspect postgresql:/me:{SECRET}@{DOWN}/shop",
        f"inspect https://{SECRET}@{DOWN}/table.csv",
        f"train table.csv --config s3://shop/a.yaml?X-Amz-Signature={SECRET}",
        f"train table.csv --set http://me:{SECRET}@{DOWN}",
        f"predict postgresql://me:{SECRET}@{DOWN}/shop table.csv --out p.csv",
    ],
    ids=lambda command: command.replace(DOWN, "down"),
)
def test_a_mistaken_command_shows_no_secret(command, cli):
    assert SECRET not in repr(cli(*command.split(), code=2))
