"""`dgbench init`: from a user's files to a first study."""
