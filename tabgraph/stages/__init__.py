"""The steps from a table to a model, shared by `fit` and the flows. Each writes one folder."""
