"""What can be known of a run, and refused, before any server starts."""

import logging

from tabgraph.config import DataSettings, Settings
from tabgraph.config.run import default_name
from tabgraph.errors import InputError
from tabgraph.families import family_of
from tabgraph.io.sources import WINDOW_NEEDS_TIME, check_source, is_local
from tabgraph.io.table import Table


def model_name(settings: Settings) -> str:
    if settings.name:
        return settings.name
    return default_name(_source(settings), str(family_of(settings).subject(settings)))


def check_request(settings: Settings) -> None:
    """Check the settings, and a local source's files and column names. Its rows are not read.

    A remote source is left to the flow, which tries again if it cannot be reached.
    """
    check_source(_source(settings), settings.query)
    schema = family_of(settings).schema(settings)
    if settings.window is not None and not settings.data.time:
        raise InputError(WINDOW_NEEDS_TIME)
    if is_local(_source(settings)):
        # The run opens the table again, and warns then.
        logging.disable(logging.WARNING)
        try:
            Table(
                _source(settings),
                settings.read,
                DataSettings() if schema else settings.data,
                schema,
            )
        finally:
            logging.disable(logging.NOTSET)


def _source(settings: Settings) -> str:
    if settings.source is None:
        raise InputError("Name the table: give TABLE, or 'source' in the settings file.")
    return settings.source
