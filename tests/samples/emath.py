import numpy as np

from tests.samples.sample import Sample, between, complexes, integers, positive, signed

# The dtype of each result depends on the values.
SAMPLES = [
    sample.unbatchable()
    for sample in (
        *(
            Sample(getattr(np.emath, name), x)
            for name in ("sqrt", "log", "log2", "log10", "arccos", "arcsin", "arctanh")
            for x in (between(0.1, 0.9, 3), np.array([-1.6, -0.4, 0.5, 1.8]))
        ),
        Sample(np.emath.sqrt, complexes(3)),
        Sample(np.emath.logn, 2 + positive(4), signed(4)),
        Sample(np.emath.power, signed(4), signed(4, seed=1)),
        Sample(np.emath.power, integers(1, 5, 4), -2),
    )
]
