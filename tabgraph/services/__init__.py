"""Prefect's server and Dask's cluster: the user's own, or embedded ones that leave no trace."""
