"""Rows as nodes: the GCN as published, and the default."""
