"""Exceptions that several modules share."""


class FatalError(Exception):
    """A failure from which a program cannot recover. The engine itself reports a bug of its own as SystemError."""


def unsupported(got: str) -> RuntimeError:
    """For a sound file."""
    return RuntimeError(f"load: expected what rtensor can represent, got {got}, which it does not have")
