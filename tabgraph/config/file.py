"""Settings files: YAML, with paths relative to the file and secrets from the environment."""

import os
import re
from pathlib import Path
from typing import Any

import yaml

from tabgraph.errors import InputError


def read_settings_file(file: Path) -> dict[str, Any]:
    try:
        content = yaml.safe_load(file.read_bytes()) or {}
    except OSError as error:
        raise InputError(f"Cannot read {str(file)!r}: {error.strerror}.") from None
    except yaml.YAMLError as error:
        # YAML's own message quotes the line, which may hold a password.
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}" if mark else ""
        raise InputError(f"{str(file)!r} is not valid YAML{place}.") from None
    if not isinstance(content, dict):
        raise InputError(f"{str(file)!r} must hold lines of the form `setting: value`.")
    for section in (content, content.get("scoring")):
        for name in ("source", "out", "workspace", "webhook"):
            if isinstance(section, dict) and isinstance(section.get(name), str):
                section[name] = located(_expanded(section[name]), file.parent)
    return content


def located(address: str, folder: Path) -> str:
    """Make a path absolute, so that it means the same to a scheduled run and to a worker."""
    if address.startswith("sqlite:///"):
        return "sqlite:///" + located(address.removeprefix("sqlite:///"), folder)
    return address if "://" in address else str((folder / Path(address).expanduser()).absolute())


def _expanded(text: str) -> str:
    try:
        return re.sub(r"\$\{(\w+)\}", lambda match: os.environ[match[1]], text)
    except KeyError as error:
        raise InputError(f"The environment variable {error.args[0]} is not set.") from None
