"""What a table means: its columns, its task, its encoding as arrays, and its folds."""
