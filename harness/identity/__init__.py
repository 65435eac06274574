"""What decides a result, and so when two trials, rows, datasets or backbones are the same."""
