"""Closing folders that hold rows to other accounts."""

import os
import stat
from pathlib import Path


def keep_private(path: Path) -> None:
    """Close a file or folder to everyone else. One whose setgid bit is set stays its group's.

    Another account's is left as it is, and so is a public one such as /tmp.
    """
    found = path.stat()
    mode = stat.S_IMODE(found.st_mode)
    others = stat.S_IRWXO | (0 if mode & stat.S_ISGID else stat.S_IRWXG)
    if mode & others and found.st_uid == os.geteuid() and not mode & stat.S_ISVTX:
        path.chmod(mode & ~others)


def give_to_group(folder: Path) -> None:
    """Open a folder to its group, which what is made in it inherits, and close it to the rest."""
    if folder.stat().st_uid == os.geteuid():
        folder.chmod(stat.S_ISGID | stat.S_IRWXU | stat.S_IRWXG)
