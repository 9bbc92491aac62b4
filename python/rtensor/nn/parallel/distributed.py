"""A model whose gradients are averaged among ranks."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import rtensor
from rtensor import Tensor
from rtensor.autograd import _endings
from rtensor.distributed import ProcessGroup, _groups, _mpi, all_gather_object
from rtensor.nn._arguments import Device
from rtensor.nn._module import Module
from rtensor.nn.parallel._buckets import Averaging, copy_from_first_rank, in_buckets
from rtensor.utils._containers import map_leaves

__all__ = ["DistributedDataParallel"]

_NAME = "DistributedDataParallel"


def _check_alike(module: Module, group: ProcessGroup) -> None:
    tensors = [*module.named_parameters(), *module.named_buffers()]
    own = [f"{name}: {'trained ' * x.requires_grad}{_mpi.described(x)}" for name, x in tensors] + ["nothing more"]
    all_gather_object(models := [own] * group.size(), own, group)
    for rank, model in zip(group._ranks, models, strict=True):
        for first, other in zip(models[0], model, strict=False):
            if first != other:
                raise RuntimeError(f"{_NAME}: expected {first} on every rank, got {other} on rank {rank}")


def _on_gradient(owner: weakref.ref[DistributedDataParallel], position: int, _: Tensor) -> None:
    if (wrapper := owner()) is not None:
        wrapper._arrive(position)


class DistributedDataParallel(Module):
    """Wraps a module so that each backward pass leaves the ranks' mean gradient in every parameter.

    Every rank starts from the first one's parameters and buffers. With `broadcast_buffers`, it gets that rank's buffers
    again after each such pass. Unused parameters are always allowed, so `find_unused_parameters` has no effect, nor
    have `output_device`, `gradient_as_bucket_view` and `static_graph`. Given `device_ids`, inputs move to that device.
    """

    def __init__(
        self,
        module: Module,
        device_ids: Sequence[Device] | None = None,
        output_device: Device = None,
        *,
        broadcast_buffers: bool = True,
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
        self._trained = [parameter for parameter in module.parameters() if parameter.requires_grad]
        if not self._trained:
            raise RuntimeError(f"{_NAME}: expected a module with a parameter that requires grad, got none")
        self.module, self.device_ids, self.broadcast_buffers = module, device_ids, broadcast_buffers
        self.require_backward_grad_sync, self._is_due = True, False
        self._bucket_bytes = (25 if bucket_cap_mb is None else bucket_cap_mb) * 2**20
        self._buckets = in_buckets(self._trained, self._bucket_bytes)
        # Batch norms use the group itself, while the buckets are on their way.
        self._group = self.process_group._twin
        _check_alike(module, self._group)
        copy_from_first_rank([*module.parameters(), *module.buffers()], self._bucket_bytes, self._group)
        _endings.owners.add(self)
        for position, parameter in enumerate(self._trained):
            hook = functools.partial(_on_gradient, weakref.ref(self), position)
            weakref.finalize(self, parameter.register_post_accumulate_grad_hook(hook).remove)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        if self.device_ids:
            device = self.device_ids[0]
            args, kwargs = map_leaves(lambda x: x.to(device) if isinstance(x, Tensor) else x, (args, kwargs))
        output = self.module(*args, **kwargs)
        if rtensor.is_grad_enabled():
            self._is_due = self.require_backward_grad_sync
            if self._is_due:
                map_leaves(self._watch, output)
        return output

    def _watch(self, output: Any) -> Any:
        """A second pass through the output, or one that follows another call's, is averaged too."""
        if isinstance(output, Tensor) and output.grad_fn is not None:
            output.register_hook(lambda _: setattr(self, "_is_due", True))
        return output

    def _arrive(self, position: int) -> None:
        endings = _endings.this_thread.endings
        if self._is_due and endings is not None:
            if self not in endings:
                self._averaging = Averaging(self._trained, self._buckets, self._group)
                endings[self] = self._finish
            self._averaging.arrive(position)

    def _finish(self) -> None:
        self._is_due = False
        vars(self).pop("_averaging").finish()
        if self.broadcast_buffers:
            copy_from_first_rank(list(self.module.buffers()), self._bucket_bytes, self._group)

    @contextmanager
    def no_sync(self) -> Iterator[None]:
        """Gradients of the calls made inside accumulate on each rank, until the pass of a call made outside."""
        before, self.require_backward_grad_sync = self.require_backward_grad_sync, False
        try:
            yield
        finally:
            self.require_backward_grad_sync = before

    def __getstate__(self) -> None:
        raise TypeError(f"{_NAME} belongs to a running job: copy or pickle its `module` instead")
