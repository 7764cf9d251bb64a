"""Keeping this machine's other accounts out of the embedded servers, which ask for no password.

Linux lists who owns each socket. Where the system does not say, everyone is let in.
"""

import asyncio
import os
import pwd
import stat
import sys
from contextlib import suppress
from pathlib import Path
from socket import inet_aton

from uvicorn.protocols.http.h11_impl import H11Protocol

from tabgraph.runtime.environment import home

_ESTABLISHED = "01"
_SHARED = stat.S_ISGID | stat.S_IXGRP


class OwnersOnly(H11Protocol):
    """An HTTP protocol for uvicorn that hangs up on whoever may not open the state folder."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        if not (self.client and self.server and _is_welcome(self.client, self.server[1])):
            transport.abort()


def _is_welcome(client: tuple[str, int], port: int | None) -> bool:
    address = f"{int.from_bytes(inet_aton(client[0]), sys.byteorder):08X}:{client[1]:04X}"
    for table in filter(Path.exists, (Path("/proc/net/tcp"), Path("/proc/net/tcp6"))):
        for _, local, remote, state, *rest in map(str.split, table.read_text().splitlines()):
            if local.endswith(address) and remote.endswith(f":{port:04X}"):
                # A socket that has been closed is listed as root's.
                return state == _ESTABLISHED and _may_open_home(int(rest[3]))
    return True


def _may_open_home(user: int) -> bool:
    if user in (0, os.geteuid()):
        return True
    with suppress(KeyError):
        folder, account = home().stat(), pwd.getpwuid(user)
        groups = os.getgrouplist(account.pw_name, account.pw_gid)
        return folder.st_gid in groups and folder.st_mode & _SHARED == _SHARED
    return False
