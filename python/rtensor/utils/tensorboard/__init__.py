"""Writing logs for TensorBoard. It needs the `tensorboard` package, which is the extra of that name."""

try:
    import tensorboard as _tensorboard  # noqa: F401
except ImportError as error:
    raise ImportError("rtensor.utils.tensorboard needs a package: pip install 'rtensor[tensorboard]'") from error

from rtensor.utils.tensorboard.writer import SummaryWriter

__all__ = ["SummaryWriter"]
