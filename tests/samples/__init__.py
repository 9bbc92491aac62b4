"""One sample for each operator: its name, a strategy for its arguments, and a NumPy or SciPy reference.

There is a folder for each family, and in it a module for each topic, named like the file of its operators' rows. Each
lists its `SAMPLES`, whose options the `Sample` class documents. RTENSOR_TEST_FAMILIES, such as "sort nn/pool",
names the only families or topics to load.
"""

import importlib
import os
from pathlib import Path

CHOSEN = os.environ.get("RTENSOR_TEST_FAMILIES", "").split()


def is_chosen(family, topic):
    return not CHOSEN or family in CHOSEN or f"{family}/{topic}" in CHOSEN


TOPICS = {
    (family, topic): importlib.import_module(f"{__name__}.{family}.{topic}").SAMPLES
    for family, topic in sorted((path.parent.name, path.stem) for path in Path(__file__).parent.glob("*/[!_]*.py"))
    if is_chosen(family, topic)
}
SAMPLES = [sample for samples in TOPICS.values() for sample in samples]
assert SAMPLES, f"expected RTENSOR_TEST_FAMILIES to name folders or files of tests/samples, got {CHOSEN}"
