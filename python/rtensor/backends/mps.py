"""rtensor does not run on Apple's GPUs."""


def is_available() -> bool:
    """Always False."""
    return False


is_built = is_available
