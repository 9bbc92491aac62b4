"""Hooks, recorded steps, averaged models, and the rarer optimisers."""

import copy
import pickle

import pytest

import rtensor as rt
from rtensor import nn, optim
from rtensor.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook


def noise(*shape, seed=0, dtype=rt.float32):
    return rt.randn(shape, generator=rt.Generator().manual_seed(seed), dtype=dtype)


@pytest.mark.parametrize("name", ["ASGD", "Adafactor", "Muon", "SparseAdam"])
@pytest.mark.parametrize("dtype", [rt.float32, rt.bfloat16])
def test_it_descends_with_wide_state_and_resumes(name, dtype):
    def run(param, optimizer):
        for _ in range(5):
            param.grad = param.detach().to_sparse() if name == "SparseAdam" else param.detach().clone()
            optimizer.step()

    param = noise(4, 3).to(dtype).requires_grad_()
    run(param, optimizer := getattr(optim, name)([param], lr=0.05))
    assert param.float().norm() < 0.97 * noise(4, 3).norm()
    assert {item.dtype for item in optimizer.state[param].values() if rt.is_tensor(item)} == {rt.float32}
    twin = param.detach().clone().requires_grad_()
    (resumed := getattr(optim, name)([twin])).load_state_dict(optimizer.state_dict())
    run(param, optimizer)
    run(twin, resumed)
    assert rt.equal(param, twin)


def test_unsuitable_parameters_and_gradients_are_refused():
    param = rt.ones(3, requires_grad=True)
    param.grad = rt.ones(3)
    with pytest.raises(ValueError, match="2D"):
        optim.Muon([param])
    with pytest.raises(RuntimeError, match="sparse gradients"):
        optim.SparseAdam([param]).step()
    with pytest.raises(RuntimeError, match="leaf"):
        optim.SGD([param], differentiable=True).step()
    assert param.tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {"momentum": 0.9, "nesterov": True}),
        ("Adam", {"amsgrad": True}),
        ("RMSprop", {"centered": True, "momentum": 0.5}),
        *((name, {}) for name in ("AdamW", "NAdam", "RAdam", "Adamax", "Adagrad", "Adadelta", "ASGD")),
    ],
)
def test_recorded_steps_have_the_right_gradient(name, options):
    def train(start, lr, decay, beta):
        param, more = start.clone(), {"betas": (beta, beta)} if "Adam" in name else {}
        optimizer = getattr(optim, name)([param], lr=lr, weight_decay=decay, differentiable=True, **options, **more)
        for _ in range(3):
            param.grad = param.clone().sin()
            optimizer.step()
        return param

    inputs = [noise(3, dtype=rt.float64), *(rt.tensor(value, dtype=rt.float64) for value in (0.1, 0.2, 0.8))]
    rt.set_default_dtype(rt.float64)  # which the scalars of the state follow
    try:
        assert rt.autograd.gradcheck(train, [each.requires_grad_() for each in inputs])
    finally:
        rt.set_default_dtype(rt.float32)


def test_step_hooks_run_once_and_in_order():
    class Own(optim.SGD):
        def step(self, closure=None):
            return super().step(closure)

    optimizer, seen = Own([rt.ones(1, requires_grad=True)]), []
    with (
        optimizer.register_step_pre_hook(lambda *_: seen.append(2)),
        optimizer.register_step_post_hook(lambda *_: seen.append(4)),
        register_optimizer_step_pre_hook(lambda *_: seen.append(1)),
        register_optimizer_step_post_hook(lambda *_: seen.append(5)),
    ):
        optimizer.step(lambda: seen.append(3))
    optimizer.step()
    assert seen == [1, 2, 3, 4, 5]


def test_hooks_are_not_copied():
    optimizer, seen = optim.Adam([rt.ones(1, requires_grad=True)]), []
    optimizer.register_step_post_hook(lambda *_: seen.append(1))
    for twin in pickle.loads(pickle.dumps(optimizer)), copy.deepcopy(optimizer):
        twin.step()
    assert not seen


def test_swapped_parameters_take_the_step():
    own, lent = rt.ones(1, requires_grad=True), rt.ones(1, requires_grad=True)
    own.grad, lent.grad = rt.ones(1), rt.ones(1)
    optimizer = optim.SGD([own], lr=0.5)
    with optim.swap_in_optimizer_params_and_state(optimizer, {"p": lent}, optimizer.state_dict()):
        optimizer.step()
    assert (own.item(), lent.item()) == (1, 0.5) and optimizer.param_groups[0]["params"][0] is own


def test_a_slow_average_of_half_precision_moves():
    model = nn.Linear(1, 1, bias=False).bfloat16()
    averaged = optim.swa_utils.AveragedModel(model, multi_avg_fn=optim.swa_utils.get_ema_multi_avg_fn(0.999))
    for value in [1.0] + [2.0] * 200:
        nn.init.constant_(model.weight, value)
        averaged.update_parameters(model)
    assert pickle.loads(pickle.dumps(averaged)).module.weight.item() == pytest.approx(2 - 0.999**200, abs=0.01)


def test_each_group_must_set_a_required_option():
    first, second = rt.ones(2, 1).unbind()
    optimizer = optim.Optimizer([{"params": [first], "lr": 0.1}], {"lr": optim.optimizer.required})
    with pytest.raises(ValueError, match="expected a value for lr"):
        optimizer.add_param_group({"params": [second]})
    assert [group["lr"] for group in optimizer.param_groups] == [0.1]


@pytest.mark.parametrize("last_epoch", [-1, 20])
def test_swalr_anneals_from_its_own_first_step(last_epoch):
    optimizer = optim.SGD([{"params": [rt.ones(1)], "initial_lr": 1.0}], lr=1.0)
    scheduler, rates = optim.swa_utils.SWALR(optimizer, 0.2, 4, "linear", last_epoch), []
    for _ in range(6):
        rates += scheduler.get_last_lr()
        scheduler.step()
    assert rates == pytest.approx([1, 0.8, 0.6, 0.4, 0.2, 0.2])
