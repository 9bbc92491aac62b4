"""The rarer optimisers, recorded steps, hooks and averaged models, beside PyTorch's."""

import pytest
from both import agree, noise


@pytest.mark.parametrize(
    ("name", "options", "tolerance"),
    [
        ("ASGD", {"t0": 2, "lambd": 0.1, "weight_decay": 0.1}, 1e-5),
        ("Adafactor", {"weight_decay": 0.1, "maximize": True}, 1e-5),
        ("Muon", {"lr": 0.02, "adjust_lr_fn": "match_rms_adamw"}, 1e-2),
        ("SparseAdam", {"lr": 0.1}, 1e-5),
    ],
)
def test_steps_and_state(name, options, tolerance):
    def program(t):
        param = noise(t, 5, 3).requires_grad_()
        optimizer = getattr(t.optim, name)([param], **options)
        for step in range(6):
            grad = noise(t, 5, 3, seed=step + 1).relu()
            param.grad = grad.to_sparse() if name == "SparseAdam" else grad
            optimizer.step()
        return param, optimizer.state_dict()["state"]

    agree(program, tolerance)


@pytest.mark.parametrize(
    "name", ["SGD", "Adam", "AdamW", "NAdam", "RAdam", "Adamax", "Adagrad", "Adadelta", "RMSprop", "ASGD"]
)
def test_a_recorded_step(name):
    def program(t):
        start, grad = (noise(t, 4, seed=seed, dtype="float64").requires_grad_() for seed in (0, 1))
        param = start.clone()
        param.grad = grad
        getattr(t.optim, name)([param], lr=0.1, weight_decay=0.1, differentiable=True).step()
        return param, t.autograd.grad(param.square().sum(), start)

    agree(program)


def test_hooks():
    def program(t):
        seen, optimizer = [], t.optim.SGD([noise(t, 2).requires_grad_()])
        optimizer.register_step_pre_hook(lambda o, args, kwargs: (args, {"closure": lambda: 7}))
        optimizer.register_step_post_hook(lambda o, args, kwargs: seen.append((len(args), list(kwargs))))
        optimizer.register_state_dict_pre_hook(lambda o: seen.append("second"))
        optimizer.register_state_dict_pre_hook(lambda o: seen.append("first"), prepend=True)
        optimizer.register_state_dict_post_hook(lambda o, state: {"inner": state})
        optimizer.register_load_state_dict_pre_hook(lambda o, state: state["inner"])
        optimizer.register_load_state_dict_post_hook(lambda o: seen.append("loaded"))
        optimizer.load_state_dict(optimizer.state_dict())
        return optimizer.step(), seen

    agree(program)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("average", [None, "get_ema_avg_fn", "get_ema_multi_avg_fn", "get_swa_multi_avg_fn"])
@pytest.mark.parametrize(("strategy", "epochs"), [("cos", 3), ("linear", 4), ("cos", 0)])
def test_averaging(average, strategy, epochs):
    def program(t):
        swa, model, rates = t.optim.swa_utils, t.nn.BatchNorm1d(3), []
        options = {"multi_avg_fn" if "multi" in average else "avg_fn": getattr(swa, average)()} if average else {}
        averaged, optimizer = swa.AveragedModel(model, **options), t.optim.SGD(model.parameters(), 0.1)
        scheduler, batches = swa.SWALR(optimizer, 0.02, epochs, strategy), [noise(t, 4, 3, seed=s) for s in range(6)]
        for batch in batches:
            model(batch).exp().mean().backward()
            optimizer.step()
            scheduler.step()
            averaged.update_parameters(model)
            rates += scheduler.get_last_lr()
        swa.update_bn(batches, averaged)
        return rates, dict(averaged.state_dict())

    agree(program)
