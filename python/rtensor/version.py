"""What this build is. `cuda` is the release of NVIDIA's libraries that it loads, or None on a machine with no GPU."""

import rtensor
from rtensor._C import __version__

__all__ = ["__version__", "cuda", "debug", "git_version", "hip", "rocm", "xpu"]

cuda: str | None = "13.0" if rtensor.cuda.is_available() else None
debug = False
git_version = "Unknown"
hip: str | None = None
rocm: str | None = None
xpu: str | None = None
