"""The primitives that hold whole graphs, and how transforms pass through them."""
