"""Optimisers and schedulers take PyTorch's steps, and each library resumes from the other's state."""

import io
import itertools

import pytest
import torch
from both import agree, noise

import rtensor

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

DECAY = {"weight_decay": 0.1, "maximize": True}
OPTIMISERS = [
    *(
        (name, {})
        for name in ["SGD", "Adam", "AdamW", "Adamax", "NAdam", "RAdam", "Adagrad", "Adadelta", "RMSprop", "Rprop"]
    ),
    ("SGD", {"momentum": 0.9, "nesterov": True, "foreach": False, **DECAY}),
    ("Adam", {"amsgrad": True, "betas": (0.5, 0.6), **DECAY}),
    ("AdamW", {"amsgrad": True, "fused": False, **DECAY}),
    ("Adamax", {"betas": (0.5, 0.6), **DECAY}),
    ("NAdam", {"momentum_decay": 0.1, "decoupled_weight_decay": True, **DECAY}),
    ("RAdam", {"betas": (0.5, 0.9), "eps": 0.1, **DECAY}),
    ("Adagrad", {"lr_decay": 0.1, "initial_accumulator_value": 0.5, **DECAY}),
    ("Adadelta", {"rho": 0.5, **DECAY}),
    ("RMSprop", {"momentum": 0.5, "centered": True, **DECAY}),
    ("Rprop", {"lr": 0.5, "etas": (0.3, 1.5), "step_sizes": (0.1, 0.8)}),
    ("LBFGS", {"lr": 0.1, "max_iter": 3, "history_size": 4}),
    ("LBFGS", {"max_iter": 2, "max_eval": 9, "line_search_fn": "strong_wolfe"}),
]


def handed_over(state, writer, reader):
    file = io.BytesIO()
    writer.save(state, file)
    return reader.load(io.BytesIO(file.getvalue()))


def descend(optimizer, loss_of, steps):
    def closure():
        optimizer.zero_grad()
        loss = loss_of(*optimizer.param_groups[0]["params"])
        loss.backward()
        return loss

    return [optimizer.step(closure).item() for _ in range(steps)]


def bowl(real, complex, unused):
    return (real**4 + real.cumsum(0) ** 2).sum() + (complex - 1j).abs().pow(3).sum()


def start(library):
    real, pairs, unused = (noise(library, 3, 2, seed=seed, dtype="float64") for seed in range(3))
    return [real.requires_grad_(), library.view_as_complex(pairs).clone().requires_grad_(), unused.requires_grad_()]


@pytest.mark.parametrize(("name", "options"), OPTIMISERS, ids=str)
def test_steps_and_state(name, options):
    def program(library):
        optimizer = getattr(library.optim, name)(params := start(library), **options)
        losses, state = descend(optimizer, bowl, 8), optimizer.state_dict()
        kept = state["state"]
        if name == "LBFGS":  # where PyTorch keeps some numbers as tensors
            kept = sorted(kept[0]), kept[0]["old_stps"], kept[0]["al"]
        return losses, params, kept, sorted(state["param_groups"][0].items())

    agree(program, 1e-6 if name == "NAdam" else 1e-9)  # whose product of momenta is in float32


@pytest.mark.parametrize(("name", "options"), OPTIMISERS, ids=str)
def test_resuming_from_the_other_librarys_checkpoint(name, options):
    def program(library):
        other = torch if library is rtensor else rtensor
        first = getattr(other.optim, name)(params := start(other), **options)
        descend(first, bowl, 3)
        params, state = handed_over([params, first.state_dict()], other, library)
        second = getattr(library.optim, name)(params)
        second.load_state_dict(state)
        return descend(second, bowl, 3), params

    agree(program, 1e-6)


@pytest.mark.parametrize(("lr", "max_eval", "seed"), list(itertools.product([1e-3, 1, 50], [2, 5, 40], range(3))))
def test_the_line_search_probes_the_same_points(lr, max_eval, seed):
    def program(library):
        x, probed = noise(library, 4, seed=seed, dtype="float64").requires_grad_(), []

        def rosenbrock(x):
            probed.append(x.detach().clone())
            return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()

        descend(library.optim.LBFGS([x], lr, 6, max_eval, line_search_fn="strong_wolfe"), rosenbrock, 2)
        return probed, x

    agree(program, 1e-7)


SCHEDULES = {
    "lambda": lambda S, o: S.LambdaLR(o, [lambda e: 1 / (1 + e), lambda e: 0.9**e]),
    "multiplicative": lambda S, o: S.MultiplicativeLR(o, lambda e: 1 - 0.01 * e),
    "step": lambda S, o: S.StepLR(o, 3, 0.5),
    "multistep": lambda S, o: S.MultiStepLR(o, [0, 2, 9, 9]),
    "constant": lambda S, o: S.ConstantLR(o, 0.25, 8),
    "linear": lambda S, o: S.LinearLR(o, 0.1, 0.8, 9),
    "exponential": lambda S, o: S.ExponentialLR(o, 0.9),
    "polynomial": lambda S, o: S.PolynomialLR(o, 10, 2.0),
    "cosine": lambda S, o: S.CosineAnnealingLR(o, 4, 0.01),
    "restarts": lambda S, o: S.CosineAnnealingWarmRestarts(o, 2, 2, 0.01),
    "cyclic": lambda S, o: S.CyclicLR(o, 0.01, [0.1, 0.2], 2, 3, "triangular2"),
    "cyclic range": lambda S, o: S.CyclicLR(o, 0.01, 0.1, 3, mode="exp_range", gamma=0.9, cycle_momentum=False),
    "cyclic custom": lambda S, o: S.CyclicLR(o, 0.01, 0.1, 2, scale_fn=lambda cycle: 1 / cycle),
    "one cycle": lambda S, o: S.OneCycleLR(o, [0.5, 1], 15),
    "three phases": lambda S, o: S.OneCycleLR(o, 0.5, None, 4, 4, anneal_strategy="linear", three_phase=True),
    "sequential": lambda S, o: S.SequentialLR(
        o, [S.LinearLR(o, 0.1, total_iters=3), S.CosineAnnealingLR(o, 6), S.ConstantLR(o, 0.5, 2)], [3, 9]
    ),
    "chained": lambda S, o: S.ChainedScheduler([S.ConstantLR(o, 0.5, 4), S.ExponentialLR(o, 0.9)]),
    "nested": lambda S, o: S.SequentialLR(o, [S.ConstantLR(o), S.CosineAnnealingWarmRestarts(o, 3)], [2]),
    "plateau": lambda S, o: S.ReduceLROnPlateau(o, factor=0.5, patience=1, cooldown=1, min_lr=[0.02, 0]),
    "plateau max": lambda S, o: S.ReduceLROnPlateau(o, "max", patience=0, threshold=1.5, threshold_mode="abs"),
}


def scheduled(library, name, kind="SGD"):
    groups = [{"params": library.ones(1)}, {"params": library.ones(1), "lr": 0.3}]
    return SCHEDULES[name](library.optim.lr_scheduler, getattr(library.optim, kind)(groups, lr=0.1))


def follow(scheduler, epochs):
    log = []
    for epoch in epochs:
        groups = [sorted(group.items()) for group in scheduler.optimizer.state_dict()["param_groups"]]
        log.append((groups, scheduler.get_last_lr()))
        scheduler.step(*[abs(epoch - 3)] * hasattr(scheduler, "patience"))
    return log


@pytest.mark.parametrize("kind", ["SGD", "Adam"])
@pytest.mark.parametrize("name", SCHEDULES)
def test_schedules(name, kind):
    agree(lambda library: follow(scheduled(library, name, kind), range(14)), 1e-9)


@pytest.mark.parametrize("name", SCHEDULES)
def test_schedules_resume_from_the_other_librarys_checkpoint(name):
    def program(library):
        other = torch if library is rtensor else rtensor
        first, second = scheduled(other, name), scheduled(library, name)
        follow(first, range(6))
        states = handed_over([first.optimizer.state_dict(), first.state_dict()], other, library)
        second.optimizer.load_state_dict(states[0])
        second.load_state_dict(states[1])
        return follow(second, range(6, 14))

    agree(program, 1e-9)


@pytest.mark.parametrize(
    "name", ["lambda", "step", "multistep", "constant", "linear", "exponential", "polynomial", "cosine", "restarts"]
)
def test_stepping_to_a_given_epoch(name):
    def program(library):
        scheduler = scheduled(library, name)
        return [scheduler.step(epoch) or scheduler.get_last_lr() for epoch in [7, None, 2, 12.5, None, 0]]

    agree(program, 1e-9)
