"""Transforms of functions, which nest in any order and serve every operator."""

from rtensor import _public
from rtensor.func._forward import jvp, linearize
from rtensor.func._jacobians import hessian, jacfwd, jacrev
from rtensor.func._modules import functional_call, replace_all_batch_norm_modules_, stack_module_state
from rtensor.func._reverse import grad, grad_and_value, vjp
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
    "replace_all_batch_norm_modules_",
    "stack_module_state",
    "vjp",
    "vmap",
]

_public.publish(__name__)
