"""A tensor that records nothing works in SciPy where an ndarray does, with no transform."""

import numpy as np
import pytest
from scipy import ndimage, sparse, spatial, special, stats
from scipy.sparse import linalg

import duckgrad as dg

CONSTANT = sparse.csr_array(2 * np.eye(3) + np.eye(3, k=1))
#: Each takes a vector, a matrix and some integers.
CALLS = {
    "diags_array": lambda v, a, i: sparse.diags_array(v),
    "diags": lambda v, a, i: sparse.diags(v, i[1]),
    "vector times sparse": lambda v, a, i: v @ CONSTANT,
    "scalar times sparse": lambda v, a, i: v[1] * CONSTANT / v[2],
    "scalar times matrix": lambda v, a, i: sparse.csr_matrix(CONSTANT) * v[1],
    "dense plus sparse": lambda v, a, i: (a + CONSTANT) + (CONSTANT - a),
    "power": lambda v, a, i: CONSTANT.power(v[1]),
    "cg": lambda v, a, i: linalg.cg(a, v)[0],
    "percentile": lambda v, a, i: stats.scoreatpercentile(v, v[2]),
    "query": lambda v, a, i: spatial.KDTree(a).query(v, k=i[2])[0],
    "jn_zeros": lambda v, a, i: special.jn_zeros(i[1], i[2]),
    "rotate": lambda v, a, i: ndimage.rotate(a, 10 * v[2]),
    "ufunc with no rule": lambda v, a, i: special.kelvin(v)[0],
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_tensor_gives_what_an_ndarray_does(call):
    given = np.array([1.0, 2.0, 3.0]), 3 * np.eye(3) + 1, np.arange(3)
    found, expected = call(*map(dg.tensor, given)), call(*given)
    if sparse.issparse(expected):
        assert type(found) is type(expected)
        found, expected = found.toarray(), expected.toarray()
    np.testing.assert_allclose(found, expected)


def test_a_gradient_is_not_dropped_outside_a_transform():
    x = dg.tensor([1.0, 2.0, 3.0], requires_grad=True)
    for call in (sparse.diags_array, lambda x: x @ CONSTANT, lambda x: CONSTANT * x[0]):
        with pytest.raises(dg.GradientLostError):
            call(x)


def test_other_code_sees_a_tensor():
    assert not isinstance(dg.ones(2), np.ndarray)
    assert dg.ones(2).__class__ is dg.Tensor
