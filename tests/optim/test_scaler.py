"""A gradient scaler gives the steps of unscaled training, or raises before any parameter changes."""

import copy
import pickle
import weakref

import pytest

import rtensor as torch


def train(scaler, weight, slope):
    optimizer = torch.optim.SGD([weight], lr=1)
    optimizer.zero_grad()
    scaler.scale((weight * slope).sum()).backward()
    scaler.step(optimizer)
    scaler.update()
    return weight.item(), scaler.get_scale()


def test_the_scaler_skips_an_overflow_and_grows_again():
    scaler, weight = torch.amp.GradScaler("cpu", 8.0, growth_interval=2), torch.zeros(1, requires_grad=True)
    history = [train(scaler, weight, slope) for slope in (1, 1e38, float("nan"), 1, 1)]
    assert history == [(-1, 8), (-1, 4), (-1, 2), (-2, 2), (-3, 4)]
    restored = torch.amp.GradScaler("cpu")
    restored.load_state_dict(scaler.state_dict())
    assert restored.state_dict() == scaler.state_dict()


def test_gradients_are_unscaled_once():
    scaler, weight = torch.amp.GradScaler("cpu"), torch.zeros(1, requires_grad=True)
    optimizer = torch.optim.SGD([weight], lr=1)
    scaler.scale(weight.sum()).backward()
    scaler.unscale_(optimizer)
    with pytest.raises(RuntimeError, match="expected one call"):
        scaler.unscale_(optimizer)
    scaler.step(optimizer)
    assert (weight.grad.item(), weight.item()) == (1, -1)


def test_a_disabled_scaler_only_steps():
    assert train(torch.cuda.amp.GradScaler(enabled=False), torch.zeros(1, requires_grad=True), 3) == (-3, 1)


class Run:
    """A weight of 0, whose steps are minus its gradient."""

    def __init__(self, scaler=None, dtype=torch.float32):
        self.scaler = scaler or torch.amp.GradScaler(torch.device("cpu"), 1024.0, growth_interval=1)
        self.weight = torch.zeros(1, dtype=dtype, requires_grad=True)
        self.optimizer = torch.optim.SGD([self.weight], lr=1)

    def do(self, script):
        scaler, optimizer = self.scaler, self.optimizer
        actions = {
            "backward": lambda: scaler.scale(self.weight.sum()).backward(),
            "plain": lambda: self.weight.sum().backward(),
            "scale": lambda: scaler.scale(self.weight.sum()),
            "elsewhere": lambda: scaler.scale(torch.ones((), requires_grad=True)).backward(),
            "assign": lambda: setattr(
                self.weight, "grad", *torch.autograd.grad(scaler.scale(self.weight), self.weight)
            ),
            "seeded": lambda: self.weight.backward(scaler.scale(torch.ones(1))),
            "copy": lambda: self.weight.grad.data.fill_(scaler.get_scale()),
            "clip": lambda: self.weight.grad.clamp_(max=0.5),
            "drop": optimizer.zero_grad,
            "zero": lambda: optimizer.zero_grad(set_to_none=False),
            "unscale": lambda: scaler.unscale_(optimizer),
            "step": lambda: scaler.step(optimizer),
            "closure": lambda: scaler.step(optimizer, self.weight.sum),
            "update": scaler.update,
            "set": lambda: scaler.update(torch.tensor(4.0)),
            "load": lambda: scaler.load_state_dict(scaler.state_dict() | {"scale": 2.0}),
        }
        for name in script.split():
            actions[name]()
        return self.weight.item()


@pytest.mark.parametrize(
    ("script", "moved"),
    [
        ("backward update backward update step", 2),
        ("backward set step", 1),
        ("backward load step", 1),
        ("backward step update zero backward backward step", 3),
        ("backward step update backward step", 3),
        ("backward step update drop backward set backward step", 3),
        ("backward unscale backward step", 2),
        ("backward unscale drop backward step", 1),
        ("backward unscale plain step", 2),
        ("backward unscale elsewhere clip step", 0.5),
        ("backward unscale update drop backward step", 1),
        ("backward step update elsewhere copy step", 2),
        ("assign step update assign step", 2),
        ("seeded step update zero seeded step", 2),
    ],
)
def test_an_unusual_order_takes_the_unscaled_steps(script, moved):
    assert Run().do(script) == -moved


@pytest.mark.parametrize(
    ("script", "last", "message"),
    [
        ("backward step", "step", "expected update"),
        ("backward unscale step zero backward", "step", "expected update"),
        ("backward step", "unscale", "expected one call"),
        ("backward", "closure", "no closure"),
        ("plain", "step", "no such pass"),
        ("scale plain", "unscale", "no such pass"),
        ("backward step update drop plain", "step", "no such pass"),
        ("backward set backward", "step", "of one scale"),
    ],
)
def test_a_misuse_raises_and_changes_nothing(script, last, message):
    run = Run()
    before = run.do(script), run.weight.grad.item(), run.scaler.state_dict()
    with pytest.raises(RuntimeError, match=message):
        run.do(last)
    assert (run.weight.item(), run.weight.grad.item(), run.scaler.state_dict()) == before


def test_half_precision_parameters():
    assert Run(dtype=torch.bfloat16).do("backward step") == -1
    with pytest.raises(ValueError, match="float16 gradients"):
        Run(dtype=torch.float16).do("backward step")


def test_a_parameter_of_two_optimisers_is_unscaled_once():
    run = Run()
    run.do("backward step")
    run.scaler.step(torch.optim.SGD([run.weight], lr=10))
    assert run.weight.item() == -11


def test_optimisers_that_step_at_different_paces():
    often = Run()
    seldom = Run(often.scaler)
    for turn in range(7):
        often.scaler.scale(often.weight.sum() + seldom.weight.sum()).backward()
        often.do("step drop update")
        if turn % 3 == 0:
            seldom.do("step drop update")
    assert (often.weight.item(), seldom.weight.item()) == (-7, -7)


def test_only_the_optimiser_that_overflowed_skips():
    good = Run()
    bad = Run(good.scaler)
    good.scaler.scale(good.weight.sum() + bad.weight.sum() * 1e38).backward()
    assert (bad.do("step"), good.do("step update"), good.scaler.get_scale()) == (0, -1, 512)


def test_sparse_gradients():
    scaler, table = Run().scaler, torch.zeros(3, 1, requires_grad=True)
    optimizer = torch.optim.SGD([table], lr=1)
    for _ in range(2):
        scaler.scale(torch.nn.functional.embedding(torch.tensor([2, 2]), table, sparse=True).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
    assert table.flatten().tolist() == [0, 0, -6]


def test_training_recovers_from_a_long_run_of_overflows():
    scaler, weight = torch.amp.GradScaler("cpu", 1.0, backoff_factor=2.0**-60), torch.zeros(1, requires_grad=True)
    for _ in range(5):
        train(scaler, weight, float("nan"))
    assert train(scaler, weight, 3)[0] == -3


def test_a_scaler_is_copied_and_keeps_no_parameter_alive():
    run = Run()
    run.do("backward step update")
    scaler, weight = run.scaler, weakref.ref(run.weight)
    for other in copy.deepcopy(scaler), pickle.loads(pickle.dumps(scaler)):
        assert other.get_scale() == 2048 and Run(other).do("backward step") == -1
    del run
    assert weight() is None


def test_a_half_precision_loss_does_not_overflow():
    (scaled,) = torch.amp.GradScaler("cpu").scale((torch.tensor(2.0).half(),))
    assert scaled.item() == 2**17


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: torch.amp.GradScaler(1024.0), TypeError),
        (lambda: torch.amp.GradScaler("cpu", 0), ValueError),
        (lambda: torch.amp.GradScaler("cpu", backoff_factor=2), ValueError),
        (lambda: Run().scaler.update(float("nan")), ValueError),
        (lambda: Run().scaler.scale({"loss": torch.ones(1)}), ValueError),
        (lambda: Run().scaler.load_state_dict({}), RuntimeError),
    ],
)
def test_bad_arguments(call, error):
    with pytest.raises(error, match="expected"):
        call()


def test_update_refuses_an_iteration_that_bypassed_the_scaler():
    scaler, weight = Run().scaler, torch.ones(1, requires_grad=True)
    optimizer = torch.optim.SGD([weight], lr=1)
    scaler.scale(weight.sum()).backward()
    scaler.unscale_(optimizer)
    optimizer.step()
    scaler.update()
    assert weight.item() == 0
    scaler.scale(weight.sum()).backward()
    optimizer.step()
    with pytest.raises(RuntimeError, match="got the optimizer's own step"):
        scaler.update()
