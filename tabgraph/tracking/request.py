"""What can be known of a run, and refused, before any server starts."""

import logging
from pathlib import Path

from tabgraph.config import Settings
from tabgraph.config.run import default_name
from tabgraph.errors import InputError
from tabgraph.io.sources import check_source, is_local, training_rows


def model_name(settings: Settings) -> str:
    if settings.name:
        return settings.name
    _require_source_and_target(settings)
    return default_name(str(settings.source), settings.data.target or "recommender")


def check_request(settings: Settings) -> None:
    """A remote source is left to the flow, which tries again if it cannot be reached."""
    _require_source_and_target(settings)
    check_source(str(settings.source), settings.query)
    if is_local(str(settings.source)):
        # The run reads the table again, and warns then.
        logging.disable(logging.WARNING)
        try:
            training_rows(settings, Path())
        finally:
            logging.disable(logging.NOTSET)


def _require_source_and_target(settings: Settings) -> None:
    if settings.source is None:
        raise InputError("Name the table: give TABLE, or 'source' in the settings file.")
    if not (settings.data.target or settings.recommender.user or settings.recommender.item):
        raise InputError("Name the column to predict: give --target, or 'data.target'.")
