"""Affine transforms and rotations by a matrix or an angle that is a tensor."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from scipy import ndimage, special

from duckgrad import twins
from duckgrad.core import host
from duckgrad.core.values import Array
from duckgrad.dispatch.operands import as_tensor
from duckgrad.dtypes import FLOAT64
from duckgrad.primitives.sorting import borrowed
from duckgrad.scipy_rules.ndimage.complexes import by_parts
from duckgrad.twins import exposure
from duckgrad.twins.calls import rule_for, step_for
from duckgrad.twins.steps import Args, Keywords, Step, calling


@rule_for(ndimage.affine_transform)
def _affine(callee: object, args: Args, kwargs: Keywords) -> Step | None:
    """Check the last row of a homogeneous matrix with no branch on its values, and drop it."""
    given = dict(zip(("input", "matrix"), args)) | kwargs
    if "input" in given and exposure.any_followed([given.get("matrix")]):
        image, matrix = given.pop("input"), as_tensor(twins.read(given.pop("matrix")))
        n = image.ndim if hasattr(image, "ndim") else as_tensor(twins.read(image)).ndim
        if matrix.shape == (n + 1, n + 1):
            message = f"The last row of a homogeneous matrix must be {[0] * n + [1]}"
            host.alert(matrix[n] != np.eye(n + 1)[n], message=message, category=ValueError)
            return step_for(callee, (image, matrix[:n], *args[2:]), given)
    return by_parts(callee, args, kwargs)


def _rotated(
    input: Array,
    angle: Array,
    axes: Sequence[int] = (1, 0),
    reshape: bool = True,
    output: Any = None,
    *more: Any,
    **options: Any,
) -> Array:
    """With `reshape`, the shape of the result depends on the angle, so that reads its value."""
    image: Array = as_tensor(twins.read(input))
    angle = as_tensor(twins.read(angle), FLOAT64)
    if len(axes := sorted(normalize_axis_tuple(tuple(axes), image.ndim))) != 2:
        raise ValueError("axes should contain exactly two values")
    cos = borrowed(host.call_steady(special.cosdg, angle), np.cos(np.deg2rad(angle)))
    sin = borrowed(host.call_steady(special.sindg, angle), np.sin(np.deg2rad(angle)))
    matrix, image = as_tensor([[cos, sin], [-sin, cos]]), np.moveaxis(image, axes, (-2, -1))
    old = np.array(image.shape[-2:])
    new = np.array([int(n + 0.5) for n in abs(matrix.detach()) @ old]) if reshape else old
    offset = (old - 1) / 2 - matrix @ ((new - 1) / 2)
    is_array = hasattr(output, "ndim") and not isinstance(output, type | np.dtype)
    given = matrix, offset, tuple(map(int, new)), output.dtype if is_array else output, *more
    planes = [
        twins.read(twins.call(ndimage.affine_transform, plane, *given, **options))
        for plane in image.reshape(-1, *old)
    ]
    found = np.moveaxis(np.stack(planes).reshape(*image.shape[:-2], *new), (-2, -1), axes)
    if is_array:
        twins.call(operator.setitem, output, ..., found)
    return output if is_array else found


@rule_for(ndimage.rotate)
def _rotate(callee: object, args: Args, kwargs: Keywords) -> Step | None:
    if not exposure.any_followed([*args[1:2], kwargs.get("angle")]):
        return None
    return calling(_rotated, args, kwargs)
