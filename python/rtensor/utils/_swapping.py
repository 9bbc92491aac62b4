"""Exchanging the contents of two tensors."""

import weakref

from rtensor import _C
from rtensor._C import Tensor


def swap_tensors(t1: Tensor, t2: Tensor) -> None:
    """Exchange the data, `grad`, `requires_grad`, class and attributes of two dense leaves. Hooks stay where they are.

    No view, graph or weak reference may refer to either.
    """
    for tensor in t1, t2:
        if not tensor.is_leaf or tensor._base is not None or tensor.layout is not _C.strided:
            raise RuntimeError("swap_tensors: expected dense leaves that are not views, got another tensor")
        if weakref.getweakrefcount(tensor) or not _C._is_unreferenced(tensor):
            raise RuntimeError(
                "swap_tensors: expected tensors that no view, graph or weak reference refers to, got one"
            )
    contents = [(each.detach(), each.requires_grad, each.grad, dict(vars(each))) for each in (t2, t1)]
    if type(t1) is not type(t2):
        t1.__class__, t2.__class__ = type(t2), type(t1)
    for tensor, (data, requires_grad, grad, attributes) in zip((t1, t2), contents, strict=True):
        tensor.grad = None
        tensor.requires_grad_(False).data = data
        tensor.requires_grad_(requires_grad).grad = grad
        vars(tensor).clear()
        vars(tensor).update(attributes)
