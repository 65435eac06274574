"""One class for each kind of input. None imports torch until a network is fed."""
