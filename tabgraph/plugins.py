"""Classes by name: tabgraph's own, those that a program registers, and installed packages'."""

import hashlib
import sys
from importlib.metadata import entry_points
from pathlib import Path
from pkgutil import resolve_name
from uuid import uuid4

from tabgraph.errors import InputError


def source_digest(plugin: type) -> str:
    """A digest of the file that defines a class, so that a cache notices an edit to it."""
    file = getattr(sys.modules[plugin.__module__], "__file__", None)
    return hashlib.sha256(Path(file).read_bytes()).hexdigest() if file else uuid4().hex


class Plugins[T]:
    """A registry. Entries are "module:Class" until they are used, so that naming one is quick.

    Other packages add theirs as entry points of `group`.
    """

    def __init__(self, group: str, **built_in: str) -> None:
        self.group = group
        self._entries: dict[str, str | type[T]] = dict(built_in)

    def register(self, name: str, plugin: type[T]) -> None:
        """Make a class known by this name, in this process."""
        self._entries[name] = plugin

    def names(self) -> list[str]:
        """The built-in and registered names."""
        return list(self._entries)

    def require(self, name: str) -> None:
        """Refuse a name that is neither registered nor installed."""
        if name not in self._entries:
            installed = {found.name: found.value for found in entry_points(group=self.group)}
            if name not in installed:
                known = ", ".join([*self._entries, *installed])
                raise InputError(f"There is no {name!r} among {self.group}: {known}.")
            self._entries[name] = installed[name]

    def __getitem__(self, name: str) -> type[T]:
        self.require(name)
        entry = self._entries[name]
        return resolve_name(entry) if isinstance(entry, str) else entry
