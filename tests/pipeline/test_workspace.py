import os
import threading

import pytest

from tabgraph.pipeline.workspace import Workspace


def cached(workspace, step, key, compute):
    with workspace.attempt(workspace.output(step, key)) as draft:
        compute(draft)


def test_an_interrupted_stage_is_resumed_only_with_the_same_inputs(tmp_path):
    workspace, found = Workspace(tmp_path), []

    def interrupted(out):
        (out / "partition").touch()
        (out / ".writing-torn").mkdir()
        raise KeyboardInterrupt

    for inputs in ("same", "other"):
        with pytest.raises(KeyboardInterrupt):
            cached(workspace, "graph", "same", interrupted)
        cached(
            workspace, "graph", inputs, lambda out: found.append([f.name for f in out.iterdir()])
        )
        workspace.clear()
    assert found == [["partition"], []]


def test_runs_of_one_model_do_not_overlap(tmp_path, capsys, eventually):
    workspace, order = Workspace(tmp_path / "model"), []

    def second():
        with workspace.claimed():
            order.append("second")

    waiting = threading.Thread(target=second)
    with workspace.claimed():
        waiting.start()
        eventually(lambda: "Waiting" in capsys.readouterr().err, every=0.01)
        order.append("first")
    waiting.join()
    assert order == ["first", "second"]


def test_a_model_that_is_no_longer_trained_loses_its_caches(tmp_path):
    idle, recent, own = (Workspace(tmp_path / name) for name in ("idle", "recent", "own"))
    (tmp_path / "foreign" / "stages").mkdir(parents=True)
    for workspace in (idle, recent):
        with workspace.claimed():
            cached(workspace, "ingest", 1, lambda out: None)
    os.utime(idle.folder, (0, 0))
    with own.claimed():
        assert idle.is_empty()
        assert not recent.is_empty()
        assert (tmp_path / "foreign" / "stages").exists()
