import numpy as np

from tests.samples.sample import Fixed, Sample, complexes, gappy, integers, positive, signed

METHODS = """inverted_cdf averaged_inverted_cdf closest_observation interpolated_inverted_cdf hazen
    weibull linear median_unbiased normal_unbiased lower higher midpoint nearest""".split()  # noqa: SIM905
LEVELS = np.array([0.07, 0.43, 0.81])
HOLLOW = np.array([[2.0, np.nan, -1.0], [np.nan, np.nan, np.nan]])
WEIGHTED = {"method": "inverted_cdf"}

SAMPLES = [
    *(
        sample
        for f, data in ((np.median, signed), (np.nanmedian, gappy))
        for sample in (
            Sample(f, data(7)),
            Sample(f, data(3, 4), axis=1),
            Sample(f, data(2, 3, 4), axis=(0, -1), keepdims=True),
            Sample(f, data(3, 4), 0, overwrite_input=True),
            Sample(f, integers(0, 9, 3, 4), axis=1),
            Sample(f, HOLLOW, axis=1),
        )
    ),
    Sample(np.median, complexes(6)),
    *(Sample(np.quantile, signed(6, 2), LEVELS, axis=0, method=m) for m in METHODS),
    *(Sample(np.nanquantile, gappy(3, 4), 0.4, 1, method=m) for m in ("hazen", "nearest")),
    *(
        sample
        for f, whole, data in (
            (np.quantile, 1, signed),
            (np.percentile, 100, signed),
            (np.nanquantile, 1, gappy),
            (np.nanpercentile, 100, gappy),
        )
        for sample in (
            Sample(f, data(7), 0.3 * whole),
            Sample(f, data(2, 3, 4), LEVELS * whole, axis=(2, 0), keepdims=True),
            Sample(f, data(3, 4), [0, whole], axis=-1),
            Sample(f, data(3, 4), LEVELS * whole, 1, weights=positive(3, 4), **WEIGHTED),
        )
    ),
    Sample(np.quantile, Fixed(signed(7)), LEVELS[:, None]).only_as_given(),
    Sample(np.quantile, integers(0, 20, 7), 0.35),
    Sample(np.quantile, signed(2, 3, 4), 0.6, (2, 0), weights=integers(0, 3, 4, 2), **WEIGHTED),
    Sample(np.nanquantile, HOLLOW, [0.2, 0.9], axis=1),
    Sample(np.nanquantile, HOLLOW, 0.7, axis=1, weights=positive(2, 3), **WEIGHTED),
]
