"""Defining operators, which then appear in `rtensor.ops`."""

from rtensor import _public
from rtensor.library._custom import CustomOpDef, custom_op
from rtensor.library._registration import (
    Library,
    define,
    impl,
    impl_abstract,
    register_autocast,
    register_autograd,
    register_fake,
    register_kernel,
    register_vmap,
)
from rtensor.library._schema import infer_schema

__all__ = [
    "CustomOpDef",
    "Library",
    "custom_op",
    "define",
    "impl",
    "impl_abstract",
    "infer_schema",
    "register_autocast",
    "register_autograd",
    "register_fake",
    "register_kernel",
    "register_vmap",
]

_public.publish(__name__)
