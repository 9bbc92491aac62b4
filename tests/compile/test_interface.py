"""The ways to ask for `compile`, to stop it, and to see what it did."""

import copy
import inspect
import pickle
import threading

import pytest

import rtensor as torch
from processes import output_of
from rtensor import nn

X = torch.ones(1 << 16)


def is_fused(call):
    return any(len(calls) > 1 for _, groups in torch._C._log_queue(call) for calls, *_ in groups)


class Scale(nn.Module):
    def forward(self, x, by=2):
        return x * by + 1


def test_a_function_keeps_its_name_and_signature():
    @torch.compile(mode="max-autotune", dynamic=True)
    def scale(x, *, by=2):
        """Scales."""
        return x * by + 1

    assert (scale.__name__, scale.__doc__, str(inspect.signature(scale))) == ("scale", "Scales.", "(x, *, by=2)")
    assert scale(X, by=3).eq(4).all() and is_fused(lambda: scale(X))


def test_a_method_and_a_class():
    class Decorated(nn.Module):
        @torch.compile
        def forward(self, x):
            return x * 2 + 1

    assert is_fused(lambda: Decorated()(X)) and is_fused(lambda: torch.compile(type("Own", (Scale,), {}))()(X))
    assert not is_fused(lambda: Scale()(X))


@pytest.mark.parametrize(
    "clone", [lambda module: module, copy.deepcopy, lambda module: pickle.loads(pickle.dumps(module))]
)
def test_a_module_is_wrapped_or_compiled_in_place(clone):
    in_place = Scale()
    in_place.compile()
    for module in clone(torch.compile(Scale())), clone(in_place):
        module.register_forward_hook(lambda module, args, result: result * 10)
        assert module(X, by=3).eq(40).all() and is_fused(lambda module=module: module(X))


def test_a_wrapped_module_heeds_global_hooks_and_a_replaced_forward():
    module, seen = torch.compile(Scale()), []
    with torch.nn.modules.module.register_module_forward_pre_hook(lambda each, args: seen.append(each)):
        module(X)
    assert seen == [module, module._orig_mod]
    module.forward = lambda x: "replaced"
    assert module(X) == "replaced"


@pytest.mark.parametrize("options", [{"disable": True}, {"backend": "eager"}])
def test_options_that_fuse_nothing(options):
    module = Scale()
    module.compile(**options)
    assert not is_fused(lambda: module(X)) and not is_fused(lambda: torch.compile(**options)(Scale())(X))


def test_disable_stops_the_queue_within_a_compiled_function():
    inner = torch.compiler.disable(Scale().forward)
    explanation = torch.compiler.explain(lambda: inner(X.exp().log()).neg().abs())()
    assert [[each.calls for each in run.passes] for run in explanation.runs] == [[["exp", "log"]], [["neg", "abs"]]]
    assert explanation.result.allclose(torch.tensor(3.0))


def test_explain_says_why_the_queue_ran():
    def function(x):
        x = (x * 2).sin()
        return x.cumsum(0) * (x + 1).sum().item()

    assert str(torch.compiler.explain(function)(X)).splitlines() == [
        "The queue ran because an operator with a kernel of its own ran:",
        "  mul + sin [65536], 1 of 2 results stored",
        "The queue ran because a value was read:",
        "  add + reduction [65536], 1 of 2 results stored",
        "The queue ran because the function returned:",
        "  mul [65536]",
    ]


def test_the_queue_is_bounded():
    def long(x):
        for _ in range(3000):
            x = x + 1
        return x

    explanation = torch.compiler.explain(long)(X)
    assert (
        explanation.result.eq(3001).all() and [run.reason for run in explanation.runs][:2] == ["the queue was full"] * 2
    )


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: torch.compile(3), RuntimeError, "compile: expected a function or a module, got int"),
        (lambda: torch.compile(abs, mode="fast"), RuntimeError, "expected a mode among .* got 'fast'"),
        (lambda: torch.compile(abs, backend=print), NotImplementedError, "no graph"),
        (lambda: torch.compiler.explain(None), RuntimeError, "explain: expected a function or a module"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_threads_share_weights_and_hand_over_queued_results():
    layer, x, results = nn.Linear(300, 300).requires_grad_(False), torch.randn(200, 300), []

    @torch.compile
    def work():
        for _ in range(20):
            results.append(layer(x).tanh() * 2)
            results.append(results[-1] + 0)

    threads = [threading.Thread(target=work) for _ in range(4)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert len(results) == 160 and all(torch.equal(result, layer(x).tanh() * 2) for result in results)


def test_results_that_a_failed_queue_did_not_write_refuse_to_be_read():
    code = """
import resource, rtensor as torch
torch.set_num_threads(1)
kept = []
@torch.compile
def run(x):
    kept.append((x[:, None] + x).sum(0))
    torch._C._release_caches()
    used = int(open("/proc/self/statm").read().split()[0]) * 4096
    resource.setrlimit(resource.RLIMIT_AS, (used + (100 << 20),) * 2)
for call in lambda: run(torch.ones(10_000)), lambda: kept[0] + 1, lambda: kept[0].tolist():
    try:
        call()
    except RuntimeError as error:
        print(error)
"""
    first, *later = output_of(code).splitlines()
    assert "not enough memory" in first and ["failed before it could write" in line for line in later] == [True] * 2


def test_explain_inside_a_compiled_call():
    explained = torch.compile(lambda: torch.compiler.explain(lambda: X * 2 + 1)())
    assert [each.calls for run in explained().runs for each in run.passes] == [["mul", "add"]]


def test_a_queued_tensor_moves_to_shared_memory_with_its_values():
    x = X.clone()
    fresh, _ = torch.compile(lambda: ((x * 17 + 1).share_memory_(), x.add_(4).share_memory_()))()
    assert fresh.is_shared() and fresh.eq(18).all() and x.eq(5).all()
