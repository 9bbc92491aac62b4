"""A model whose gradients are averaged among ranks."""

from __future__ import annotations

import functools
import weakref
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import rtensor
from rtensor import Tensor
from rtensor.autograd import _endings
from rtensor.distributed import ProcessGroup, _groups, _mpi, all_gather_object
from rtensor.distributed._collectives import run
from rtensor.distributed.algorithms.join import Join, JoinHook
from rtensor.nn.modules._arguments import Device
from rtensor.nn.modules.module import Module
from rtensor.nn.parallel._buckets import Averaging, copy_from, in_buckets
from rtensor.utils._containers import map_leaves

__all__ = ["DistributedDataParallel"]

_NAME = "DistributedDataParallel"


def _check_alike(tensors: list[tuple[str, Tensor]], group: ProcessGroup) -> None:
    for name, tensor in tensors:
        _mpi.check(f"{_NAME}, at {name}", tensor, written=False)
    own = [f"{name}: {'trained ' * x.requires_grad}{_mpi.described(x)}" for name, x in tensors] + ["nothing more"]
    all_gather_object(models := [own] * group.size(), own, group)
    for rank, model in zip(group._ranks, models, strict=True):
        for first, other in zip(models[0], model, strict=False):
            if first != other:
                raise RuntimeError(f"{_NAME}: expected {first} on every rank, got {other} on rank {rank}")


def _on_gradient(owner: weakref.ref[DistributedDataParallel], position: int, _: Tensor) -> None:
    if (wrapper := owner()) is not None:
        wrapper._arrive(position)


class _Shadow(JoinHook):
    def __init__(self, model: DistributedDataParallel) -> None:
        self._model = model

    def main_hook(self) -> None:
        (model := self._model).zero_grad()
        model._follow_weights()
        model._averaging = Averaging(model._weights, model._buckets, model._group, sends_early=False)
        model._finish()

    def post_hook(self, is_last_joiner: bool) -> None:
        model = self._model
        assert model._join
        shared = [*model.parameters(), *(model.buffers() if model.broadcast_buffers else ())]
        copy_from(model._join.working[0], shared, model._bucket_bytes, model._group)


class _Reducer:
    """For a backward pass that runs before the wrapper's `forward` has returned."""

    def __init__(self, model: DistributedDataParallel) -> None:
        self._model = model

    def prepare_for_backward(self, outputs: Sequence[Tensor]) -> None:
        """Have the next pass averaged, and any that goes through one of the `outputs`."""
        self._model._follow_weights()
        self._model._expect_pass(outputs)

    def _rebuild_buckets(self) -> None:
        self._model._follow_weights()

    def _delay_all_reduce(self) -> None:
        """No gradient is held back, even with `static_graph`, so none is left to send."""


class DistributedDataParallel(Module):
    """Wraps a module so that each backward pass leaves the ranks' mean gradient in every parameter.

    With `init_sync`, every rank starts from the first one's parameters. With `broadcast_buffers`, it gets that rank's
    buffers too, and again after each such pass. Unused parameters are always allowed, so `find_unused_parameters` has
    no effect, nor have `output_device`, `gradient_as_bucket_view` and `static_graph`. Given `device_ids`, inputs move
    to that device.
    """

    _join: Join | None = None
    _divides_by_all = True

    def __init__(
        self,
        module: Module,
        device_ids: Sequence[Device] | None = None,
        output_device: Device = None,
        *,
        broadcast_buffers: bool = True,
        init_sync: bool = True,
        process_group: ProcessGroup | None = None,
        bucket_cap_mb: float | None = None,
        find_unused_parameters: bool = False,
        gradient_as_bucket_view: bool = False,
        static_graph: bool = False,
    ) -> None:
        super().__init__()
        self.process_group = _groups.resolved(_NAME, process_group)
        if self.process_group.rank() < 0:
            raise ValueError(f"{_NAME}: expected a group that has this rank, got ranks {self.process_group._ranks}")
        if not isinstance(module, Module):
            raise TypeError(f"{_NAME}: expected a Module, got {type(module).__name__}")
        if device_ids and len(device_ids) > 1:
            raise ValueError(f"{_NAME}: expected one device for each rank, got {device_ids}")
        if not any(weight.requires_grad for weight in module.parameters()):
            raise RuntimeError(f"{_NAME}: expected a module with a parameter that requires grad, got none")
        self.module, self.device_ids, self.broadcast_buffers = module, device_ids, broadcast_buffers
        self.find_unused_parameters, self.static_graph = find_unused_parameters, static_graph
        self.require_backward_grad_sync, self._is_due = True, False
        self._bucket_bytes = (25 if bucket_cap_mb is None else bucket_cap_mb) * 2**20
        # Batch norms use the group itself, while the buckets are on their way.
        self._group = self.process_group._twin
        self._number = next(self._group._model_numbers)
        if init_sync:
            shared = [*module.named_parameters(), *(module.named_buffers() if broadcast_buffers else ())]
            _check_alike(shared, self.process_group)
            copy_from(0, [tensor for _, tensor in shared], self._bucket_bytes, self.process_group)
        self._forget_weights()
        self._follow_weights()

    def _get_ddp_logging_data(self) -> dict[str, Any]:
        """Lightning looks here for hints on tuning."""
        return {}

    def _forget_weights(self) -> None:
        self._weights: list[Tensor] = []
        self._kinds: list[object] = []
        self._unhooked: set[int] = set()
        self._removals: list[Callable[[], object]] = []

    def _follow_weights(self) -> None:
        """Each call looks again, since a parameter may have been thawed, cast, replaced, added or removed."""
        weights: list[Tensor] = list(self.module.parameters())
        kinds: list[object] = [(id(weight), weight.dtype, weight.device) for weight in weights]
        is_changed = kinds != self._kinds
        if is_changed:
            for remove in self._removals:
                remove()
            self._weights, self._kinds, self._unhooked, self._removals = weights, kinds, set(range(len(weights))), []
        thawed = [at for at in self._unhooked if weights[at].requires_grad and weights[at].is_leaf]
        if not (thawed or is_changed):
            return
        _endings.owners.add(self)
        for position in thawed:
            hook = functools.partial(_on_gradient, weakref.ref(self), position)
            handle = weights[position].register_post_accumulate_grad_hook(hook)
            self._removals.append(weakref.finalize(self, handle.remove))
        self._unhooked = self._unhooked.difference(thawed)
        self._buckets = in_buckets(weights, self._bucket_bytes, without=self._unhooked)
        self._digest = zlib.crc32(" ".join(map(_mpi.described, weights)).encode())

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        if self.device_ids:
            device = self.device_ids[0]
            args, kwargs = map_leaves(lambda x: x.to(device) if isinstance(x, Tensor) else x, (args, kwargs))
        output = self.module(*args, **kwargs)
        if rtensor.is_grad_enabled():
            self._follow_weights()
            self._is_due = False
            if self.require_backward_grad_sync:
                self._expect_pass(output)
        return output

    @property
    def reducer(self) -> _Reducer:
        """Its `prepare_for_backward(outputs)` has a backward pass averaged that the module itself runs."""
        return _Reducer(self)

    def _expect_pass(self, outputs: Any) -> None:
        self._is_due = True
        map_leaves(self._watch, outputs)

    def _watch(self, output: Any) -> Any:
        if isinstance(output, Tensor) and output.grad_fn is not None:
            output.register_hook(self._on_output_gradient)
        return output

    def _on_output_gradient(self, _: Tensor) -> None:
        """Every pass through an output is averaged, even a second one, or one that reaches no parameter here."""
        self._is_due = True
        if any(weight.requires_grad for weight in self._weights):
            self._arrive(None)

    def _arrive(self, position: int | None) -> None:
        endings = _endings.this_thread.endings
        if not self._is_due or endings is None or len(self._unhooked) == len(self._weights):
            return
        if self not in endings:
            # Only a pass's first model sends early, or unused parameters would decide the order of two models' buckets.
            self._averaging = Averaging(
                self._weights, self._buckets, self._group, sends_early=not (endings or self._join)
            )
            endings[self] = self._finish
        if position is not None:
            self._averaging.arrive(position)

    def _finish(self) -> None:
        self._is_due = False
        Join.notify_join_context(self)
        averaging = vars(self).pop("_averaging")
        parameters = f"{len(self._weights)} parameters of shapes #{self._digest:08x}"
        frozen = f"frozen parameters {sorted(self._unhooked)}"
        line = f"backward through wrapped model {self._number} with {frozen} of {parameters}"
        # On the group itself, so that a rank which has gone on to another collective raises and does not wait for ever.
        run(line, self.process_group, False, lambda _: iter(()))
        averaging.finish()
        working = self._join.working if self._join else range(self._group.size())
        if not self._divides_by_all and len(working) < self._group.size():
            for grad in (weight.grad for weight in self._weights if weight.grad is not None):
                grad.detach().mul_(self._group.size() / len(working))
        if self.broadcast_buffers:
            copy_from(working[0], list(self.module.buffers()), self._bucket_bytes, self._group)

    def join(
        self, divide_by_initial_world_size: bool = True, enable: bool = True, throw_on_early_termination: bool = False
    ) -> Join:
        """A `Join` of this model alone, in which the ranks may run unequally many backward passes.

        Those that have finished add zeros to the mean, or are left out of it without `divide_by_initial_world_size`.
        At the end, every rank gets the parameters and buffers of one that finished last.
        """
        return Join(
            [self], enable, throw_on_early_termination, divide_by_initial_world_size=divide_by_initial_world_size
        )

    def join_hook(self, **kwargs: Any) -> JoinHook:
        """What a rank that has finished does for the model."""
        self._divides_by_all = kwargs.get("divide_by_initial_world_size", True)
        return _Shadow(self)

    @property
    def join_device(self) -> rtensor.device:
        """The device of its first parameter."""
        return next(self.parameters()).device

    @property
    def join_process_group(self) -> ProcessGroup:
        """Its group."""
        return self.process_group

    @contextmanager
    def no_sync(self) -> Iterator[None]:
        """Gradients of the calls made inside accumulate on each rank, until the pass of a call made outside."""
        before, self.require_backward_grad_sync = self.require_backward_grad_sync, False
        try:
            yield
        finally:
            self.require_backward_grad_sync = before

    def __getstate__(self) -> dict[str, Any]:
        """A copy has no hooks yet, and no pass under way."""
        left_out = "_averaging", "_join", "_weights", "_kinds", "_unhooked", "_removals"
        return {name: value for name, value in super().__getstate__().items() if name not in left_out}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state | {"_is_due": False})
        self._forget_weights()
