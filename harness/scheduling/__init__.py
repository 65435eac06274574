"""What runs next, what stops, and whose weights are kept. No Ray."""
