import numpy as np
from scipy import special

from tests.samples.sample import Sample, between, complexes, positive, signed

ORDERS = np.array([0, 1, 4])
REGULAR = special.spherical_jn, special.spherical_in
SPHERICAL = *REGULAR, special.spherical_yn, special.spherical_kn

SAMPLES = [
    Sample(special.lambertw, positive(4)),
    Sample(special.lambertw, between(-0.3, -0.1, 3), k=-1),
    Sample(special.lambertw, complexes(3), np.array([0, 1, -2])),
    *(Sample(f, ORDERS, 2 * signed(2, 3)) for f in SPHERICAL),
    *(Sample(f, ORDERS, 2 * signed(2, 3), derivative=True) for f in SPHERICAL),
    *(Sample(f, 2, complexes(3)) for f in SPHERICAL),
    *(Sample(f, ORDERS, np.zeros(3)) for f in REGULAR),
    Sample(special.sph_harm_y, 3, np.array([-3, 0, 1, 2]), between(0.1, 3, 4), signed(4)),
    Sample(special.sph_harm_y, 3, np.array([-3, 0, 1, 2]), between(3.3, 6, 4), signed(4)),
    Sample(special.sph_harm_y, 2, 0, np.array([0, np.pi]), signed(2)),
    *(Sample(f, positive(3), between(1, 4, 3), 2) for f in (special.jvp, special.yvp)),
    *(Sample(f, positive(3), between(1, 4, 3)) for f in (special.ivp, special.kvp)),
    *(Sample(f, 1.5, between(1, 4, 3)) for f in (special.h1vp, special.h2vp)),
    Sample(special.zeta, between(1.5, 4, 3), positive(3)),
    Sample(special.polygamma, ORDERS, positive(3)),
    Sample(special.comb, between(3, 8, 3), positive(3)),
    Sample(special.perm, between(3, 8, 3), positive(3)),
    Sample(special.factorial, positive(3)),
    Sample(special.multigammaln, between(2, 4, 3), 3),
    Sample(special.logsumexp, signed(2, 3), axis=1),
    Sample(special.logsumexp, signed(2, 3), b=positive(3)),
    Sample(special.softmax, signed(2, 3), axis=1),
    Sample(special.log_softmax, signed(2, 3), axis=1),
    Sample(special.softplus, signed(3)),
]
