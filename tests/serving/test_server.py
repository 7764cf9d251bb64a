import asyncio
import io
import shutil

import httpx
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tabgraph.serving.champion import Follower
from tabgraph.serving.server import Server
from tabgraph.tracking.registry import Registry
from tabgraph.tracking.runs import Run

ROWS = pl.DataFrame(
    {
        "id": [2**60 + 1, None, 3],
        "spend": [12.5, None, 99.0],
        "visits": [3, 20, None],
        "plan": ["007", "None", "never seen"],
    }
)


@pytest.fixture(scope="module")
def model(customers, planned):
    settings = {"model": "gcn", "preset": "fast", "gcn": {"epochs": 2}}
    return planned(customers(300), settings, {"data": {"target": "churned", "key": "id"}})[0].model


@pytest.fixture(scope="module")
def promote(model, tmp_path_factory):
    def promoted(name):
        model.save((folder := tmp_path_factory.mktemp("packaged")) / "data" / "model")
        version = Registry(name).register(Run.start(name, "train").id, folder, {})
        Registry(name).promote(version, None)
        return version

    return promoted


@pytest.fixture(scope="module")
def follower(promote):
    promote("served")
    return Follower("served")


def post(follower, *requests):
    """The answers to requests that are all sent at once."""

    async def send():
        transport = httpx.ASGITransport(Server(follower, 5_000, 10).app())
        async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as client:
            return await asyncio.gather(*(client.post("/invocations", **r) for r in requests))

    return asyncio.run(send())


def typed(content, kind):
    return {"content": content, "headers": {"Content-Type": kind}}


def records(rows, **more):
    return {"json": {"dataframe_records": rows, **more}}


def assert_same(answer, expected):
    found = pl.DataFrame(answer.json()["predictions"])
    assert_frame_equal(found, expected, check_dtypes=False, abs_tol=1e-5)


def test_every_form_of_request_gets_the_models_own_answer(follower, model):
    ROWS.write_parquet(parquet := io.BytesIO())
    *answers, csv, explained = post(
        follower,
        records([{"extra": {"a": []}, **row} for row in ROWS.rename(str.upper).to_dicts()]),
        {"json": {"dataframe_split": {"columns": ROWS.columns, "data": ROWS.rows()}}},
        {"json": {"inputs": ROWS.to_dict(as_series=False)}},
        {"json": {"instances": ROWS.to_dicts()}},
        typed(parquet.getvalue(), "application/vnd.apache.parquet"),
        typed(ROWS.drop("id").write_csv(), "text/csv; charset=UTF-8"),
        records(ROWS.to_dicts(), params={"explain": True, "unfamiliarity": True}),
    )
    for answer in answers:
        assert answer.json()["model_version"] == 1
        assert_same(answer, model.predict(ROWS))
    assert_same(csv, model.predict(ROWS.drop("id")))
    assert {"explanation", "unfamiliarity"} <= set(explained.json()["predictions"][0])


def test_a_request_is_answered_alike_alone_and_in_company(follower):
    spends = [1.5, 80.5, 40.5, "1.5", "70", "1,234", "12,5", "much", None]
    requests = [records([{"spend": spend, "visits": 9, "plan": "basic"}]) for spend in spends]
    for request, answer in zip(requests, post(follower, *requests), strict=True):
        (alone,) = post(follower, request)
        assert answer.status_code == alone.status_code
        if alone.is_success:
            assert_same(answer, pl.DataFrame(alone.json()["predictions"]))


async def endless():
    while True:
        yield b" " * 1_000


@pytest.mark.parametrize(
    ("request_", "status", "message"),
    [
        (records([{"spend": 1, "plan": "a"}]), 400, "'visits'"),
        (records([{"spend": 1, "visit": 1, "plan": "a"}]), 400, "Did you mean 'visit'?"),
        (records([{"colour": "red"}]), 400, "It has 'colour'"),
        (records([{"spend": [1], "visits": 1, "plan": "a"}]), 400, "one value a row"),
        (records([[1, 2, "a"]]), 400, "dataframe_records"),
        (records(ROWS.to_dicts(), params={"explain": "no"}), 400, "true or false"),
        (records(ROWS.to_dicts(), params={"interval": True}), 400, "is a number"),
        (records(ROWS.to_dicts(), params={"interval": 90}), 400, "between 0 and 1"),
        (records(ROWS.to_dicts(), params={"interval": 0.9}), 400, "predicts classes"),
        ({"json": {"dataframe_split": {"columns": ROWS.columns, "data": [[1]]}}}, 400, "whole"),
        (typed("{", "application/json"), 400, "JSON object"),
        (typed("a", "application/vnd.apache.parquet"), 400, "not a Parquet"),
        (typed("a", "text/plain"), 415, "text/csv"),
        (records(ROWS.to_dicts() * 4), 413, "10 rows"),
        (typed(" " * 5_001, "text/csv"), 413, "5,000 bytes"),
        (typed(endless(), "text/csv"), 413, "5,000 bytes"),
    ],
)
def test_a_bad_request_is_told_why(follower, request_, status, message):
    (answer,) = post(follower, request_)
    assert answer.status_code == status
    assert message in answer.json()["message"]


def test_it_keeps_serving_until_a_champion_can_be_loaded(promote, name, monkeypatch):
    promote(name)
    follower = Follower(name)

    def served():
        follower.refresh()
        return post(follower, records(ROWS.to_dicts()))[0].json()["model_version"]

    shutil.rmtree(promote(name).folder() / "encoder")
    assert (served(), follower.problem) == (1, "Version 2 will not load.")
    promote(name)
    with monkeypatch.context() as patch:
        patch.setattr(Registry, "champion", lambda _: 1 / 0)
        assert served() == 1
        assert "cannot be reached" in follower.problem
    assert (served(), follower.problem) == (3, "")
    Registry(name).delete(Registry(name).champion())
    assert served() == 3
