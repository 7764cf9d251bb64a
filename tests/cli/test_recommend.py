import polars as pl
import pytest

from tabgraph import ItemGraphRecommender


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Even users have three of the items 000 to 003, and odd users three of 010 to 013."""
    pairs = [(f"0{u}", f"0{u % 2}{(u // 2 + i) % 4}") for u in range(80) for i in range(3)]
    folder = tmp_path_factory.mktemp("recommend") / "model"
    ItemGraphRecommender(settings={"width": 8}).fit(*zip(*pairs, strict=True)).save(folder)
    return folder


def read(path):
    return pl.read_csv(path, infer_schema=False).select("user", "item", "rank").rows()


def test_every_user_gets_k_items(cli, saved, tmp_path):
    cli("recommend", saved, "--out", tmp_path / "top.csv", "-k", 2)
    top = read(tmp_path / "top.csv")
    assert len(top) == 160
    assert {row for row in top if row[2] == "1"} == {
        (f"0{u}", f"0{u % 2}{(u // 2 + 3) % 4}", "1") for u in range(80)
    }


def test_listed_users_keep_their_zeros_and_strangers_are_counted(cli, saved, tmp_path):
    users, out = tmp_path / "users.csv", tmp_path / "top.csv"
    users.write_text("user\n01\n1\n01\n")
    finished = cli("recommend", saved, "--out", out, "-k", 1, "--users", users)
    assert [row[0] for row in read(out)] == ["01", "1"]
    assert read(out)[0][1] == "013"
    assert "1 of them are unknown" in finished.out


def test_new_users_are_scored_from_their_histories(cli, saved, tmp_path):
    histories, out = tmp_path / "new.csv", tmp_path / "top.csv"
    histories.write_text("item;user\n010;Zoë\n011;Zoë\n013;Zoë\n999;Zoë\n", encoding="utf-8")
    finished = cli("recommend", saved, "--out", out, "-k", 1, "--histories", histories)
    assert "of 1 user to" in finished.out
    assert read(out) == [("Zoë", "012", "1")]


def test_mistakes_lose_nothing(cli, saved, tmp_path):
    users = tmp_path / "users.csv"
    users.write_text("customer\n01\n")
    for out, message in ((users, "would overwrite"), (tmp_path / "top.csv", "no column 'user'")):
        assert message in cli("recommend", saved, "--out", out, "--users", users, code=2).err
    assert users.read_text() == "customer\n01\n"
    assert not (tmp_path / "top.csv").exists()
