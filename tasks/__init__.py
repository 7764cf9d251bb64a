"""Prefect tasks: thin wrappers that give the library's stages retries, caching and tracking."""
