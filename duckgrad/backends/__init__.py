"""What runs work on each kind of device, and the registry that finds it by name."""
