"""Whether new inputs are like those that a model was trained on."""
