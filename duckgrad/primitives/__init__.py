"""Each operation once: its value, derivatives, batching rule and kernel."""
