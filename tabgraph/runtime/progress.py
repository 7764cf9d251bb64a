"""How a stage tells its caller how far it has come."""

from collections.abc import Callable

Progress = Callable[[str, float], None]
"""Takes the name of the work, and the share of it that is done."""


def silent(name: str, done: float) -> None:
    """Report nothing."""
