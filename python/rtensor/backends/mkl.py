"""rtensor does not use MKL."""

from rtensor.backends._settings import is_available as is_available
