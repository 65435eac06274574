"""The built-in methods. Every module here is imported by the registry."""
