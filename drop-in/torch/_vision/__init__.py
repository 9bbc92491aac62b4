"""What torchvision's two compiled libraries would define. Importing a module here defines its operators."""

from collections.abc import Callable
from typing import Any, TypeVar

from rtensor import library

_Kernel = TypeVar("_Kernel", bound=Callable[..., Any])


def operator(name: str, schema: str) -> Callable[[_Kernel], _Kernel]:
    """Defines "namespace::name", with the decorated function as its kernel for every device."""

    def define(kernel: _Kernel) -> _Kernel:
        library.define(name, schema)
        library.register_kernel(name, None, kernel)
        return kernel

    return define
