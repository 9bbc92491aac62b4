"""Settings that every test shares."""

import os
import zlib

import pytest
from hypothesis import HealthCheck, settings

# SciPy reads it once, at import.
os.environ["SCIPY_ARRAY_API"] = "1"

pytest.register_assert_rewrite("arrays", "gradients", "samples")

# The default profile draws the same examples on every run; HYPOTHESIS_PROFILE=explore draws many new ones.
_common = settings(
    deadline=None, database=None, report_multiple_bugs=False, suppress_health_check=[HealthCheck.too_slow]
)
settings.register_profile("repeatable", _common, derandomize=True, max_examples=12)
settings.register_profile("quick", _common, derandomize=True, max_examples=6)
settings.register_profile("explore", _common, derandomize=False, max_examples=100, print_blob=True)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "repeatable"))


def pytest_addoption(parser):
    parser.addoption("--sample", type=int, default=1, metavar="N", help="run a fixed one in N of the tests")


def pytest_collection_modifyitems(config, items):
    items[:] = [item for item in items if zlib.crc32(item.nodeid.encode()) % config.getoption("sample") == 0]
