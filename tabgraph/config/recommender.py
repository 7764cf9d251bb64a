"""The item-graph recommender's settings."""

from tabgraph.config.section import Section


class RecommenderSettings(Section):
    """Setting `user` and `item` makes a run train a recommender."""

    user: str | None = None
    item: str | None = None
