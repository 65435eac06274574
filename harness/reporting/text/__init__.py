"""The report's sentences, in no particular format."""
