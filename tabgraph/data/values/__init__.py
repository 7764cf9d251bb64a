"""How numbers, dates and labels are spelt as text, and how to read them."""
