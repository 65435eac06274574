"""What a training loop does besides its steps, where a trial asks for it."""
