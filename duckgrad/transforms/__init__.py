"""Transforms of functions: derivatives, batching and checks."""

from duckgrad.transforms.batching import vmap
from duckgrad.transforms.custom import custom_jvp, custom_vjp
from duckgrad.transforms.differences import check_grad
from duckgrad.transforms.differentiable import differentiable
from duckgrad.transforms.forward import jvp
from duckgrad.transforms.jacobians import hessian, hvp, jacobian
from duckgrad.transforms.nans import find_nans
from duckgrad.transforms.reverse import grad, stop_gradient, value_and_grad, vjp

__all__ = [
    "check_grad",
    "custom_jvp",
    "custom_vjp",
    "differentiable",
    "find_nans",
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
