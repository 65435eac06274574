"""From a dataset's examples to checked, decoded and split arrays."""
