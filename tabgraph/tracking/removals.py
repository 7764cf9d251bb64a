"""The keys of rows that must stay out of a model, as salted digests.

They are the tags of a registered model of their own, which every machine sees, and which outlives
the model's runs and versions.
"""

import secrets
from base64 import b64decode, b64encode
from collections import defaultdict
from dataclasses import replace

import numpy as np
import polars as pl

from tabgraph.data.digest import digest_text
from tabgraph.data.removed import Removed, are_removed, salted
from tabgraph.data.rows import spans
from tabgraph.errors import InputError
from tabgraph.families import load_model
from tabgraph.model.model import Model
from tabgraph.pipeline.workspace import fingerprint
from tabgraph.tracking.registry import Version
from tabgraph.tracking.runs import recent_runs
from tabgraph.tracking.store import artifact, client, run_files, suppress_existing, suppress_missing

PLAIN_KEYS = "removed-keys.parquet"  # the file of its run in which release 0.1.0 kept a removal
_DIGESTS_IN_A_TAG = 400  # A tag holds 5,000 characters.
_DESCRIPTION = "The rows that tabgraph keeps out of a model. Deleting this lets them back in."


def record_removal(model: str, run_id: str, column: str, keys: pl.Series) -> None:
    with suppress_existing():
        tags = {"salt": secrets.token_hex(8)}
        client().create_registered_model(_ledger(model), tags, _DESCRIPTION)
    digests = salted(digest_text(keys), _tags(model)["salt"])
    # The first part goes last, and so shows that all are there.
    for number, part in reversed(list(enumerate(spans(len(digests), _DIGESTS_IN_A_TAG)))):
        value = f"{b64encode(digests[part].tobytes()).decode()} {column}"
        client().set_registered_model_tag(_ledger(model), f"{run_id}.{number}", value)


def removed_keys(model: str) -> Removed:
    """Every key ever removed."""
    _digest_plain_keys(model)
    tags, columns = _tags(model), defaultdict(list)
    salt = tags.pop("salt", "")
    for value in tags.values():
        digests, _, column = value.partition(" ")
        columns[column].append(np.frombuffer(b64decode(digests), "<u8"))
    return {
        column: pl.Series(salt, np.unique(np.concatenate(columns[column]))) for column in columns
    }


def stamp_of(removed: Removed) -> str:
    """A fingerprint that changes with each removal."""
    return fingerprint(
        sorted((column, keys.to_numpy().tobytes()) for column, keys in removed.items())
    )


def model_holding(version: Version, removed: Removed) -> Model | None:
    """The version's model, if it may store a removed row."""
    if not removed or version.tags.get("removals") == stamp_of(removed):
        return None
    model = load_model(version.folder())
    if not (isinstance(model, Model) and model.graph):
        return None
    # A graph that knows its rows by another key, or by none, may hold any of them.
    keys = removed.get(str(model.settings.data.key))
    return model if keys is None or are_removed(model.graph.rows.digest, keys).any() else None


def cleared_of(model: Model, removed: Removed) -> Model:
    """The model without the removed rows."""
    if not model.graph or (keys := removed.get(str(model.settings.data.key))) is None:
        raise InputError("That version has no key to find the removed rows by.")
    rows = model.graph.rows
    cleared = model.holding([rows[~are_removed(rows.digest, keys)]])
    return replace(cleared, seen=model.seen[~are_removed(model.seen, keys)])


def _digest_plain_keys(model: str) -> None:
    runs = recent_runs(model, "tags.`tabgraph.removal` = 'recorded'", count=50_000)
    done = _tags(model) if runs else {}
    for run_id in (run.info.run_id for run in runs if f"{run.info.run_id}.0" not in done):
        if len(plain := pl.read_parquet(artifact(run_id, PLAIN_KEYS).read_bytes())):
            record_removal(model, run_id, plain["column"][0], plain["key"])
            run_files(run_id).delete_artifacts(PLAIN_KEYS)


def _tags(model: str) -> dict[str, str]:
    with suppress_missing():
        return dict(client().get_registered_model(_ledger(model)).tags)
    return {}


def _ledger(model: str) -> str:
    return f"{model} (removals)"  # No model's own name has brackets.
