"""The primitives that hold a whole graph, and how transforms pass through them."""
