"""What this machine keeps so as to work it out once: file digests, pixels and features."""
