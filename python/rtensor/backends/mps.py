"""rtensor does not run on Apple's GPUs."""

from rtensor.backends._settings import is_available as is_available

is_built = is_available
