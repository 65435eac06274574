"""What each table says, in no particular format."""
