"""What Windows lacks: `fork`, files with no name, and passing descriptors between processes."""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

IS_UNIX = hasattr(os, "fork")


def at_fork(**handlers: "Callable[[], object]") -> None:
    if IS_UNIX:
        os.register_at_fork(**handlers)
