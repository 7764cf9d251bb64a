"""What a run works with: threads and devices, Dask, Prefect, the console and alerts."""
