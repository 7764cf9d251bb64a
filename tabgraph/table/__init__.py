"""From a file to arrays: reading, column types, splits and encoding."""
