"""Runs the libraries' scenarios with their weights and data on `cuda`.

It takes the arguments of their `clients.py`, whose folder must be on PYTHONPATH.
"""

import importlib
import sys
from collections.abc import Callable
from typing import Any

clients, scenarios, torch = map(importlib.import_module, ["clients", "client_scenarios", "torch"])
run = scenarios.run


def moving(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *arguments, **options: function(*arguments, **options).cuda()


def on_gpu(name: str) -> Any:
    torch.cuda.reset_accumulated_memory_stats()
    result = run(name)
    if not torch.cuda.memory_stats()["allocation.all.allocated"]:
        raise RuntimeError(f"expected {name} to use the GPU")
    return result


def on_host(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda source: function(source.cpu())


# The driver starts now, before the scenarios' runner hides the GPUs.
torch.cuda.init()
vars(clients)["__file__"] = __file__  # which it starts again for its workers
vars(scenarios).update({name: moving(getattr(scenarios, name)) for name in ("normal", "integers", "fill")})
vars(scenarios).update({name: on_host(getattr(scenarios, name)) for name in ("digest", "gradients")}, run=on_gpu)
sys.exit(clients.main())
