"""dgbench's Python API."""
