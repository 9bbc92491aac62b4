"""The release of PyTorch that this package stands for."""

from __future__ import annotations

import operator
from collections.abc import Callable

__all__ = ["TorchVersion", "__version__"]


def _key(version: object) -> tuple[tuple[int, ...], bool] | None:
    """The release's numbers, and whether it is final. What follows a "+" has no place in the order."""
    import re

    text = ".".join(map(str, version)) if isinstance(version, tuple | list) else str(version)
    if not (match := re.fullmatch(r"v?(\d+(?:\.\d+)*)([^+]*)(\+.*)?", text)):
        return None
    return tuple(map(int, re.sub(r"(\.0+)+$", "", match[1]).split("."))), not match[2] or "post" in match[2]


def _comparison(compare: Callable[..., bool]) -> Callable[[str, object], bool]:
    def method(self: str, other: object) -> bool:
        ours, theirs = _key(self), _key(other)
        return compare(ours, theirs) if ours and theirs else compare(str(self), other)

    return method


class TorchVersion(str):
    """A string that is ordered as a version, beside a string, a tuple of numbers or a `packaging` version."""

    __slots__ = ()
    __hash__ = str.__hash__
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)


__version__ = TorchVersion("2.13.0+rtensor")
