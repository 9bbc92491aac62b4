"""rtensor does not use cuDNN. Its own convolutions repeat exactly and never use TF32, whatever is set here."""

enabled = False
benchmark = False
deterministic = True
allow_tf32 = False


def is_available() -> bool:
    """Always False."""
    return False


def version() -> int | None:
    """Always None."""
    return None
