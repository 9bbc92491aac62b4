"""Where loaded storages go."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import rtensor
from rtensor import TypedStorage, UntypedStorage

Device = rtensor.device | str | int
MapLocation = Device | Mapping[Any, Device] | Callable[[UntypedStorage, str], Any] | None


def check(map_location: MapLocation) -> None:
    if not (isinstance(map_location, Device | Mapping | None) or callable(map_location)):
        raise TypeError(f"load: expected a device, dict or function as map_location, got {map_location!r}")


@contextmanager
def _blaming(failure: str) -> Iterator[None]:
    try:
        yield
    except rtensor.OutOfMemoryError:
        raise
    except (RuntimeError, TypeError) as error:
        raise type(error)(f"load: {failure}. {error}") from None


def location_tag(storage: UntypedStorage | TypedStorage) -> str:
    """The name of a storage's device, as a checkpoint records it."""
    return str(storage.device)


def default_restore_location(storage: UntypedStorage, location: str) -> UntypedStorage:
    """A storage on the device that it was saved from, for a `map_location` function to fall back on."""
    return place(lambda: storage, storage.nbytes(), location, None)


def place(read: Callable[[], UntypedStorage], size: int, location: str, map_location: MapLocation) -> UntypedStorage:
    """A storage of `size` bytes that was saved from the device `location`. `read` gives it on the host, if need be."""
    target: Any = map_location
    host = None
    if isinstance(map_location, Mapping):
        target = {str(saved): wanted for saved, wanted in map_location.items()}.get(location)
    elif callable(map_location):
        target = map_location(host := read(), location)
    if isinstance(target, UntypedStorage | TypedStorage):
        return target.untyped()
    if target is None:
        target, failure = location, f"a tensor was saved on {location}; try map_location='cpu'"
    else:
        failure = f"expected map_location to give a device that is here, got {target!r}"
    with _blaming(failure):
        if (device := rtensor.device(target)).type == "meta":
            return UntypedStorage(size, device=device)
    host = read() if host is None else host
    with _blaming(failure):
        return host.to(device=device)
