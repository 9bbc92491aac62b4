"""The private helpers that libraries' optimisers and schedulers call or replace."""

import pytest

import rtensor as torch
from rtensor import optim
from rtensor.optim import lr_scheduler


def sgd():
    return optim.SGD([torch.ones(1, requires_grad=True)], lr=1.0)


def test_a_step_given_to_the_class_later_gets_its_hooks():
    class Wrapper(optim.Optimizer):
        def __init__(self):
            self._patch_step_function()

    calls = []
    Wrapper.step = lambda self: calls.append("step")
    Wrapper()
    (wrapper := Wrapper()).register_step_pre_hook(lambda *args: calls.append("hook"))
    wrapper.step()
    assert calls == ["hook", "step"]


def test_lists_are_grouped_by_the_first():
    a, b, c = torch.ones(1), torch.ones(1).double(), torch.zeros(1)
    groups = sgd()._group_tensors_by_device_and_dtype([[a, b, c], [None, a, b], []], with_indices=True)
    assert groups == {
        (a.device, a.dtype): ([[a, c], [None, b], []], [0, 2]),
        (b.device, b.dtype): ([[b], [a], []], [1]),
    }
    with pytest.raises(RuntimeError, match="one length"):
        sgd()._group_tensors_by_device_and_dtype([[a, b], [a]])


def test_a_scheduler_written_for_pytorch():
    class Halving(lr_scheduler.LRScheduler):
        def get_lr(self):
            with lr_scheduler._enable_get_lr_call(self):
                assert self._get_lr_called_within_step
            return [base / 2**self.last_epoch for base in self.base_lrs]

    (scheduler := Halving(sgd())).step()
    assert scheduler.get_last_lr() == [0.5]


def test_a_plateau_calls_replacements_for_its_decisions():
    scheduler, epochs = lr_scheduler.ReduceLROnPlateau(sgd(), patience=0), []
    scheduler._is_better, scheduler._reduce_lr = lambda a, best: a == 1, epochs.append
    for metric in 1, 0, 1:
        scheduler.step(metric)
    assert (epochs, scheduler.get_last_lr(), scheduler.best) == ([2], [1.0], 1)
    scheduler._reset()
    assert scheduler.best == torch.inf
