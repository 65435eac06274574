"""The data check: what would make a figure wrong, found before anything is trained."""
