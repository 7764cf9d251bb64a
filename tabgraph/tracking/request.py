"""What can be known of a run, and refused, before any server starts."""

import logging
import tempfile
from pathlib import Path

from tabgraph.config import Settings
from tabgraph.config.run import default_name
from tabgraph.errors import InputError
from tabgraph.families import family_of
from tabgraph.io.sources import check_source, is_local, training_rows


def model_name(settings: Settings) -> str:
    if settings.name:
        return settings.name
    return default_name(_source(settings), str(family_of(settings).subject(settings)))


def check_request(settings: Settings) -> None:
    """A remote source is left to the flow, which tries again if it cannot be reached."""
    check_source(_source(settings), settings.query)
    schema = family_of(settings).schema(settings)
    if is_local(_source(settings)):
        # The run reads the table again, and warns then.
        logging.disable(logging.WARNING)
        try:
            with tempfile.TemporaryDirectory(prefix="tabgraph-") as scratch:
                training_rows(settings, Path(scratch), schema)
        finally:
            logging.disable(logging.NOTSET)


def _source(settings: Settings) -> str:
    if settings.source is None:
        raise InputError("Name the table: give TABLE, or 'source' in the settings file.")
    return settings.source
