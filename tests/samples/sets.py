import numpy as np

from tests.samples.sample import Sample, complexes, gappy, integers, signed

EVERYTHING = {"return_index": True, "return_inverse": True, "return_counts": True}


def repeating(f, x, *args, **kwargs):
    """Repeats that come from one input stay equal under finite differences."""
    return f(np.concatenate([x, x[1:3]]), *args, **kwargs)


def overlapping(f, x, **kwargs):
    return f(x[:5], x[:2:-1], **kwargs)


def ordered(f, *args, **kwargs):
    return np.sort(repeating(f, *args, **kwargs))


SAMPLES = [
    Sample(np.unique, signed(2, 3)),
    Sample(np.unique, complexes(5), return_counts=True).through(repeating),
    Sample(np.unique, signed(4, 2), **EVERYTHING).through(repeating),
    *(Sample(np.unique, signed(4, 3), axis=k, **EVERYTHING).through(repeating) for k in (0, -1)),
    *(Sample(np.unique, gappy(8), return_counts=True, equal_nan=e) for e in (True, False)),
    Sample(np.unique, integers(0, 4, 3, 3), return_inverse=True),
    Sample(np.unique_values, signed(5)).through(ordered),
    *(
        Sample(f, signed(4, 2)).through(repeating)
        for f in (np.unique_all, np.unique_counts, np.unique_inverse)
    ),
    *(
        sample
        for f in (np.intersect1d, np.setdiff1d, np.setxor1d, np.union1d, np.isin)
        for sample in (
            Sample(f, signed(8)).through(overlapping),
            Sample(f, integers(0, 9, 2, 4), integers(3, 12, 5)),
        )
    ),
    *(
        Sample(f, signed(8), assume_unique=True).through(overlapping)
        for f in (np.intersect1d, np.setdiff1d, np.setxor1d)
    ),
    Sample(np.intersect1d, signed(8), return_indices=True).through(overlapping),
    Sample(np.isin, integers(0, 9, 6), [1, 2, 3], invert=True, kind="table"),
]
if hasattr(np, "in1d"):
    SAMPLES.append(Sample(vars(np)["in1d"], integers(0, 9, 2, 3), [1, 2, 3], invert=True))
