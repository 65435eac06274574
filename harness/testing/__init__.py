"""The contract tests that every method, dataset and backbone must pass, a plugin's too."""
