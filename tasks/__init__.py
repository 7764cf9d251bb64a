"""Prefect tasks: paths and settings in, paths out."""
