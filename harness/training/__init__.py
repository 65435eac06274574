"""One trial in plain PyTorch. Nothing here imports Ray."""
