"""rtensor does not run on Apple's GPUs."""


def is_available() -> bool:
    return False


is_built = is_available
