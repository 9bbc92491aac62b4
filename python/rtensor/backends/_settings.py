"""What the modules for libraries that rtensor does not use have in common."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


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
