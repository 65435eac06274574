"""Which trial and checkpoint stand for a cell."""
