"""The similarity graph over rows: metric, search, sparsifiers and sampling."""
