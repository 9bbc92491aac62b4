"""One sample for each operator: its name, a strategy for its arguments, and a NumPy or SciPy reference.

Every public module of this package lists its family's `SAMPLES`. The `sample` class documents their options.
"""

import importlib
import pkgutil

SAMPLES = [
    sample
    for module in pkgutil.iter_modules(__path__)
    if not module.name.startswith("_")
    for sample in importlib.import_module(f"{__name__}.{module.name}").SAMPLES
]
