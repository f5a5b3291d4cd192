"""Transforms of functions: derivatives, batching and checks."""

from duckgrad.transforms.batching import vmap
from duckgrad.transforms.forward import jvp
from duckgrad.transforms.reverse import grad, stop_gradient, value_and_grad, vjp

__all__ = ["grad", "jvp", "stop_gradient", "value_and_grad", "vjp", "vmap"]
