"""A resumed schedule gives the rates of one that never stopped."""

import copy
import pickle

import pytest

import rtensor as torch
from rtensor.optim import lr_scheduler as S

SCHEDULES = {
    "lambda": lambda o, **k: [S.LambdaLR(o, [lambda e: 1 / (2 + e), lambda e: 0.9**e], **k)],
    "multiplicative": lambda o, **k: [S.MultiplicativeLR(o, lambda e: 0.9 - 0.01 * e, **k)],
    "step": lambda o, **k: [S.StepLR(o, 2, 0.5, **k)],
    "multistep": lambda o, **k: [S.MultiStepLR(o, [0, 3, 3, 6], **k)],
    "constant": lambda o, **k: [S.ConstantLR(o, 0.25, 3, **k)],
    "linear": lambda o, **k: [S.LinearLR(o, 0.1, 0.8, 6, **k)],
    "exponential": lambda o, **k: [S.ExponentialLR(o, 0.9, **k)],
    "polynomial": lambda o, **k: [S.PolynomialLR(o, 6, 2.0, **k)],
    "cosine": lambda o, **k: [S.CosineAnnealingLR(o, 3, 0.01, **k)],
    "restarts": lambda o, **k: [S.CosineAnnealingWarmRestarts(o, 2, 2, 0.01, **k)],
    "cyclic": lambda o, **k: [S.CyclicLR(o, [0.1, 0.3], 0.8, 2, 3, "triangular2", **k)],
    "one cycle": lambda o, **k: [S.OneCycleLR(o, [0.5, 1], 15, **k)],
    "sequential": lambda o, **k: [
        S.SequentialLR(o, [S.LinearLR(o, 0.1, total_iters=3), S.CosineAnnealingLR(o, 6), S.StepLR(o, 2)], [3, 7], **k)
    ],
    "sequential of resumed": lambda o, **k: [
        S.SequentialLR(o, [S.ConstantLR(o, **k), S.CyclicLR(o, [0.1, 0.3], 0.8, 2, **k)], [2], **k)
    ],
    "chained": lambda o, **k: [S.ChainedScheduler([S.ConstantLR(o, 0.5, 2, **k), S.StepLR(o, 2, 0.5, **k)])],
    "nested": lambda o, **k: [
        S.SequentialLR(o, [S.ConstantLR(o), S.ChainedScheduler([S.LinearLR(o), S.ExponentialLR(o, 0.9)])], [2], **k)
    ],
    "side by side": lambda o, **k: [S.LinearLR(o, 0.5, **k), S.ExponentialLR(o, 0.9, **k)],
    "plateau": lambda o: [S.ReduceLROnPlateau(o, factor=0.5, patience=1, cooldown=1)],
    "warm-up and plateau": lambda o: [S.LinearLR(o), S.ReduceLROnPlateau(o, patience=1)],
}
WITH_LAST_EPOCH = [name for name in SCHEDULES if "plateau" not in name]
END = 10


def fresh(rate=float):
    return torch.optim.SGD([{"params": torch.ones(1)}, {"params": torch.ones(1), "lr": rate(0.3)}], rate(0.1), 0.9)


def follow(optimizer, schedulers, steps):
    log = []
    for _ in range(steps):
        log += [float(group[name]) for group in optimizer.param_groups for name in ("lr", "momentum")]
        for scheduler in schedulers:
            scheduler.step(*[1.0] * isinstance(scheduler, S.ReduceLROnPlateau))
    return log


def interrupted(name, stop, rate=float, cut=1):
    """The states after `stop` steps and a cut of the rates by hand, and how the run goes on."""
    schedulers = SCHEDULES[name](optimizer := fresh(rate))
    follow(optimizer, schedulers, stop)
    for group in optimizer.param_groups:
        group["lr"] *= cut
    states = copy.deepcopy([each.state_dict() for each in (optimizer, *schedulers)])
    return states, pytest.approx(follow(optimizer, schedulers, END - stop), rel=1e-5, abs=1e-9)


def resumed(name, states, order, rate=float):
    optimizer = fresh(rate)
    for event in order.split():
        if event == "construct":
            schedulers = SCHEDULES[name](optimizer)
        elif event == "optimizer":
            optimizer.load_state_dict(states[0])
        elif event == "run":
            follow(optimizer, schedulers, 4)
        elif event == "unpickle":
            optimizer = pickle.loads(pickle.dumps(optimizer))
        else:
            for scheduler, state in zip(schedulers, states[1:], strict=True):
                scheduler.load_state_dict(state)
    return optimizer, schedulers


@pytest.mark.parametrize("rate", [float, torch.tensor])
@pytest.mark.parametrize("name", SCHEDULES)
def test_constructing_and_loading_in_any_order(name, rate):
    for stop in 0, 1, 3, 7:
        for order, cut in [
            ("construct optimizer schedulers", 0.7),
            ("construct schedulers optimizer", 0.7),
            ("optimizer construct schedulers", 0.7),
            ("optimizer unpickle construct schedulers", 0.7),
            ("construct run optimizer schedulers", 0.7),
            ("construct schedulers", 1),
            ("optimizer construct run schedulers", 1),
        ]:
            states, rest = interrupted(name, stop, rate, cut if stop else 1)
            for _ in range(2):  # so the first run must leave the states alone
                assert follow(*resumed(name, states, order, rate), END - stop) == rest, (stop, order)


@pytest.mark.parametrize("lag", [0, 1], ids=["saved after the step", "saved before it"])
@pytest.mark.parametrize("name", WITH_LAST_EPOCH)
def test_resuming_by_last_epoch(name, lag):
    for stop in range(1, 9):
        optimizer = fresh()
        optimizer.load_state_dict(interrupted(name, stop - lag)[0][0])
        schedulers = SCHEDULES[name](optimizer, last_epoch=stop - 1)
        assert follow(optimizer, schedulers, END - stop) == interrupted(name, stop)[1], stop


@pytest.mark.parametrize("name", [name for name in WITH_LAST_EPOCH if name != "one cycle"])
def test_last_epoch_with_a_new_optimiser(name):
    for stop in range(1, 9):
        optimizer = fresh()
        for group in optimizer.param_groups:
            group["initial_lr"] = group["lr"]
        schedulers = SCHEDULES[name](optimizer, last_epoch=stop - 1)
        assert follow(optimizer, schedulers, END - stop) == interrupted(name, stop)[1], stop


@pytest.mark.parametrize("name", ["step", "linear", "cosine", "multiplicative", "sequential", "chained"])
def test_last_epoch_keeps_a_change_by_hand(name):
    (states, rest), optimizer = interrupted(name, 4, cut=0.7), fresh()
    optimizer.load_state_dict(states[0])
    assert follow(optimizer, SCHEDULES[name](optimizer, last_epoch=3), END - 4) == rest


def test_a_new_schedule_starts_from_a_loaded_rate():
    optimizer = fresh()
    optimizer.load_state_dict(interrupted("step", 2)[0][0])
    scheduler = S.ConstantLR(optimizer, 0.5)
    scheduler.load_state_dict(scheduler.state_dict())
    assert optimizer.param_groups[0]["lr"] == 0.025


def test_groups_that_share_a_tensor_as_their_rate():
    optimizer = torch.optim.SGD([{"params": torch.ones(1)}, {"params": torch.ones(1)}], torch.tensor(1.0))
    S.LambdaLR(optimizer, [lambda _: 0.5, lambda _: 0.25])
    assert [group["lr"].item() for group in optimizer.param_groups] == [0.5, 0.25]


@pytest.mark.parametrize("mode", ["min", "max"])
@pytest.mark.parametrize("metric", [-2.0, 0.0, 2.0])
def test_a_flat_metric_of_any_sign_is_a_plateau(mode, metric):
    scheduler = S.ReduceLROnPlateau(fresh(), mode, 0.5, patience=1)
    for _ in range(3):
        scheduler.step(metric)
    assert scheduler.get_last_lr() == [0.05, 0.15]
