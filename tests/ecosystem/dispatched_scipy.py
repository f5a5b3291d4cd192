"""Run by test_dispatching_libraries.py, with SCIPY_ARRAY_API=1."""

import numpy as np
import pytest
from scipy import cluster, fft, integrate, linalg, ndimage, signal, special, stats
from scipy.spatial.transform import RigidTransform, Rotation

import duckgrad as dg
from tests.ecosystem.comparison import GAPS, W, X, Y, assert_value, assert_value_and_gradient, like
from tests.scipy_rules.test_spatial import MODES, assert_slopes

USES = {
    "special": lambda x: special.expit(x) + special.digamma(x) * special.xlogy(x, x + 1),
    "special with a number": lambda x: special.betaln(x, 2.0) + special.polygamma(1, x),
    "logsumexp": lambda x: special.logsumexp(x, axis=0, b=like(x, Y)) + special.logsumexp(x),
    "softmax": lambda x: special.softmax(x, axis=1) * special.log_softmax(x, axis=0),
    "zscore": lambda x: stats.zscore(x) + stats.gzscore(x) + stats.zmap(x, x * x),
    "moments": lambda x: stats.skew(x) + stats.kurtosis(x) + stats.moment(x, 3) + stats.sem(x),
    "means": lambda x: stats.gmean(x) + stats.hmean(x) + stats.pmean(x, 3) + stats.variation(x),
    "trimmed": lambda x: stats.tmean(x, (0.5, 1.8)) + stats.tvar(x, (0.5, 1.8)),
    "circular": lambda x: stats.circmean(x) + stats.circvar(x),
    "describe": lambda x: stats.describe(x).variance,
    "entropy": lambda x: stats.entropy(x) + stats.entropy(x, like(x, Y)),
    "quantile": lambda x: stats.quantile(x, like(x, 0.3)),
    "pearsonr": lambda x: stats.pearsonr(x, like(x, Y)).statistic,
    "t test": lambda x: stats.ttest_ind(x, like(x, Y)).pvalue,
    "boxcox_llf": lambda x: stats.boxcox_llf(0.5, x),
    "trapezoid": lambda x: integrate.trapezoid(x, like(x, np.cumsum(W)), axis=0),
    "cumulative_trapezoid": lambda x: integrate.cumulative_trapezoid(x, dx=0.5, initial=0),
    "cumulative_simpson": lambda x: integrate.cumulative_simpson(x, dx=0.5),
    "fft": lambda x: fft.irfft(fft.rfft(x, axis=0) ** 2, axis=0) + fft.fftshift(fft.fftn(x)),
    "whiten": lambda x: cluster.vq.whiten(x),
    "rotation": lambda x: Rotation.from_rotvec(x).apply(like(x, Y)),
    "euler angles": lambda x: Rotation.from_euler("xyz", x / 2).inv().as_rotvec(),
    "composition": lambda x: (Rotation.from_mrp(x) * Rotation.from_rotvec(x[0, :])).as_matrix(),
    "rigid transform": lambda x: RigidTransform.from_translation(x[0, :]).apply(x),
}


@pytest.mark.parametrize("name", USES)
def test_a_gradient_flows_through(name):
    assert_value_and_gradient(USES[name])


def test_a_function_with_no_rule_still_gives_values():
    assert_value(special.cosdg, GAPS / 3)


@pytest.mark.parametrize("f", [special.cosdg, linalg.expm])
def test_a_function_that_converts_is_loud(f):
    with pytest.raises(dg.GradientLostError, match=r"duckgrad\.differentiable"):
        f(dg.tensor(X[:3] / 3, requires_grad=True))


BESIDE_NDARRAYS = {
    "special": lambda x: stats.beta.logcdf(0.3, x, Y),
    "pearsonr": lambda x: stats.pearsonr(x, Y).statistic,
    "special in a rule": lambda x: stats.yeojohnson(Y, x[0, 0]) + stats.poisson.cdf(2, x),
    "a rule that SciPy calls": lambda x: signal.filtfilt([0.5, 0.2], [1, 0.3], x.ravel()),
    "one rotation": lambda x: Rotation.from_rotvec(x[0]).mean().as_euler("xyz") * Y,
    "image": lambda x: ndimage.gaussian_filter(x, 0.7),
    "complex image": lambda x: abs(ndimage.gaussian_filter(x + 1j * Y, 0.7)),
}


@MODES
@pytest.mark.parametrize("name", BESIDE_NDARRAYS)
def test_a_transform_mixes_tensors_with_ndarrays(name, mode):
    assert_slopes(lambda x: np.sum(BESIDE_NDARRAYS[name](x) ** 2), X, mode)
