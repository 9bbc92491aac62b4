"""What lets an optimiser and its schedulers be constructed and loaded in any order."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Resumption:
    """Kept on an optimiser from when it is loaded or given a scheduler, until a scheduler takes a step."""

    # Whether the groups hold the rates of a checkpoint. Those outrank a scheduler's own record, which misses what
    # other schedulers and the user did after its last step.
    is_loaded: bool = False
    # The groups' options before the constructors of schedulers changed them.
    options: list[dict[str, Any]] | None = None
    # The rates that the first scheduler with a `last_epoch` found.
    rates: list[Any] | None = None
    # For the id of each such scheduler, its factor for each group at `last_epoch` and at the epoch after.
    factors: dict[int, list[tuple[float, float]]] = field(default_factory=dict)
