"""Means over seeds, their uncertainty, and the tests behind verdicts. It reads no file."""
