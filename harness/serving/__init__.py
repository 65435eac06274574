"""A trained model outside its study. No Ray, no training data, no network."""
