"""An exception that programs written for PyTorch name."""


class FatalError(Exception):
    """A failure from which a program cannot recover. The engine itself reports a bug of its own as SystemError."""
