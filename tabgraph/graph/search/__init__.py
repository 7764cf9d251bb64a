"""Finding each row's nearest rows: an inverted file, and the scans over it."""
