"""Whether the versions that are still to come will fit."""

import shutil
from pathlib import Path

from tabgraph.tracking.registry import Registry, Version

_NIGHTS_OF_WARNING = 14
_MUCH = 100e9  # bytes on a server, whose disk cannot be seen


def want_of_room(registry: Registry, version: Version, saved: Path, keep: int | None) -> str:
    """A warning, or else nothing. `saved` is the version's model."""
    size = sum(file.stat().st_size for file in saved.rglob("*") if file.is_file())
    count, way_out = len(registry.versions()), f"{'Lower' if keep else 'Set'} keep_versions."
    if not (folder := version.local_folder()):
        if keep or count * size < _MUCH:
            return ""
        return f"The versions take over {_MUCH / 1e9:.0f} GB, and none is ever deleted. {way_out}"
    room = shutil.disk_usage(folder).free // size
    # A new version is written before the oldest is deleted.
    if room >= min(_NIGHTS_OF_WARNING, keep - count + 2 if keep else _NIGHTS_OF_WARNING):
        return ""
    return f"The disk has room for {room} more versions of {size / 1e6:,.0f} MB. {way_out}"
