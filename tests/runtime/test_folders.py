"""Who may open the folders that hold rows, and what is left of them after a fault."""

import os
import stat
from pathlib import Path

import pytest

from tabgraph.errors import Fault
from tabgraph.files import atomic
from tabgraph.model.folder import saving
from tabgraph.pipeline.workspace import Workspace
from tabgraph.runtime.environment import home


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize(
    ("before", "after"), [(None, 0o700), (0o755, 0o700), (0o2755, 0o2750), (0o1777, 0o1777)]
)
def test_the_state_folder_is_private(before, after, tmp_path, monkeypatch):
    monkeypatch.setenv("TABGRAPH_HOME", str(folder := tmp_path / "state"))
    if before:
        folder.mkdir()
        folder.chmod(before)
    assert mode(home()) == after
    if after & stat.S_IXOTH:
        assert {mode(folder / part) for part in ("artifacts", "prefect", "work")} == {0o700}


def test_a_shared_workspace_is_its_groups(tmp_path):
    with (workspace := Workspace(tmp_path / "shared" / "model")).claimed():
        assert mode(workspace.folder) == 0o2770
        assert mode(workspace.scratch()) & stat.S_IXGRP


@pytest.mark.parametrize(("part", "expected"), [("rows", 0o700), ("members", 0o755)])
def test_a_saved_model_is_private_if_it_holds_rows(part, expected, tmp_path):
    with saving(tmp_path / "model", "tabular", {}) as draft:
        (draft / part).mkdir()
    assert mode(tmp_path / "model") == expected


@pytest.mark.parametrize("failing", [{1}, {2}, {2, 3}])
def test_a_folder_survives_a_failure_to_replace_it(failing, tmp_path, monkeypatch):
    (tmp_path / "model" / "earlier").mkdir(parents=True)
    moves = iter(range(1, 9))

    def move(source, target):
        if next(moves) in failing:
            raise KeyboardInterrupt
        os.replace(source, target)  # noqa: PTH105

    monkeypatch.setattr(Path, "rename", move)
    monkeypatch.setattr(Path, "replace", move)
    with pytest.raises(KeyboardInterrupt), atomic(tmp_path / "model") as draft:
        draft.mkdir()
    (survivor,) = tmp_path.glob("*/earlier")
    assert survivor.parent.name == "model" or 3 in failing


def test_an_interrupted_clean_up_is_finished_by_the_next_run(tmp_path):
    for left in ("removing-1/rows", "stages/graph/removing-2/rows"):
        (tmp_path / "model" / left).mkdir(parents=True)
    with Workspace(tmp_path / "model").claimed():
        assert not list(tmp_path.rglob("rows"))


def test_the_wait_for_another_run_has_a_limit(tmp_path):
    workspace = Workspace(tmp_path / "model")
    with workspace.claimed(), pytest.raises(Fault, match="still holds"), workspace.claimed(0.05):
        pass
