"""What the modules of `backends` have in common."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rtensor import _C


def is_available() -> bool:
    """Always False."""
    return False


@contextmanager
def assigned(settings: dict[str, Any], **values: Any) -> Iterator[None]:
    """Gives a module's settings the values that are not None, for the length of a block."""
    before = {name: settings[name] for name in values}
    settings.update({name: value for name, value in values.items() if value is not None})
    try:
        yield
    finally:
        settings.update(before)


def switch(name: str) -> Any:
    """A property for one of the engine's switches."""

    def assign(_: object, state: bool) -> None:
        _C._cuda_switch(name, bool(state))

    return property(lambda _: _C._cuda_switch(name), assign)


def asks_for_tf32(precision: str) -> bool:
    if precision not in ("none", "ieee", "tf32"):
        raise ValueError(f"fp32_precision: expected 'none', 'ieee' or 'tf32', got {precision!r}")
    return precision == "tf32"


class Tf32:
    """Both spellings of one switch for TF32."""

    _name: str
    _when_off = "none"

    @property
    def allow_tf32(self) -> bool:
        return _C._cuda_switch(self._name)

    @allow_tf32.setter
    def allow_tf32(self, state: bool) -> None:
        _C._cuda_switch(self._name, bool(state))

    @property
    def fp32_precision(self) -> str:
        return "tf32" if self.allow_tf32 else self._when_off

    @fp32_precision.setter
    def fp32_precision(self, precision: str) -> None:
        self.allow_tf32 = asks_for_tf32(precision)
        self._when_off = "ieee" if precision == "ieee" else "none"
