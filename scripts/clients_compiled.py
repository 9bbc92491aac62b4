"""Runs the libraries' scenarios inside `compile`, with even the smallest calls queued.

It takes the arguments of their `clients.py`, whose folder must be on PYTHONPATH.
"""

import importlib
import sys

import rtensor

clients, scenarios = map(importlib.import_module, ["clients", "client_scenarios"])
vars(clients)["__file__"] = __file__  # which it starts again for its workers
vars(scenarios)["run"] = importlib.import_module("torch").compile(scenarios.run)
rtensor._C._set_queue_threshold(1)
sys.exit(clients.main())
