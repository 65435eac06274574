"""Sentences, by their place in a report: `opening`, its `warnings`, `captions`, then `notes`."""
