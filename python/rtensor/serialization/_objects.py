"""The state that PyTorch's objects have beyond ours, so that it can use those that we save."""

from __future__ import annotations

from typing import Any


def reduce(obj: Any) -> tuple[Any, ...] | None:
    return None
