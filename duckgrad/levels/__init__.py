"""One module for each kind of level: the tape, tangents, batches and traces."""
