"""Users' own Python files: reading, trusting and importing them."""
