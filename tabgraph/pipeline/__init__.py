"""The plan of steps from a table to a model, and the cache of their outputs."""
