"""The collectives and groups again, at the path where PyTorch defines them and libraries import them."""

# ruff: noqa: F403
from types import SimpleNamespace as _Namespace

from rtensor.distributed import _groups
from rtensor.distributed._collectives import *
from rtensor.distributed._groups import *
from rtensor.distributed._groups import _rank_not_in_group as _rank_not_in_group
from rtensor.distributed._messages import *
from rtensor.distributed._queue import Work as Work
from rtensor.distributed._reduce import *

_pg_map = _groups.JOINED
_world = _Namespace(pg_map=_pg_map)


def _get_default_group() -> _groups.ProcessGroup:
    return _groups.resolved("_get_default_group", None)
