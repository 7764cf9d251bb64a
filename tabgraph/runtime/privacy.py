"""Closing folders that hold rows to other accounts."""

import stat
from contextlib import suppress
from pathlib import Path


def keep_private(path: Path) -> None:
    """Close a file or folder to everyone else. One whose setgid bit is set stays its group's.

    A public folder such as /tmp is left as it is.
    """
    mode = stat.S_IMODE(path.stat().st_mode)
    others = stat.S_IRWXO | (0 if mode & stat.S_ISGID else stat.S_IRWXG)
    if mode & others and not mode & stat.S_ISVTX:
        _set_mode(path, mode & ~others)


def give_to_group(folder: Path) -> None:
    """Open a folder to its group, which what is made in it inherits, and close it to the rest."""
    _set_mode(folder, stat.S_ISGID | stat.S_IRWXU | stat.S_IRWXG)


def _set_mode(path: Path, mode: int) -> None:
    with suppress(OSError):  # It may be another account's, or on a file system without modes.
        path.chmod(mode)
