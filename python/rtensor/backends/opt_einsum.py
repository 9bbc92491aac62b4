"""`einsum` does not use the package opt_einsum."""

from rtensor.backends._settings import is_available as is_available

enabled = False
strategy: str | None = None
