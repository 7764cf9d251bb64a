"""Columns as nodes: Table2Graph as published, and the default."""
