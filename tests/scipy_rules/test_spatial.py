"""Distances, rotations and trees, at the points and in the uses that the samples leave out."""

import numpy as np
import pytest
from scipy import spatial
from scipy.spatial import distance
from scipy.spatial.transform import Rotation

import duckgrad as dg
from duckgrad.scipy_rules.spatial import distances
from tests.oracles import assert_same
from tests.samples.sample import positive, signed

A, B = signed(6, 3), signed(7, 3, seed=1)
TREES = pytest.mark.parametrize("kind", [spatial.KDTree, spatial.cKDTree])
MODES = pytest.mark.parametrize("mode", [lambda f: f, dg.jit], ids=["eager", "jit"])


def differences(f, x, step=1e-6):
    shifts = step * np.eye(x.size).reshape(-1, *x.shape)
    return np.array([(f(x + dx) - f(x - dx)) / (2 * step) for dx in shifts])


def assert_slopes(f, x, mode=lambda f: f):
    value, found = mode(dg.value_and_grad(f))(x)
    assert_same(value, np.float64(f(x)), 1e-12)
    assert_same(found.ravel(), differences(f, x), 1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"w": positive(3)},
        {"metric": "minkowski", "p": 3},
        {"metric": "minkowski", "p": 1.5, "w": positive(3)},
        {"metric": "mahalanobis"},
        {"metric": "chebyshev"},
    ],
)
def test_the_distance_from_a_point_to_itself_has_no_slope(options):
    def total(x):
        return distance.cdist(x, x, **options).sum()

    assert_slopes(total, A)
    assert np.isfinite(dg.jvp(total, (A,), (B[:6],))[1])
    assert not dg.grad(lambda x: distance.cdist(x, A, **options)[0, 0])(A).any()


def test_a_squared_distance_keeps_its_curvature_at_zero():
    found = dg.hessian(lambda x: np.sum(distance.cdist(x[None], A[:1]) ** 2))(A[0])
    assert_same(found, 2 * np.eye(3))


def test_a_masked_nan_point_leaves_the_gradient_clean():
    gappy = np.concatenate([B, np.full((1, 3), np.nan)])
    found = dg.grad(lambda x: np.nansum(distance.cdist(x, gappy)))(A)
    assert_same(found, dg.grad(lambda x: distance.cdist(x, B).sum())(A))


def test_many_dimensions_take_their_slopes_from_products(monkeypatch):
    x, other = 1e3 + signed(4, 6), 1e3 + signed(3, 6, seed=1)

    def loss(x):
        return np.sin(distance.cdist(x, other)).sum() + np.sin(distance.pdist(x)).sum()

    transforms = dg.grad(loss), lambda x: dg.jvp(loss, (x,), (np.cos(x),))[1], dg.hessian(loss)
    wanted = [each(x) for each in transforms]
    monkeypatch.setattr(distances, "_MOST_HELD", 0)
    for each, want in zip(transforms, wanted):
        assert_same(each(x), want, 1e-10)


def test_a_metric_that_counts_has_scipys_value_and_no_slope():
    assert_slopes(lambda x: (distance.cdist(np.sign(x), np.sign(B), "hamming") * x[0, 0]).sum(), A)


@MODES
def test_squareform_checks_its_matrix(mode):
    with pytest.raises(ValueError, match="symmetric"):
        mode(dg.grad(lambda x: distance.squareform(x).sum()))(A[:3])


@pytest.mark.parametrize(
    "back",
    [
        lambda r: r,
        lambda r: Rotation.from_matrix(r.as_matrix()),
        lambda r: Rotation.from_euler("xyz", r.as_euler("xyz")),
        lambda r: Rotation.from_mrp(r.as_mrp()),
        lambda r: (r**0.5 * r**-0.5).inv() * Rotation.concatenate([r, r])[1],
    ],
)
@pytest.mark.parametrize("size", [0, 1e-9, 0.02, 0.04])
def test_a_round_trip_near_the_zero_rotation_is_the_identity(back, size):
    def trip(v):
        return back(Rotation.from_rotvec(v)).as_rotvec()

    assert_same(dg.jacobian(trip)(size * A[0]), np.eye(3), 1e-12)
    assert abs(dg.jacobian(dg.jacobian(trip))(size * A[0])).max() < 1e-12


def test_the_squared_magnitude_has_its_curvature_at_the_zero_rotation():
    found = dg.hessian(lambda v: Rotation.from_rotvec(v).magnitude() ** 2)(np.zeros(3))
    assert_same(found, 2 * np.eye(3))


@MODES
def test_constant_rotations_mix_with_those_that_record(mode):
    fixed = Rotation.from_rotvec(A)

    def loss(v):
        both = fixed * Rotation.from_euler("z", 0.3) * Rotation.from_rotvec([v[0], 0, v[1]])
        both[0] = Rotation.from_quat([*v, 1])
        return np.sin(both.apply(B[0]) + fixed[2].apply(v)).sum() + both[0].as_quat()[0]

    assert_slopes(loss, A[0], mode)


def test_a_compiled_call_sees_another_rotation():
    held = [Rotation.from_rotvec(A[0])]
    compiled = dg.jit(lambda v: held[0].apply(v))
    for rotvec in A:
        held[0] = Rotation.from_rotvec(rotvec)
        assert_same(compiled(B), held[0].apply(B))


def test_jit_takes_an_array_over_cythons_memory():
    matrices = Rotation.from_rotvec(A).as_matrix()
    assert_same(dg.jit(lambda v: matrices @ v)(B[0]), matrices @ B[0])


def test_rotations_give_scipys_errors_and_warnings():
    with pytest.raises(ValueError, match="zero norm"):
        dg.jit(lambda q: Rotation.from_quat(q).as_matrix())(np.zeros(4))
    with pytest.raises(ValueError, match="Non-positive determinant"):
        dg.grad(lambda m: Rotation.from_matrix(m).magnitude())(-np.eye(3))
    with pytest.warns(UserWarning, match="Gimbal lock"):
        dg.jit(lambda v: Rotation.from_rotvec(v).as_euler("zxz"))(np.zeros(3))
    with pytest.raises(dg.UnsupportedError, match="return_sensitivity"):
        dg.grad(lambda a: Rotation.align_vectors(a, B[:6], return_sensitivity=True)[1])(A)


@TREES
def test_a_compiled_query_finds_new_neighbours(kind):
    compiled = dg.jit(lambda a, b: kind(a).query(b, 2, distance_upper_bound=2.0))
    for a in (A, A[::-1].copy(), -A):
        for found, want in zip(compiled(a, B), kind(a).query(B, 2, distance_upper_bound=2.0)):
            assert_same(found, want)


@TREES
@MODES
def test_queries_of_indices_give_what_scipy_does(kind, mode):
    fixed = kind(B)

    def loss(x):
        tree = kind(x)
        assert isinstance(tree, kind)
        total = sum(np.sum((x[i] - x[j]) ** 2) for i, j in sorted(tree.query_pairs(2.5)))
        total += np.prod(x[tree.query_pairs(2.5, output_type="ndarray")], 1).sum()
        lists = [tree.query_ball_point(x[0], 2.5), *tree.query_ball_point(B, 2.0)]
        lists += fixed.query_ball_tree(tree, 2.0)
        total += sum(np.sin(x[each]).sum() for each in lists)
        total += sum(B[each].sum() * x[0, 0] for each in fixed.query_ball_point(x, r=2.0))
        total += sum(tree.sparse_distance_matrix(fixed, 2.0, output_type="dict").values())
        counts = tree.query_ball_point(x, 2.0, return_length=True).sum()
        return total + (counts + tree.count_neighbors(tree, 2.0)) * x[1, 1]

    assert_slopes(loss, A, mode)


def test_a_compiled_query_sees_a_changed_box():
    box = np.full(3, 2.1)

    def gaps(x):
        return spatial.KDTree(x, boxsize=box).query(x, 2)[0]

    compiled = dg.jit(gaps)
    for side in (2.1, 2.2, 5):
        box[:] = side
        assert_same(compiled(abs(A)), gaps(abs(A)))
    with pytest.raises(dg.UnsupportedError, match="boxsize"):
        dg.grad(lambda side: spatial.KDTree(abs(A), boxsize=side).query(B)[0].sum())(3.0)


def test_a_tree_names_the_output_that_it_lacks():
    with pytest.raises(dg.UnsupportedError, match="dok_matrix"):
        dg.grad(lambda x: spatial.KDTree(x).sparse_distance_matrix(spatial.KDTree(B), 1).sum())(A)
