"""rtensor has a thread pool of its own, and does not use OpenMP."""

from rtensor.backends._settings import is_available as is_available
