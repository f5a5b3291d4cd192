"""Apple's GPUs, through metalcompute."""
