import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import mlflow
import numpy as np
import pandas as pd
import polars as pl
import pytest
import requests
from mlflow.pyfunc import scoring_server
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


@pytest.fixture(scope="module")
def post(planned, tmp_path_factory):
    """Answers as MLflow's server does, by a model of shops whose ids a float cannot hold."""
    shops = 2**60 + np.arange(200) % 4
    rows = pl.DataFrame({"shop_id": shops, "kg": np.linspace(0, 5, 200), "y": shops % 2 * 99.5})
    data = {"target": "y", "task": "regression", "key": "n"}
    model = planned(rows.with_row_index("n"), {"preset": "fast", "data": data})[0].model
    folder = tmp_path_factory.mktemp("shops")
    model.save(folder / "saved")
    package(model, folder / "saved", folder / "mlflow")
    served = mlflow.pyfunc.load_model(str(folder / "mlflow"))

    def post(body):
        kind = "text/csv" if isinstance(body, str) else "application/json"
        text = body if isinstance(body, str) else json.dumps(body)
        answer = scoring_server.invocations(text, kind, served, served.metadata.get_input_schema())
        return json.loads(answer.response)["predictions"]

    return post


def test_an_answer_and_its_id_do_not_depend_on_the_batch(post):
    row = {"N": 2**60 + 7, "Shop ID": 2**60 + 1, "KG": 1.5}
    rows, (alone,) = [row, dict.fromkeys(row)], post({"dataframe_records": [row]})
    assert alone == {"prediction": pytest.approx(99.5, abs=9), "n": 2**60 + 7}
    for body in (
        {"dataframe_records": rows},
        {"instances": rows},
        {"inputs": {name: [value, None] for name, value in row.items()}},
        {"dataframe_split": {"columns": list(row), "data": [list(r.values()) for r in rows]}},
    ):
        first = post(body)[0]
        assert (first["prediction"], first["n"]) == (pytest.approx(alone["prediction"]), row["N"])
    with pytest.raises(mlflow.MlflowException, match="lost its last digits"):
        post({"dataframe_records": [row | {"Shop ID": 2.0**60}]})


def test_a_csv_request_is_read_as_a_file_is(post):
    shop = 2**60 + 1
    clean = post(f"shop_id,kg\n{shop},1.5\n")
    for text in (f"shop_id,kg\n{shop},1.5,\n", f"SHOP_ID;KG\n{shop};1,5"):
        assert post(text) == clean
    with pytest.raises(mlflow.MlflowException, match="The request, line 2 has 1 cells, not 2"):
        post(f"shop_id,kg\n{shop}\n")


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
