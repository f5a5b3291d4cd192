import numpy as np
from scipy import spatial
from scipy.spatial import distance
from scipy.spatial.transform import Rotation, Slerp

from tests.samples.sample import Sample, between, positive, signed

A, B, W = signed(4, 3), signed(5, 3, seed=1), positive(3)
WEIGHTED = ("euclidean", "sqeuclidean", "cityblock", "chebyshev", "cosine", "correlation")
WEIGHTED += ("canberra", "braycurtis")
FIXED_TREE = spatial.cKDTree(B)


def turned(f, *args, **kwargs):
    return f(*args, **kwargs).as_quat()


def of_rotvec(f, rotvec, *args, **kwargs):
    found = f(Rotation.from_rotvec(rotvec), *args, **kwargs)
    return found.as_quat() if isinstance(found, Rotation) else found


def aligned(f, *args):
    rotation, residual = f(*args)
    return rotation.as_quat(), residual


SAMPLES = [
    Sample(distance.cdist, A, B),
    *(Sample(distance.cdist, A, B, metric, w=W) for metric in WEIGHTED),
    Sample(distance.cdist, A, B, "minkowski", p=3),
    Sample(distance.cdist, A, B, "minkowski", p=np.array(2.5), w=W),
    Sample(distance.cdist, A, B, "seuclidean"),
    Sample(distance.cdist, A, B, "mahalanobis", VI=np.eye(3) + 0.1 * signed(3, 3)),
    Sample(distance.cdist, abs(A), abs(B), "jensenshannon"),
    Sample(distance.cdist, A[:2], B[:2], lambda u, v: np.sum(np.sin(u - v))),
    *(Sample(distance.pdist, B, metric) for metric in ("euclidean", "cos", "mahalanobis")),
    Sample(distance.squareform, positive(6)),
    Sample(distance.squareform, signed(4, 4), checks=False),
    Sample(distance.euclidean, A[0], B[0]),
    Sample(distance.cosine, A[0], B[0]),
    Sample(spatial.distance_matrix, A, B),
    Sample(spatial.KDTree, A, B).through(lambda f, a, b: f(a).query(b, k=2)),
    Sample(spatial.KDTree, abs(A), abs(B[0])).through(
        lambda f, a, x: f(a, boxsize=2.1).query(x, p=1)
    ),
    Sample(spatial.cKDTree, A, B).through(lambda f, a, b: f(a).query(b, [1, 3])),
    Sample(spatial.cKDTree, A).through(lambda _, a: FIXED_TREE.query(a)),
    Sample(Rotation.from_rotvec, A).through(turned),
    Sample(Rotation.from_rotvec, np.zeros(3)).through(turned),
    Sample(Rotation.from_quat, signed(2, 4), scalar_first=True).through(turned),
    Sample(Rotation.from_matrix, Rotation.from_rotvec(A).as_matrix()).through(turned),
    Sample(Rotation.from_matrix, np.eye(3) + 0.2 * signed(3, 3)).through(turned),
    Sample(Rotation.from_matrix, np.eye(3)).through(turned),
    Sample(Rotation.from_euler, "zyx", 40 * A, degrees=True).through(turned),
    Sample(Rotation.from_euler, "X", np.array(0.3)).through(turned),
    Sample(Rotation.from_mrp, A).through(turned),
    Sample(Rotation.as_quat, 2 * A, canonical=True).through(of_rotvec),
    Sample(Rotation.as_matrix, signed(2, 2, 3)).through(of_rotvec),
    Sample(Rotation.as_rotvec, 2 * A).through(of_rotvec),
    Sample(Rotation.as_rotvec, np.zeros(3), degrees=True).through(of_rotvec),
    Sample(Rotation.as_euler, A, "ZYX").through(of_rotvec),
    Sample(Rotation.as_mrp, A).through(of_rotvec),
    Sample(Rotation.apply, A[0], B).through(of_rotvec),
    Sample(Rotation.apply, A, B[:4], inverse=True).through(of_rotvec),
    Sample(Rotation.inv, A).through(of_rotvec),
    Sample(Rotation.magnitude, A).through(of_rotvec),
    Sample(Rotation.mean, A / 3, positive(4)).through(of_rotvec),
    Sample(Rotation.__pow__, A, np.array(0.4)).through(of_rotvec),
    Sample(Rotation.__mul__, A, B[0]).through(
        lambda f, a, b: of_rotvec(f, a, Rotation.from_rotvec(b))
    ),
    Sample(Rotation.align_vectors, A, B[:4], positive(4)).through(aligned),
    Sample(Slerp, A, between(0, 3, 4))
    .through(lambda f, a, t: f(np.arange(4), Rotation.from_rotvec(a))(t).as_matrix())
    .unbatchable(),
]
