"""Where a run gets its table, where it runs and how it is published."""

from tabgraph.config.section import Section


class RunSettings(Section):
    """The top-level settings that only flows use. None of them changes what a stage computes."""

    name: str | None = None
