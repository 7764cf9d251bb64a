"""The errors that are told in one line."""


class InputError(ValueError):
    """A mistake in a table, a setting or a model folder. Its message is one line that says why."""


class Fault(Exception):
    """Something outside has failed, such as a wait that ran out, and a retry would not help."""
