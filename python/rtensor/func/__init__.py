"""Transforms of functions, which nest in any order. They run on ordinary autograd, and `vmap` is a loop."""

from rtensor import _public
from rtensor.func._derivatives import grad, grad_and_value, hessian, jacfwd, jacrev, jvp, linearize, vjp
from rtensor.func._modules import functional_call, stack_module_state
from rtensor.func._vmap import vmap

__all__ = [
    "functional_call",
    "grad",
    "grad_and_value",
    "hessian",
    "jacfwd",
    "jacrev",
    "jvp",
    "linearize",
    "stack_module_state",
    "vjp",
    "vmap",
]

_public.publish(__name__)
