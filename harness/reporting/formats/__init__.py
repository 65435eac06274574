"""Tables and sentences as files. Nothing here works out a figure."""
