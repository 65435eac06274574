"""The functions behind the commands that need the training code."""
