"""The question that libraries put to forward-mode autograd before they choose a kernel."""

from typing import Any, NamedTuple


class UnpackedDualTensor(NamedTuple):
    primal: Any
    tangent: None


def unpack_dual(tensor: Any, *, level: int | None = None) -> UnpackedDualTensor:
    """No tensor has a tangent."""
    return UnpackedDualTensor(tensor, None)
