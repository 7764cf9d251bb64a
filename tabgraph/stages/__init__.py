"""The steps from a table to a model. Each reads folders and writes one; `fit` and flows share them."""
