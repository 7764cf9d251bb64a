"""Erasing removed keys from what lies outside the versions: caches, reports and messages."""

import ast
import json
import re
import sqlite3
import time
import warnings
from contextlib import closing, suppress
from functools import cache, partial
from pathlib import Path

from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository

from tabgraph.config import Settings
from tabgraph.data.digest import digest_text
from tabgraph.data.removed import Removed, are_removed
from tabgraph.pipeline.workspace import Workspace, tidy, workspace_root
from tabgraph.redaction import HIDDEN
from tabgraph.runtime.environment import home
from tabgraph.tracking.registry import Registry
from tabgraph.tracking.removals import PLAIN_KEYS, stamp_of
from tabgraph.tracking.runs import REPORT, Run, recent_runs
from tabgraph.tracking.store import run_files

_ALL = 50_000
_EVENT_SECONDS = 8  # Prefect writes a run's events down up to five seconds after they happen.
# What Python's `repr` puts between single quotes, and between double ones, which JSON escapes.
_QUOTED = {
    "'": re.compile(r"(?<=\W')(?:[^'\\\n]|\\.)+(?='(?!\w))"),
    '"': re.compile(r"""(?:(?<=\s")|(?<=\s\\"))[^"\n]*'[^"\n]*?(?=\\?")"""),
}


def clear_caches(name: str, settings: Settings) -> None:
    """Empty each workspace that the model has had here. It needs no room on the disk."""
    used = (run.data.tags.get("tabgraph.workspace") for run in recent_runs(name, count=_ALL))
    roots = {home() / "work", workspace_root(settings), *(Path(w).parent for w in used if w)}
    for root in roots:
        workspace = Workspace.under(root, name)
        if workspace.folder.exists():
            with workspace.claimed(settings.wait_limit):
                workspace.clear()
        tidy(root, every_scoring=True)


def erase_from_runs(name: str, removed: Removed) -> int:
    """Clear the runs that came before the last removal, and count the reports that are deleted."""
    versions, reports = {version.run_id for version in Registry(name).versions()}, 0
    stamp, erased = stamp_of(removed), cache(partial(_erased, removed))
    for run in recent_runs(name, count=_ALL):
        tags, files = run.data.tags, run_files(run.info.run_id)
        for tag, text in tags.items() if run.info.lifecycle_stage == "active" else ():
            if tag.startswith("tabgraph.") and erased(text) != text:
                Run(run.info.run_id).set_tags({tag: erased(text)})
        if tags.get("tabgraph.kind", "score") == "score" or tags.get("tabgraph.removals") == stamp:
            continue
        # A report names rows. Release 0.1.0 kept a model in its run, registered or not.
        doomed = {REPORT, PLAIN_KEYS} | (set() if run.info.run_id in versions else {"model"})
        for path in doomed & {entry.path for entry in files.list_artifacts()}:
            files.delete_artifacts(path)
            reports += path == REPORT
        if isinstance(files, LocalArtifactRepository):
            for torn in Path(files.artifact_dir).glob(".artifact.uploading.*"):
                torn.unlink()
    return reports


def erase_from_databases(name: str, removed: Removed) -> None:
    """Errors quote cells, and the embedded servers keep errors, in rows and in freed pages."""
    for run in recent_runs(name, f"tags.`tabgraph.reason` LIKE '%{HIDDEN}%'", 1):
        age = time.time() - (run.info.end_time or 0) / 1000
        time.sleep(max(0, _EVENT_SECONDS - abs(age)))
    for file in filter(Path.exists, (home() / "mlflow.db", home() / "prefect" / "prefect.db")):
        with closing(sqlite3.connect(file, timeout=120, isolation_level=None)) as database:
            database.create_function("erased", 1, cache(partial(_erased, removed)))
            columns = database.execute(
                "SELECT t.name, c.name FROM sqlite_master AS t, pragma_table_info(t.name) AS c "
                "WHERE t.type = 'table' AND NOT c.pk"
            )
            for table, column in columns.fetchall():
                cell = f'"{column}"'
                database.execute(
                    f'UPDATE "{table}" SET {cell} = erased({cell}) '
                    f"WHERE CASE WHEN typeof({cell}) = 'text' AND instr({cell}, char(39)) "
                    f"THEN {cell} != erased({cell}) END"
                )
            database.execute("VACUUM")
            if database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise TimeoutError(f"{file} is in use, and may still hold keys: purge again.")


def _erased(removed: Removed, text: str) -> str:
    """Hide each removed key that a message quotes, as it is or inside JSON."""

    def hide(quote: str, match: re.Match[str]) -> str:
        written, keys = [match[0]], [match[0]]
        with suppress(ValueError):
            written.append(json.loads(f'"{match[0]}"'))
        for spelling in written:
            with suppress(ValueError, SyntaxError), warnings.catch_warnings(action="ignore"):
                keys.append(str(ast.literal_eval(quote + spelling + quote)))
        found = any(are_removed(digest_text(keys), known).any() for known in removed.values())
        return HIDDEN if found else match[0]

    for quote, pattern in _QUOTED.items():
        text = pattern.sub(partial(hide, quote), text)
    return text
