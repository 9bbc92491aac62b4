"""`range`, which hides a builtin and so has a module to itself."""

import math
import warnings
from typing import Any

import rtensor
from rtensor import Tensor
from rtensor._dispatch import overridable


@overridable
def range(start: float, end: float, step: float = 1, *, out: Tensor | None = None, **options: Any) -> Tensor:
    """The values from `start` up to and including `end`, `step` apart. It takes the keywords of `arange`."""
    if not (step and math.isfinite(steps := (end - start) / step) and steps >= 0):
        raise RuntimeError(f"range: expected a step that leads from {start} to {end}, got {step}")
    warnings.warn("range is deprecated; use arange, which leaves out the end", stacklevel=3)
    dtype = options.pop("dtype", None) or (rtensor.get_default_dtype() if out is None else out.dtype)
    if not dtype.is_floating_point:
        start, end, step = int(start), int(end), int(step)
        return rtensor.arange(start, end + (1 if step > 0 else -1), step, dtype=dtype, out=out, **options)
    # Half a step past the last value, the count does not depend on rounding.
    return rtensor.arange(start, start + (int(steps) + 0.5) * step, step, dtype=dtype, out=out, **options)
