#!/usr/bin/env python3
"""Time the sparse Jacobian of a bundle adjustment, beside SciPy's sparse finite differences."""

from functools import partial

import numpy as np
from scipy import sparse
from scipy.optimize._numdiff import approx_derivative, group_columns
from timing import once, seconds

import duckgrad as dg

CAMERAS, POINTS, SIGHTINGS = 100, 20_000, 100_000


def rotate(points, vectors):
    """Rodrigues' formula."""
    theta = np.linalg.norm(vectors, axis=1)[:, np.newaxis]
    with np.errstate(invalid="ignore"):
        axis = np.nan_to_num(vectors / theta)
    along = np.sum(points * axis, axis=1)[:, np.newaxis]
    cos, sin = np.cos(theta), np.sin(theta)
    return cos * points + sin * np.cross(axis, points) + along * (1 - cos) * axis


def project(points, cameras):
    """A camera has a rotation, a translation, a focal length and two radial distortions."""
    moved = rotate(points, cameras[:, :3])
    moved += cameras[:, 3:6]
    flat = -moved[:, :2] / moved[:, 2, np.newaxis]
    focal, k1, k2 = cameras[:, 6], cameras[:, 7], cameras[:, 8]
    square = np.sum(flat**2, axis=1)
    return flat * ((1 + k1 * square + k2 * square**2) * focal)[:, np.newaxis]


def residuals(x, camera_of, point_of, seen):
    cameras = x[: CAMERAS * 9].reshape(CAMERAS, 9)
    points = x[CAMERAS * 9 :].reshape(POINTS, 3)
    return (project(points[point_of], cameras[camera_of]) - seen).ravel()


def problem():
    rng = np.random.default_rng(0)
    cameras = rng.normal(
        [0, 0, 0, 0, 0, -10, 500, 0, 0], [*[0.3] * 6, 20, 0.01, 0.01], (CAMERAS, 9)
    )
    points = rng.normal(size=(POINTS, 3))
    camera_of = rng.integers(CAMERAS, size=SIGHTINGS)
    point_of = np.arange(SIGHTINGS) * POINTS // SIGHTINGS
    seen = project(points[point_of], cameras[camera_of]) + rng.normal(size=(SIGHTINGS, 2))
    return np.append(cameras, points), (camera_of, point_of, seen)


def pattern_by_hand(camera_of, point_of, seen):
    of_camera = camera_of[:, None] * 9 + np.arange(9)
    of_point = CAMERAS * 9 + point_of[:, None] * 3 + np.arange(3)
    columns = np.repeat(np.hstack([of_camera, of_point]), 2, axis=0).ravel()
    return sparse.csr_array((np.ones(columns.size), columns, np.arange(0, columns.size + 1, 12)))


def report():
    x, args = problem()
    jacobian = dg.jacobian(residuals, sparse=True)
    first = once(lambda: jacobian(x, *args))
    pattern = pattern_by_hand(*args)
    groups = group_columns(pattern)  # as least_squares finds them
    fewest = np.append(np.tile(np.arange(9), CAMERAS), np.tile(np.arange(9, 12), POINTS))
    pattern, known = pattern.tocsc(), {"args": args, "f0": residuals(x, *args)}

    def differences(groups):
        return approx_derivative(residuals, x, "2-point", sparsity=(pattern, groups), **known)

    found = jacobian(x, *args)
    error = abs(found - differences(groups)).max() / abs(found).max()
    assert error < 1e-5, error
    ours = seconds(lambda: jacobian(x, *args), 2)
    print(f"{found.shape[0]:,} residuals, {x.size:,} parameters, {found.nnz:,} entries")
    print(f"duckgrad: {ours * 1e3:.1f} ms; {first:.1f} s for the first call, with the pattern")
    for name, given in {"its own": groups, "the best": fewest}.items():
        theirs = seconds(partial(differences, given), 2)
        print(
            f"SciPy's differences, given the pattern and {name} {given.max() + 1} groups: "
            f"{theirs * 1e3:.0f} ms, {theirs / ours:.1f}x as long"
        )
    print(f"They differ by {error:.0e} of the largest entry.")


if __name__ == "__main__":
    report()
