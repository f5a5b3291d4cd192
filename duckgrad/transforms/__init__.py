"""Transforms of functions: derivatives, batching and checks."""

from duckgrad.transforms.batching import vmap
from duckgrad.transforms.forward import jvp
from duckgrad.transforms.jacobians import hessian, hvp, jacobian
from duckgrad.transforms.reverse import grad, stop_gradient, value_and_grad, vjp

__all__ = [
    "grad",
    "hessian",
    "hvp",
    "jacobian",
    "jvp",
    "stop_gradient",
    "value_and_grad",
    "vjp",
    "vmap",
]
