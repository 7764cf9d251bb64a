import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import mlflow
import pandas as pd
import polars as pl
import pytest
import requests
from polars.testing import assert_frame_equal

from tabgraph.runtime.tether import free_port
from tabgraph.tracking.packaging import package

WITHOUT_TRAINING_LIBRARIES = """
import sys, mlflow, pandas
sys.modules |= dict.fromkeys(["boto3", "dask", "distributed", "optuna", "prefect", "psycopg"])
model = mlflow.pyfunc.load_model(sys.argv[1])
model.predict(pandas.DataFrame({"spend": [1], "visits": [2], "plan": ["basic"]}))
print(sys.modules["tabgraph.model.model"].__file__)
"""
ROWS = pl.DataFrame(
    {
        "id": ["a", "b", "c", "d", "e"],
        "spend": [12.5, None, 99.0, 40.0, 55.1],
        "visits": [3, 20, None, 7, 15],
        "plan": ["007", "None", "never seen", None, "basic"],
    }
)


@pytest.fixture(scope="module")
def model(customers, planned):
    settings = {"preset": "fast", "data": {"target": "churned", "key": "id"}}
    return planned(customers(400), settings)[0].model


@pytest.fixture(scope="module")
def packaged(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("packaged")
    model.save(folder / "saved")
    package(model, folder / "saved", folder / "mlflow")
    return folder / "mlflow"


def assert_same(found, expected):
    assert_frame_equal(pl.DataFrame(found), expected, check_dtypes=False, abs_tol=1e-5)


def test_frames_of_any_types_get_the_models_own_answers(model, packaged):
    served = mlflow.pyfunc.load_model(str(packaged))
    rows = ROWS.to_pandas().astype({"plan": "category", "visits": "Int64"})
    assert_same(served.predict(rows), model.predict(ROWS))
    lone = pd.DataFrame({"spend": [40], "visits": [7], "plan": [float("nan")]})
    assert_same(served.predict(lone), model.predict(ROWS[3].drop("id")))
    with pytest.raises(mlflow.MlflowException, match="visits"):
        served.predict(rows.drop(columns="visits"))
    assert not [*packaged.rglob("*.pkl"), *packaged.rglob("*.pt")]


def test_only_the_owner_can_reveal_training_rows(packaged, monkeypatch):
    served, keys = mlflow.pyfunc.load_model(str(packaged)), r'"c\d+"'

    def explanations():
        return served.predict(ROWS.to_pandas(), {"explain": True})["explanation"]

    assert not explanations().str.contains(keys).any()
    monkeypatch.setenv("TABGRAPH_REVEAL_TRAINING_ROWS", "1")
    assert explanations().str.contains(keys).all()


def test_the_model_brings_its_own_code(packaged, spawn):
    assert "tabgraph" not in (packaged / "requirements.txt").read_text()
    command = ("-c", WITHOUT_TRAINING_LIBRARIES, packaged)
    with spawn("python", *command, stdout=subprocess.PIPE, cwd=packaged) as process:
        assert process.communicate()[0].startswith(str(packaged))


def test_concurrent_json_and_csv_requests(model, packaged, spawn, eventually):
    port = free_port()
    url = f"http://127.0.0.1:{port}"

    def is_up():
        with suppress(requests.ConnectionError):
            return requests.get(f"{url}/ping").ok

    def ask(number):
        row = ROWS[number % len(ROWS)]
        kind, body = "text/csv", row.write_csv()
        if number % 2:
            kind, body = "application/json", json.dumps({"dataframe_records": row.to_dicts()})
        answer = requests.post(f"{url}/invocations", body, headers={"Content-Type": kind})
        assert answer.ok, answer.text
        return answer.json()["predictions"][0]

    serve = ("models", "serve", "-m", packaged, "--env-manager", "local", "-p", port)
    with spawn("mlflow", *serve), ThreadPoolExecutor(8) as pool:
        eventually(is_up)
        assert_same(list(pool.map(ask, range(40))), pl.concat([model.predict(ROWS)] * 8))
