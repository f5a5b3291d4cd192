"""`check_grad`: both modes of differentiation against finite differences."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from duckgrad import tracebacks
from duckgrad.core import devices, tensor, trees
from duckgrad.core.tensor import Tensor
from duckgrad.core.values import Array, concrete, detached
from duckgrad.dispatch import operands
from duckgrad.transforms import boundary
from duckgrad.transforms.forward import push
from duckgrad.transforms.reverse import Recording


def _host(array: Array) -> NDArray[Any]:
    """Copy the elements of `array` to an ndarray, with no derivative."""
    return np.array(concrete(detached(operands.kept(array))))


def _reals(arrays: Sequence[Array]) -> NDArray[Any]:
    """Return all the elements as one float64 vector, in which a complex one takes two places."""
    flat = [np.ravel(_host(array)) for array in arrays]
    parts = [a.astype(complex).view(float) if a.dtype.kind == "c" else a for a in flat]
    return np.concatenate([np.zeros(0), *parts])


def _coordinates(arrays: Sequence[Array]) -> Iterator[tuple[int, tuple[int, ...], complex]]:
    """Yield, for each place in `_reals`: the number of its array, its index, and 1 or 1j."""
    for k, array in enumerate(arrays):
        units = (1, 1j) if array.dtype.kind == "c" else (1,)
        for index, unit in itertools.product(np.ndindex(array.shape), units):
            yield k, index, unit


def _unit(arrays: Sequence[Array], k: int, index: tuple[int, ...], unit: complex) -> list[Array]:
    """Return zeros like `arrays`, with `unit` at `index` in array `k`."""
    found = [np.zeros(array.shape, array.dtype) for array in arrays]
    found[k][index] = unit
    return found


def _place(name: str, index: tuple[int, ...], unit: complex) -> str:
    """Describe one element of the array `name` for a message."""
    element = f", element {list(index)}" if index else ""
    return name + element + (" (imaginary part)" if unit == 1j else "")


@tracebacks.shortening
def check_grad(
    f: Callable[..., Any], *args: Any, rtol: float | None = None, atol: float = 0.0
) -> float:
    """Compare the derivatives of ``f(*args)``, in both modes, with finite differences.

    Every float in `args` is varied, one element at a time, so keep the arrays small. `rtol` is
    1e-5 for double precision and 2e-2 for less; the rounding noise of the differences and `atol`
    are allowed on top. Raises `AssertionError`, naming the argument and element that disagree.
    Otherwise returns the largest difference, relative to the largest derivative.

    >>> dg.check_grad(lambda x: np.nansum(np.sin(x)), np.array([1.0, np.nan])) < 1e-8
    True
    """
    leaves, structure = trees.flatten(args)
    varied = [
        k
        for k, leaf in enumerate(leaves)
        if boundary.is_numeric(leaf) and np.result_type(getattr(leaf, "dtype", leaf)).kind in "fc"
    ]
    if not varied:
        raise TypeError("check_grad found no float to vary in the arguments. Pass 2.0 for 2.")
    names = ["argument " + path[1:].replace("]", "", 1) for path in trees.paths(structure)]
    points: list[Array] = [_host(leaves[k]) for k in varied]

    def placed(values: Sequence[Array]) -> list[Any]:
        """Return copies of `values` as the kinds of array that the caller gave."""
        found: list[Any] = []
        for k, value in zip(varied, values):
            leaf, value = leaves[k], np.array(value)
            if type(leaf) is Tensor:
                found.append(operands.as_tensor(devices.beside(value, leaf)))
            else:
                found.append(value if isinstance(leaf, np.ndarray) else type(leaf)(value))
        return found

    def call(*given: Any) -> Any:
        """Call `f` with `given` in the places of the varied leaves."""
        replaced = dict(zip(varied, given))
        return f(*trees.unflatten(structure, [replaced.get(*item) for item in enumerate(leaves)]))

    recording = Recording(call, placed(points), False, "check_grad")
    outputs: list[Array] = list(map(tensor.wrap, recording.values))
    centre, rows = _reals(outputs), list(_coordinates(outputs))
    reverse = np.zeros((len(rows), _reals(points).size))
    for n, row in enumerate(rows):
        seeds = [devices.beside(g, y) for g, y in zip(_unit(outputs, *row), outputs)]
        reverse[n] = _reals(list(map(tensor.expose, recording.pull(seeds))))
    eps = max(float(np.finfo(a.dtype).eps) for a in (*points, *outputs) if a.dtype.kind in "fc")
    rtol = (1e-5 if eps < 1e-10 else 2e-2) if rtol is None else rtol
    spacing = eps ** (1 / 3)  # it balances truncation against rounding

    def shifted(direction: Sequence[Array], distance: float) -> NDArray[Any]:
        """Return the `_reals` of the result at a point `distance` along `direction`."""
        moved = placed([(x + distance * d).astype(x.dtype) for x, d in zip(points, direction)])
        # On tensors, so that a function that needs them works, and with nothing recorded.
        given = [boundary.in_place_of(x, operands.kept(x)) for x in moved]
        with np.errstate(all="ignore"):
            return _reals(trees.flatten(call(*given))[0])

    def differences(direction: Sequence[Array], size: float) -> Iterator[tuple[Array, Array]]:
        """Yield estimates of a derivative, each with its noise, over ever shorter distances.

        No one distance suits every scale.
        """
        noise, longest = np.nan, max(size, 1)
        for h in (spacing * scale for scale in (longest, longest / 100, size, size / 100) if scale):
            ahead, behind = shifted(direction, h), shifted(direction, -h)
            # A shorter distance is noisier, which must not excuse what a longer one showed.
            noise = np.fmin(noise, 4 * eps * (abs(ahead) + abs(behind)) / h)
            yield (ahead - behind) / (2 * h), noise

    worst = 0.0
    for n, (k, index, unit) in enumerate(_coordinates(points)):
        direction, size = _unit(points, k, index, unit), float(abs(points[k][index]))
        forward = _reals(list(map(tensor.expose, push(call, placed(points), direction).tangents)))
        found = np.stack([reverse[:, n], forward])
        agrees = np.tile(~np.isfinite(centre), (2, 1))  # a gap has no difference to compare with
        errors, first = np.where(agrees, 0, np.inf), None
        with np.errstate(all="ignore"):
            for numeric, noise in differences(direction, size if np.isfinite(size) else 0):
                first = numeric if first is None else first
                error = abs(found - numeric)
                errors = np.fmin(errors, error)
                allowed = atol + noise + rtol * np.maximum(abs(numeric), spacing / max(1, size))
                agrees |= (error <= allowed) & np.isfinite(numeric)
                if agrees.all():
                    break
        if not agrees.all():
            assert first is not None
            wrong = int(np.argmin(agrees.all(axis=0)))
            j, at, part = rows[wrong]
            result = _place("result" + trees.paths(recording.out_structure)[j], at, part)
            raise AssertionError(
                f"The derivative of {result} "
                f"by {_place(names[varied[k]], index, unit)} is {found[0, wrong]:.7g} in reverse "
                f"mode and {found[1, wrong]:.7g} in forward mode, but {first[wrong]:.7g} by "
                "finite differences. Check custom rules, detached values, and whether the "
                "point is at a kink or a singularity."
            )
        worst = max(worst, float(errors.max(initial=0)))
    if rows and not np.isfinite(centre).any():
        raise AssertionError(
            "The result is not finite, so there is nothing to compare. "
            "Run the call inside `with duckgrad.find_nans():` to find the cause."
        )
    return worst / (float(abs(reverse[np.isfinite(reverse)]).max(initial=0)) or 1)
