"""How each primitive compiles. `table` has an entry for each; no pass names a primitive."""
