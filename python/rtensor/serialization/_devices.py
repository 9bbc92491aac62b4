"""Where loaded storages go."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any

import rtensor
from rtensor import TypedStorage, UntypedStorage

Device = rtensor.device | str | int
MapLocation = Device | Mapping[Any, Device] | Callable[[UntypedStorage, str], Any] | None


class ForeignDevice(str):
    """A device of PyTorch's that rtensor lacks, such as `mps:0`, that a checkpoint held as a value. It saves as one."""

    __slots__ = ()

    @property
    def type(self) -> str:
        """The name without its index."""
        return self.partition(":")[0]

    @property
    def index(self) -> int | None:  # type: ignore[override]
        return int(self.partition(":")[2]) if ":" in self else None


def device(type: str, index: int | None = None) -> rtensor.device | ForeignDevice:
    try:
        return rtensor.device(type, index)
    except RuntimeError:
        name = type if index is None else f"{type}:{index}"
        if not re.fullmatch(r"[a-z_]+(:[0-9]+)?", name):
            raise
        return ForeignDevice(name)


def check(map_location: MapLocation) -> None:
    if not (isinstance(map_location, Device | Mapping | None) or callable(map_location)):
        raise TypeError(f"load: expected a device, dict or function as map_location, got {map_location!r}")


def _move(storage: UntypedStorage, target: Any, failure: str) -> UntypedStorage:
    try:
        return storage.to(device=target)
    except rtensor.OutOfMemoryError:
        raise
    except (RuntimeError, TypeError) as error:
        raise type(error)(f"load: {failure}. {error}") from None


def place(storage: UntypedStorage, location: str, map_location: MapLocation) -> UntypedStorage:
    """Moves a host storage that was saved from the device `location`."""
    target: Any = map_location
    if isinstance(map_location, Mapping):
        target = {str(saved): wanted for saved, wanted in map_location.items()}.get(location)
    elif callable(map_location):
        target = map_location(storage, location)
    if isinstance(target, UntypedStorage | TypedStorage):
        return target.untyped()
    if target is None:
        return _move(storage, location, f"a tensor was saved on {location}; try map_location='cpu'")
    return _move(storage, target, f"expected map_location to give a device that is here, got {target!r}")
