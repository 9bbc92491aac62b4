"""PyTorch's switch for a second implementation of `MultiheadAttention`. rtensor has one."""

_fastpath = True


def get_fastpath_enabled() -> bool:
    """What `set_fastpath_enabled` was last given."""
    return _fastpath


def set_fastpath_enabled(value: bool) -> None:
    """Allow or forbid the second implementation."""
    global _fastpath
    _fastpath = value
