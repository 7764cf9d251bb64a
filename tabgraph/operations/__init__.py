"""Work on registered models and large tables. Flows and the CLI call it; it needs no Prefect."""
