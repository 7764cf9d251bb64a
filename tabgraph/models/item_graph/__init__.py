"""Items as nodes: the recommender."""
