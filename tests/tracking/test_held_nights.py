"""Nights on which the table changes, for good or ill, and what the checks and the gate do."""

import numpy as np
import polars as pl
import pytest

from tabgraph.model.model import Model
from tabgraph.tracking.registry import Registry
from tabgraph.tracking.store import client

QUICK = {
    "graph": {"metric": "euclidean"},
    "model": "gcn",
    "preset": "fast",
    "gcn": {"epochs": 6, "width": 32, "learning_rate": 0.01},
}
Y, DAY = pl.col("y"), pl.col("day")


def bookings(stop, start=0):
    """Rows of one endless table, 20 to a day, in which about 88% of `y` can be predicted."""
    a, b, c, kind, noise = np.random.default_rng(0).random((stop, 5)).T
    score = 2 * a + b + 0.5 * (kind < 0.3) + 0.17 * np.log(noise / (1 - noise))
    table = {
        "a": a,
        "b": b,
        "c": c,
        "kind": np.array(["web", "phone", "desk"])[(3 * kind).astype(int)],
    }
    table |= {"day": np.arange(stop) // 20, "y": (score > 1.65).astype(int)}
    return pl.DataFrame(table)[start:]


FRESH = bookings(22_000, 20_000)


@pytest.fixture
def tonight(night, name, tmp_path):
    """Train on these partitions. Without `time`, the table has no day and no key."""

    def run(*parts, accept_changes=False, checks=(), **data):
        for old in tmp_path.glob("parts/*"):
            old.unlink()
        (tmp_path / "parts").mkdir(exist_ok=True)
        for number, part in enumerate(parts):
            part = part if "time" in data else part.drop("day", strict=False)
            part.write_parquet(tmp_path / "parts" / f"{number}.parquet")
        given = {"name": name, "source": str(tmp_path / "parts"), "checks": dict(checks)}
        return night(QUICK, given, {"data": {"target": "y", **data}}, accept_changes=accept_changes)

    return run


@pytest.fixture
def champion(name):
    return lambda: Model.load(Registry(name).champion().folder())


def ends(outcome, state, *phrases):
    assert outcome.state == state, outcome.reason
    for phrase in phrases:
        assert phrase in outcome.reason
    return client().get_run(outcome.run_id).data.metrics


def accuracy(model, rows=FRESH):
    return (model.predict(rows)["prediction"] == rows["y"]).mean()


def test_a_new_segment_in_the_newest_rows_is_learned_that_night(tonight, champion):
    tonight(bookings(2_900), time="day")
    cancels = pl.when(pl.int_range(pl.len()) % 10 > 0).then(1).otherwise(0)
    segment = bookings(3_000, 2_900).with_columns(pl.col("a") / 2, kind=pl.lit("app"), y=cancels)
    ends(tonight(bookings(2_900), segment, time="day"), "promoted")
    later = FRESH.with_columns(day=151)
    app = champion().predict(later.with_columns(pl.col("a") / 2, kind=pl.lit("app")))
    assert app["probability_1"].mean() > 0.75
    assert accuracy(champion(), later) > 0.84


@pytest.mark.parametrize("leavers", [0, 30])
def test_customers_by_month_are_cut_by_time(leavers, tonight):
    table = bookings(3_900).with_columns(
        customer=pl.int_range(3_900) % 300, day=pl.int_range(3_900) // 300
    )
    table = table.filter((pl.col("customer") >= leavers) | (DAY < 4))
    for months in (12, 13):
        outcome = tonight(table.filter(months > DAY), time="day", group="customer")
        metrics = ends(outcome, "promoted", "passed the gate")
        assert 0.07 < metrics["valid_rows"] / metrics["rows"] < 0.25


@pytest.mark.parametrize("edit", [pl.col("c") + 1, pl.col("c").round(2)])
def test_rows_that_are_edited_every_night_do_not_favour_the_champion(edit, tonight):
    tonight(bookings(1_500))
    ends(tonight(bookings(1_700).with_columns(edit)), "promoted", "No held-out row compares")


def test_a_partition_that_is_delivered_seven_times(tonight, capsys):
    noisy = bookings(1_500).with_columns(y=Y ^ (pl.int_range(1_500) % 7 == 0).cast(int))
    metrics = ends(tonight(noisy[:700], *[noisy[700:]] * 7), "promoted")
    assert "4,800 rows repeat" in capsys.readouterr().err
    assert metrics["valid_blend_accuracy"] < 0.83
    ends(tonight(noisy), "promoted", "against the champion's")


@pytest.mark.parametrize("data", [{}, {"time": "day"}])
@pytest.mark.parametrize(("first", "spoil"), [(2_250, (1 - Y).alias("y")), (1_800, Y.shuffle(0))])
def test_broken_labels_in_the_newest_rows_hold_the_night(first, spoil, data, tonight):
    tonight(bookings(first), **data)
    broken = bookings(3_000, first).with_columns(spoil)
    held = tonight(bookings(first), broken, **data)
    ends(held, "stopped", "contradict", "--accept-changes", "'day' " if data else "rows ")
    named = int(held.reason.split("'day' " if data else "rows ")[1].split()[0].replace(",", ""))
    assert named * (20 if data else 1) == pytest.approx(first, abs=60)
    ends(tonight(bookings(3_000), **data), "promoted")


def test_labels_that_are_all_inverted_are_held_until_they_are_accepted(tonight, champion):
    tonight(bookings(1_500))
    inverted = bookings(1_500).with_columns(y=1 - Y)
    for _ in range(2):
        ends(tonight(inverted), "stopped", "contradict those that it learned from")
    ends(tonight(inverted, accept_changes=True), "promoted")
    assert accuracy(champion()) < 0.2


def test_a_world_that_has_turned_over_can_be_accepted(tonight):
    tonight(bookings(2_400), time="day")
    parts = bookings(2_400), bookings(3_000, 2_400).with_columns(y=1 - Y)
    ends(tonight(*parts, time="day", accept_changes=True), "promoted")


def test_values_in_another_unit_are_held_and_a_shift_is_learned(tonight):
    table = bookings(1_800).with_columns(y=10 * pl.col("a") + pl.col("b"))
    tonight(table[:1_500], time="day")
    for change, state in ((Y * 100, "stopped"), (Y + 2, "promoted")):
        ends(tonight(table[:1_500], table[1_500:].with_columns(change), time="day"), state)


def test_small_steps_of_missing_values_add_up(tonight):
    def with_gaps(share):
        return bookings(1_500).with_columns(a=pl.when(pl.col("c") >= share).then("a"))

    tonight(with_gaps(0))
    tonight(with_gaps(0.18), checks={"loss_tolerance": 9})
    ends(tonight(with_gaps(0.36)), "stopped", "'a' went from 0% to 3")
    ends(tonight(with_gaps(0.36), accept_changes=True), "promoted")
    assert tonight(with_gaps(0.4)).state != "stopped"


def test_the_newest_rows_may_have_no_label_yet(tonight):
    tonight(bookings(1_500), time="day")
    waiting = bookings(2_500, 1_600).with_columns(y=pl.lit(None, pl.Int64))
    metrics = ends(tonight(bookings(1_600), waiting, time="day"), "promoted", "passed the gate")
    assert metrics["gate_rows"] >= 300


@pytest.mark.parametrize("accepted", [False, True])
def test_a_new_column_that_gives_the_target_away(accepted, tonight):
    tonight(bookings(1_500))
    leaking = bookings(1_600).with_columns(refund=Y * 50.0)
    outcome = tonight(leaking, accept_changes=accepted)
    ends(outcome, "promoted") if accepted else ends(
        outcome, "stopped", "'refund' gives the target away"
    )
    ends(tonight(leaking, ignore=["refund"]), "promoted")


@pytest.mark.parametrize("frauds", [16, 24])
def test_a_few_frauds_that_are_ranked_well_are_enough(frauds, tonight):
    table = bookings(3_200).with_columns(risk=pl.col("a") + 0.1 * pl.col("c").shuffle(0))
    table = table.select("a", "b", y=(pl.col("risk").rank(descending=True) <= frauds).cast(int))
    for rows in (3_000, 3_200):
        ends(tonight(table[:rows]), "promoted")


def test_a_failing_champion_is_named_when_its_challenger_fails_too(tonight):
    tonight(bookings(1_500))
    elsewhere = bookings(3_500, 2_000).with_columns(Y.shuffle(0), kind=pl.lit("app"))
    ends(tonight(elsewhere), "rejected", "not clearly better", "The champion is failing too")


def test_a_new_class_is_named_and_left_out_of_the_comparison(tonight):
    tonight(bookings(1_500))
    novel = bookings(1_700, 1_500).with_columns(pl.col("c") + 1, y=pl.lit(2, pl.Int64))
    metrics = ends(tonight(bookings(1_500), novel), "promoted", "class 2 is new, with 200 rows")
    assert metrics["gate_shared_rows"] < metrics["gate_rows"] - 20


def test_one_stray_label_is_named(tonight, capsys):
    table = bookings(1_500).with_columns(Y.replace_strict({0: "No", 1: "Yes"}))
    tonight(table[:1_400])
    outcome = tonight(table[:-1], table[-1:].with_columns(y=pl.lit("Ye")))
    ends(outcome, "promoted", "'Ye' is new, with 1 row.")
    assert "Only one row has each of the classes 'Ye'" in capsys.readouterr().err


def test_new_and_unused_columns_are_not_required_of_callers(tonight, champion):
    table = bookings(2_000).with_columns(flat=1.5, hint=pl.col("a") + 0.1 * pl.col("c"))
    tonight(table[:1_500].drop("hint"))
    assert champion().schema.required == ["a", "b", "c", "kind"]
    for parts in ([table[:1_500].drop("hint"), table[1_500:1_800]], [table]):
        outcome = tonight(*parts)
        ends(outcome, "promoted", *["'hint'"] * (len(parts) == 2))
        assert champion().schema.required == ["a", "b", "c", "kind"]
        assert accuracy(champion()) > 0.84


def test_drift_is_measured_on_the_new_rows(tonight):
    tonight(bookings(2_800))
    parts = bookings(2_800), bookings(3_000, 2_800).with_columns(pl.col("c") * 3)
    ends(tonight(*parts, checks={"max_drift": 0.5}), "stopped", "'c' drifted")
    assert ends(tonight(*parts), "promoted")["largest_drift"] > 0.7


def test_one_held_out_group_is_too_little_to_judge(tonight):
    table = bookings(1_500).with_columns(shop=pl.int_range(1_500) % 3)
    ends(tonight(table, group="shop"), "promoted", "too little to judge")


def test_rollbacks_go_further_back_after_a_promotion_by_hand(tonight, cli, name):
    for rows in (600, 700, 800):
        tonight(bookings(rows), checks={"loss_tolerance": 9})
    cli("promote", name, 2)
    for expected in (3, 1):
        cli("rollback", name)
        assert Registry(name).champion().number == expected
    assert "No earlier champion" in cli("rollback", name, code=2).err


def test_an_update_is_judged_by_what_its_version_keeps(tonight, cli, name, champion, tmp_path):
    tonight(bookings(1_500))
    renamed = bookings(1_500).rename({"a": "alpha"})
    ends(tonight(renamed, accept_changes=True), "promoted")
    cli("rollback", name)
    for stop in (1_560, 1_620):
        bookings(stop, stop - 60).write_csv(tmp_path / "more.csv")
        assert "60 rows added" in cli("update", name, tmp_path / "more.csv").out
        cli("purge", name)
    assert len(champion().graph.rows) == 1_620

    bookings(1_800, 1_620).with_columns(y=1 - Y).write_csv(tmp_path / "more.csv")
    assert "contradict" in cli("update", name, tmp_path / "more.csv", code=3).out
    cli("update", name, tmp_path / "more.csv", "--accept-changes")
