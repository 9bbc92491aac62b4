"""An optimiser whose state is divided among the ranks."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from typing import Any

import rtensor
from rtensor import Tensor, distributed
from rtensor.distributed import ProcessGroup, _groups
from rtensor.distributed.algorithms.join import Join, JoinHook
from rtensor.nn.parallel._buckets import copy_from
from rtensor.optim.optimizer import Optimizer, Params
from rtensor.utils._containers import map_leaves

__all__ = ["ZeroRedundancyOptimizer"]

_NAME = "ZeroRedundancyOptimizer"
_BUCKET_BYTES = 25 << 20


def _options(group: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in group.items() if name not in ("params", "param_names")}


class _Stepping(JoinHook):
    def __init__(self, optimizer: ZeroRedundancyOptimizer) -> None:
        self._optimizer = optimizer

    def main_hook(self) -> None:
        self._optimizer.step()


class ZeroRedundancyOptimizer(Optimizer):
    """Each rank updates a share of the parameters with an `optimizer_class(**defaults)`, and sends them to the others.

    Every rank must give the same parameters in the same order, with the same gradients, as `DistributedDataParallel`
    leaves them. `parameters_as_bucket_view` has no effect, and `overlap_with_ddp` must be False.

    Attributes:
        optim: This rank's own optimiser.
    """

    def __init__(
        self,
        params: Params,
        optimizer_class: Callable[..., Optimizer],
        process_group: ProcessGroup | None = None,
        parameters_as_bucket_view: bool = False,
        overlap_with_ddp: bool = False,
        **defaults: Any,
    ) -> None:
        self.process_group = _groups.resolved(_NAME, process_group)
        self.rank, self.world_size = self.process_group.rank(), self.process_group.size()
        if overlap_with_ddp or self.rank < 0:
            raise ValueError(f"{_NAME}: expected a group that has this rank, and no overlap_with_ddp")
        self._shares: list[list[Tensor]] = [[] for _ in range(self.world_size)]
        self._make_local = functools.partial(optimizer_class, **defaults)
        self._whole_state: dict[int, Any] | None = None
        super().__init__(params, dict(defaults))

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Add parameters, on every rank alike. The largest go first, each to the rank that has least."""
        super().add_param_group(param_group)
        sizes, own = [sum(param.numel() for param in share) for share in self._shares], []
        for param in sorted(param_group["params"], key=Tensor.numel, reverse=True):
            self._shares[place := sizes.index(min(sizes))].append(param)
            sizes[place] += param.numel()
            own += [param] * (place == self.rank)
        if len(self.param_groups) == 1:
            self.optim = self._make_local([_options(param_group) | {"params": own}])
            self.defaults = self.optim.defaults
        else:
            self.optim.add_param_group(_options(param_group) | {"params": own})
        param_group.update(_options(self.optim.param_groups[-1]))

    def step(self, closure: Callable[[], Any] | None = None, **kwargs: Any) -> Any:
        """Update this rank's share, and then exchange the shares."""
        loss = None
        if closure is not None:
            with rtensor.enable_grad():
                loss = closure()
        Join.notify_join_context(self)
        options = [_options(group) for group in self.param_groups]
        # The scheduler of a rank that has finished stands still.
        if (join := getattr(self, "_join", None)) and len(join.working) < self.world_size:
            distributed.broadcast_object_list(options, self.process_group._ranks[join.working[0]], self.process_group)
        for local, wanted in zip(self.optim.param_groups, options, strict=True):
            local.update(wanted)
        self.optim.step(**kwargs)
        for group, local in zip(self.param_groups, self.optim.param_groups, strict=True):
            group.update(_options(local))
        for place, share in enumerate(self._shares):
            copy_from(place, share, _BUCKET_BYTES, self.process_group)
        self._whole_state = None
        return loss

    def _positions(self) -> dict[int, int]:
        params = (param for group in self.param_groups for param in group["params"])
        return {id(param): position for position, param in enumerate(params)}

    def consolidate_state_dict(self, to: int = 0) -> None:
        """Collect the whole state on one place of the group, for `state_dict`. Every rank must make the call."""
        if to not in range(self.world_size):
            raise ValueError(f"consolidate_state_dict: expected a place below {self.world_size}, got {to!r}")
        # The twin keeps these messages apart from the user's.
        positions, group = self._positions(), self.process_group._twin
        on_host = map_leaves(lambda x: x.cpu() if isinstance(x, Tensor) else x, list(self.optim.state.values()))
        own = {positions[id(param)]: state for param, state in zip(self.optim.state, on_host, strict=True)}
        if self.rank != to:
            distributed.send_object_list([own], group=group, group_dst=to)
            return
        whole: dict[int, Any] = {}
        for place in range(self.world_size):
            shares = [copy.deepcopy(own)] if place == to else []
            if place != to:
                distributed.recv_object_list(shares, group=group, group_src=place)
            whole |= shares[0]
        self._whole_state = dict(sorted(whole.items()))

    def state_dict(self) -> dict[str, Any]:
        """What one `optimizer_class` over all the parameters would give."""
        if self._whole_state is None:
            raise RuntimeError(
                "state_dict: expected consolidate_state_dict(to=this rank) since the last step, got none"
            )
        return super().state_dict() | {"state": self._whole_state}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take this rank's share of a whole state."""
        super().load_state_dict(state_dict)
        own = [param for group in self.optim.param_groups for param in group["params"]]
        local = self.optim.state_dict()
        local["state"] = {at: self.state[param] for at, param in enumerate(own) if param in self.state}
        self.optim.load_state_dict(local)
        self.state.clear()
        self._whole_state = None

    def join_hook(self, **kwargs: Any) -> JoinHook:
        """A rank that has finished goes on updating its share."""
        return _Stepping(self)

    @property
    def join_device(self) -> rtensor.device:
        """The device of its first parameter."""
        return next(param.device for share in self._shares for param in share)

    @property
    def join_process_group(self) -> ProcessGroup:
        """Its group."""
        return self.process_group
