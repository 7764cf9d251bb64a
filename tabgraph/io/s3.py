"""Copying objects from and to S3."""

import errno
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow.fs
from fsspec.implementations.arrow import ArrowFSWrapper

from tabgraph.errors import InputError
from tabgraph.io.files import find_files
from tabgraph.redaction import redacted

_LASTING = r"(?i)access_?denied|no_?such|invalid|signature|credentials|not found|status 40[0134]"


def download(url: str, folder: Path) -> Path:
    """Copy an object, or those under a prefix or matching a glob, and return where they are."""
    path = url.removeprefix("s3://")
    with _client(url) as client:
        # boto3 knows the endpoint from the environment or the profile. Amazon's goes by region.
        place = {"region": client.meta.region_name, "endpoint_override": client.meta.endpoint_url}
        if re.fullmatch(r"https://s3[.\w-]*\.amazonaws\.com", client.meta.endpoint_url):
            place = {"region": pyarrow.fs.resolve_s3_region(path.partition("/")[0])}
        store = ArrowFSWrapper(pyarrow.fs.S3FileSystem(**place), skip_instance_cache=True)
        root, keys = find_files(store, path)
        if not keys:
            raise InputError(f"There is no object at {redacted(url)}.")
        for key in keys:
            file = folder.joinpath(*(step for step in key[len(root) :].split("/") if step != ".."))
            file.parent.mkdir(parents=True, exist_ok=True)
            store.get_file(key, str(file))
    return file if keys == [path] else folder


@contextmanager
def uploaded(url: str) -> Iterator[Path]:
    """Yield a path to write a file at, which becomes the object only on success."""
    with tempfile.TemporaryDirectory(prefix="tabgraph-") as folder:
        yield (draft := Path(folder, Path(url).name))
        with _client(url) as client:
            client.upload_file(str(draft), *url.removeprefix("s3://").split("/", 1))


@contextmanager
def _client(url: str) -> Iterator[Any]:
    """A boto3 client. While it is in use, a fault that may pass is raised as ConnectionError."""
    import boto3
    from botocore.exceptions import BotoCoreError

    try:
        yield boto3.client("s3")
    except (OSError, pyarrow.ArrowInvalid, BotoCoreError, boto3.exceptions.Boto3Error) as error:
        if getattr(error, "errno", None) == errno.ENOSPC:
            raise
        reason = re.split("AWS Error |An error occurred ", str(error))[-1].partition("\n")[0]
        lasting = isinstance(error, ValueError | FileNotFoundError) or re.search(_LASTING, reason)
        message = f"Cannot reach {redacted(url)}: {reason.rstrip('.')}."
        raise (InputError if lasting else ConnectionError)(message) from None
