"""Runs the conformance suites with each case inside `compile`, and with even the smallest calls queued.

It takes the arguments of their `run.py`, whose folder must be on PYTHONPATH.
"""

import importlib
import sys

import rtensor

# The runner's workers import this file again.
harness = importlib.import_module("harness")
vars(harness)["evaluate"] = rtensor.compile(harness.evaluate)
rtensor._C._set_queue_threshold(1)

if __name__ == "__main__":
    sys.exit(importlib.import_module("run").main())
