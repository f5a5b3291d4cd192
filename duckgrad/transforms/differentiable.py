"""`differentiable`: running a function's twin for code that uses `backward`."""

from collections.abc import Callable
from typing import Any

from duckgrad import twins
from duckgrad.core.values import Level
from duckgrad.transforms.wrappers import P, Transformed
from duckgrad.twins import promotion


class _Leaves(Level):
    """Stands for the level of the leaves, which never ends. It has no boxes of its own."""

    name = "differentiable"
    differentiates = True


def follow(fun: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Make one call of the function that `differentiable` returns."""
    with twins.Scope(_Leaves()) as scope:
        scope.session.follows_leaves = True
        promotion.revive(scope.session)
        return scope.result(twins.call(fun, *args, **kwargs))


def differentiable(fun: Callable[P, Any]) -> Callable[P, Any]:
    """Return a function that runs `fun` as a transform would, for gradients by `backward`.

    Inside it, `np.asarray`, `float`, `math` and writes to ndarrays keep the gradient of a tensor,
    in libraries too. A tensor that it stores stays one, so the next call can go on from it.

    >>> import math
    >>> x = dg.tensor(0.0, requires_grad=True)
    >>> dg.differentiable(lambda x: 3 * math.sin(x))(x).backward()
    >>> x.grad
    Tensor(3.)
    """
    return Transformed(follow, fun)
