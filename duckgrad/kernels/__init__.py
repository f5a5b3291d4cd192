"""The kernel IR: loops that every device can run, and their meaning."""
