"""The error that a user can put right."""


class InputError(ValueError):
    """A mistake in a table, a setting or a model folder. Its message is one line that says why."""
