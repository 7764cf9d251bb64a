"""Sources, formats and writing: from bytes to a typed frame, and back."""
