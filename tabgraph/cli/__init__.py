"""The command line. Each command imports its libraries itself, so that `--help` is quick."""

from tabgraph.cli.app import main

__all__ = ["main"]
