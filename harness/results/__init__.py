"""Stored records and what follows from them. No torch, no Ray."""
