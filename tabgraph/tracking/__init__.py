"""MLflow: runs, registered versions, what may become champion, and the served model."""
