"""The functions around the layers against PyTorch's: `nn.utils`, `nn.init`, `nn.grad`, `nn.attention` and hooks."""

import importlib

import pytest
from both import agree, noise

pytestmark = pytest.mark.filterwarnings("ignore")


def part(library, path):
    return importlib.import_module(f"{library.__name__}.nn.{path}")


OLD = "constant dirac eye kaiming_normal kaiming_uniform normal orthogonal sparse uniform xavier_normal xavier_uniform"


@pytest.mark.parametrize("name", OLD.split())
def test_old_initialisers(name):
    def program(library):
        library.manual_seed(0)
        tensor = library.empty(*[3] * (2 + (name == "dirac")))
        with pytest.warns(FutureWarning):
            return getattr(library.nn.init, name)(tensor, *[0.5] * (name in ("constant", "sparse")))

    agree(program)


def test_small_functions():
    def program(library):
        nn, weight = library.nn, noise(library, 4, 3, 2).requires_grad_()
        weight.grad = noise(library, 4, 3, 2, seed=1)
        conv = nn.utils.convert_conv3d_weight_memory_format(nn.Conv3d(2, 3, 2), library.channels_last_3d)
        return (
            *(nn.utils.clip_grad_norm(weight, 0.5), weight.grad, conv.weight.stride()),
            nn.init._calculate_correct_fan(weight, "fan_out"),
            nn.factory_kwargs({"device": "cpu", "factory_kwargs": {"dtype": None}}),
            [nn._reduction.legacy_get_enum(a, b) for a in (None, False) for b in (None, False)],
            [getattr(part(library, "common_types"), name) for name in ("_size_2_t", "_ratio_any_t", "_size_3_opt_t")],
            repr(nn.UninitializedParameter()) + repr(nn.UninitializedBuffer()),
        )

    agree(program)


@pytest.mark.parametrize("transpose", [False, True])
def test_fused_weights(transpose):
    def program(library):
        bias, mean, var, scale, shift = (noise(library, 3, seed=seed) for seed in range(5))
        rest = bias, mean, var.exp(), 0.1, scale, shift
        conv = library.nn.utils.fuse_conv_bn_weights(noise(library, 3, 3, 2), *rest, transpose)
        return conv, library.nn.utils.fuse_linear_bn_weights(noise(library, 3, 2), *rest)

    agree(program)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_gradients_of_convolutions(rank):
    def program(library):
        x, weight = noise(library, 2, 4, *[6] * rank), noise(library, 6, 2, *[2] * rank, seed=1).requires_grad_()
        options = 2, 1, 2, 2
        grad = getattr(library.nn.functional, f"conv{rank}d")(x, weight, None, *options).detach()
        of_input = getattr(library.nn.grad, f"conv{rank}d_input")(x.shape, weight, grad, *options)
        of_weight = getattr(library.nn.grad, f"conv{rank}d_weight")(x, weight.shape, grad, *options)
        return of_input, of_weight, of_weight.requires_grad, library.autograd.grad(of_input.square().sum(), weight)

    agree(program)


@pytest.mark.parametrize("corner", ["upper_left", "lower_right"])
@pytest.mark.parametrize("keys", [3, 5])
def test_causal_bias(corner, keys):
    def program(library):
        attention, bias = library.nn.attention, getattr(part(library, "attention.bias"), f"causal_{corner}")(3, keys)
        q, k = noise(library, 1, 2, 3, 4), noise(library, 1, 2, keys, 4, seed=1)
        with attention.sdpa_kernel([attention.SDPBackend.MATH]):
            output = library.nn.functional.scaled_dot_product_attention(q, k, k, bias, scale=0.3)
        return output, repr(bias), {name: int(value) for name, value in attention.SDPBackend.__members__.items()}

    agree(program)


@pytest.mark.parametrize("is_static", [False, True])
def test_attention_function(is_static):
    def program(library):
        q, k, weight, bias = (noise(library, *shape) for shape in [(3, 2, 4), (5, 2, 4), (4, 4), (12,)])
        static = noise(library, 4, 5, 2) if is_static else None
        return library.nn.functional.multi_head_attention_forward(
            *(q, k, k, 4, 2, library.empty(0), bias, None, None, True, 0.5, weight, None, False),
            *(None, True, noise(library, 3, 5), True, weight, weight.T, -weight, static, static),
        )

    agree(program)


def test_prediction_of_an_adaptive_softmax():
    def program(library):
        library.manual_seed(0)
        return library.nn.AdaptiveLogSoftmaxWithLoss(8, 9, [1, 3], 2.0).predict(noise(library, 20, 8) * 4)

    agree(program)


@pytest.mark.parametrize("shape", [(3, 5), (5, 3), (4, 4)])
@pytest.mark.parametrize("use_trivialization", [False, True])
def test_householder_weights(shape, use_trivialization):
    def program(library):
        library.manual_seed(0)
        layer = library.nn.utils.parametrizations.orthogonal(
            library.nn.Linear(*shape), "weight", "householder", use_trivialization=use_trivialization
        )
        first = layer.weight
        (first * noise(library, *first.shape)).sum().backward()
        layer.weight = -first.detach()
        return first, layer.parametrizations.weight.original.grad, layer.weight

    agree(program, 1e-4)


def test_a_parametrization_of_ones_own():
    def program(library):
        nn, parametrize = library.nn, library.nn.utils.parametrize

        class Doubled(nn.Module):
            def forward(self, x):
                return 2 * x

            def right_inverse(self, x):
                return x / 2

        library.manual_seed(0)
        layer, other = nn.BatchNorm1d(3), nn.BatchNorm1d(3)
        for name in ("weight", "running_var", "weight"):
            parametrize.register_parametrization(layer, name, Doubled())
        layer.weight = noise(library, 3)
        parametrize.transfer_parametrizations_and_params(layer, other, "weight")
        with parametrize.cached():
            found = [layer.weight is layer.weight, repr(layer), list(layer.state_dict()), other.weight.clone()]
        found.append(parametrize.type_before_parametrizations(layer) is nn.BatchNorm1d)
        parametrize.remove_parametrizations(layer, "weight", leave_parametrized=False)
        parametrize.remove_parametrizations(layer, "running_var")
        return found, layer.state_dict(), repr(layer), parametrize.is_parametrized(layer)

    agree(program)


def test_global_pruning():
    def program(library):
        prune = part(library, "utils.prune")
        library.manual_seed(0)
        model = library.nn.Sequential(library.nn.Linear(4, 3), library.nn.Linear(3, 5))
        before = prune.is_pruned(model)
        for amount in (0.3, 4):
            prune.global_unstructured([(layer, "weight") for layer in model], prune.L1Unstructured, amount=amount)
        (hook,) = model[0]._forward_pre_hooks.values()
        alone = prune.LnStructured(1, "nuc", 1).prune(noise(library, 3, 4, 2))
        return before, prune.is_pruned(model), model.state_dict(), [type(x).__name__ for x in hook], alone

    agree(program)


def test_functional_call():
    def program(library):
        library.manual_seed(0)
        model = library.nn.Sequential(library.nn.Linear(3, 3), library.nn.BatchNorm1d(3), library.nn.Linear(3, 3))
        model[2].weight = model[0].weight
        given = {"0.weight": noise(library, 3, 3).requires_grad_(), "1.running_mean": library.ones(3)}
        call = library.nn.utils.stateless.functional_call
        outputs = [call(model, given, noise(library, 4, 3), tie_weights=tie) for tie in (True, False)]
        return outputs, given, library.autograd.grad(outputs[0].square().sum(), given["0.weight"]), model.state_dict()

    agree(program, 1e-4)


def test_global_hooks():
    def program(library):
        hooks, events = library.nn.modules.module, []

        def noting(event, result=lambda *args: None):
            return lambda module, *args: (events.append((event, type(module).__name__, len(args))), result(*args))[1]

        handles = [
            hooks.register_module_forward_pre_hook(noting("before", lambda args: args[0] + 1)),
            hooks.register_module_forward_hook(noting("after", lambda *args: args[-1] * 2), with_kwargs=True),
            hooks.register_module_full_backward_pre_hook(noting("backward before")),
            hooks.register_module_full_backward_hook(noting("backward", lambda grads, _: (grads[0] * 3,))),
            hooks.register_module_parameter_registration_hook(noting("parameter")),
            hooks.register_module_buffer_registration_hook(noting("buffer", lambda _, buffer: buffer + 1)),
            hooks.register_module_module_registration_hook(noting("module")),
        ]
        try:
            library.manual_seed(0)
            model = library.nn.Sequential(library.nn.Linear(2, 2), library.nn.Tanh())
            model.register_buffer("count", library.zeros(1))
            model[1].register_forward_hook(noting("own"))
            output = model(x := noise(library, 2).requires_grad_())
            output.sum().backward()
        finally:
            for handle in handles:
                handle.remove()
        return output, x.grad, model(x), model.count, events

    agree(program)


@pytest.mark.parametrize("is_global", [False, True])
def test_the_older_backward_hooks(is_global, monkeypatch):
    # PyTorch remembers for good which kind of global hook it was given first.
    monkeypatch.setattr("torch.nn.modules.module._global_is_full_backward_hook", None)

    def program(library):
        layer, seen, x = library.nn.ReLU(inplace=True), [], noise(library, 4).requires_grad_()

        def hook(module, grad_input, grad_output):
            seen.append((module is layer, grad_input, grad_output))
            return (grad_input[0] * 3,)

        register = (
            library.nn.modules.module.register_module_backward_hook if is_global else layer.register_backward_hook
        )
        with register(hook):
            layer(x * 2).square().sum().backward()
        return seen, x.grad

    agree(program)
