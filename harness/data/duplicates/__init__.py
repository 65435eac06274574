"""Finds the examples that are copies of others, exact or near, from their inputs."""
