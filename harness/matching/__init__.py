"""Match tables, the representation bank, matching losses and stable-feature metrics."""
