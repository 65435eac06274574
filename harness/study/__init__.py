"""From a YAML file to the trials that it asks for."""
