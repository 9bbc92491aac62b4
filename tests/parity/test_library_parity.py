"""Custom operators, ATen's names, nodes, trees and switches, beside PyTorch's."""

import importlib
from collections import OrderedDict, defaultdict, deque, namedtuple

import pytest
import torch
from both import agree, noise
from torch.utils._python_dispatch import TorchDispatchMode

import rtensor


def test_custom_operators():
    def program(t):
        def blend(xs: list[t.Tensor], w: t.Tensor | None, n: int = 2, *, by: float = 1.5) -> tuple[t.Tensor, t.Tensor]:
            return xs[0] * xs[1] * by, xs[0] * n

        def setup(ctx, inputs, keyword_only_inputs, output):
            ctx.save_for_backward(*inputs[0])
            ctx.n, ctx.by = inputs[2], keyword_only_inputs["by"]

        def backward(ctx, g, h):
            a, b = ctx.saved_tensors
            return [g * b * ctx.by + h * ctx.n, g * a * ctx.by], None, None

        def bump(x: t.Tensor, dtype: t.dtype = t.float32, mode: str = "a") -> None:
            x.numpy()[:] += 1

        op = t.library.custom_op("parity::blend", blend, mutates_args=())
        op.register_autograd(backward, setup_context=setup)
        op.register_fake(lambda xs, w, n=2, *, by=1.5: (t.empty_like(xs[0]), t.empty_like(xs[0])))
        op.register_autocast("cpu", t.bfloat16)
        t.library.custom_op("parity::bump", bump, mutates_args=["x"])
        a, b, c = noise(t, 3).requires_grad_(), noise(t, 3, seed=1).requires_grad_(), t.zeros(2)
        y, z = t.ops.parity.blend.default([a, b], None, 3, by=2.0)
        t.ops.parity.bump(c)
        with t.autocast("cpu"):
            lowered = op([a, b], None)[0].dtype == t.bfloat16
        schemas = [t.library.infer_schema(blend, mutates_args=()), t.library.infer_schema(bump, mutates_args=["x"])]
        fake = op([a.to("meta"), b.to("meta")], None)[0]
        return y, t.autograd.grad((y + z).sum(), [a, b]), c, c._version, lowered, schemas, fake.is_meta

    agree(program)


def test_libraries():
    def program(t):
        lib = t.library.Library("parity_lib", "DEF")
        names = lib.define("f(Tensor x, int[] dims=[0], str s='a,b') -> Tensor"), lib.define("f.n(Scalar x) -> Tensor")
        lib.impl("f", lambda x, dims=(0,), s="a,b": x.sum(dims) * len(s), "CompositeImplicitAutograd")
        t.library.impl(lib, "f.n", "CompositeExplicitAutograd")(lambda x: t.tensor(x))
        t.library.define("parity_lib::g", "(Tensor x) -> Tensor", lib=lib)
        t.library.impl("parity_lib::g", "cpu", lambda x: x * 2, lib=lib)
        t.library.register_fake("parity_lib::g", lambda x: x.new_empty(x.shape), lib=lib)
        t.library.register_autograd("parity_lib::g", lambda ctx, g: g * 5, lib=lib)
        ops, x = t.ops.parity_lib, noise(t, 2, 2).requires_grad_()
        results = ops.f(x), ops.f(3), t.autograd.grad((ops.f(x) + ops.g(x)).sum(), x), ops.f.overloads(), str(ops.f.n)
        lib._destroy()
        return names, results, hasattr(ops, "g")

    agree(program)


def test_the_aten_calls_that_pytorch_makes():
    calls = []

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            calls.append(
                (str(func), torch.utils._pytree.tree_map_only(torch.Tensor, torch.clone, (args, kwargs or {})))
            )
            return func(*args, **(kwargs or {}))

    x, f = noise(torch, 4, 4), torch.nn.functional
    with Recorder():
        (
            x + 1,
            2**x,
            x @ x,
            x.max(1),
            x.max(),
            x.sum([0], True),
            x.var(0),
            x.sort(),
            x.topk(2),
            x.T,
            x[1:, 2],
            x[:, [0, 2]],
        )
        (torch.cat([x, x], 1), x.split(2), x.clamp(max=0), torch.where(x > 0, x, -x), x.div(2, rounding_mode="floor"))
        (f.gelu(x), f.mse_loss(x, -x), f.avg_pool2d(x[None], 2), torch.arange(1, 5), torch.full([2], 3.0), x.cumsum(0))
        (x.clone().mul_(2), torch.add(x, x, out=torch.zeros(4, 4)), x.view(2, 8), x.norm(), x.addmm(x, x, beta=2))
        torch.max(x, 0, out=(torch.zeros(4), torch.zeros(4).long()))

    def program(t):
        def convert(leaf):
            if isinstance(leaf, torch.Tensor):
                return t.tensor(leaf.numpy())
            if isinstance(leaf, torch.dtype | torch.layout | torch.memory_format):
                return getattr(t, str(leaf).removeprefix("torch."))
            return t.device(str(leaf)) if isinstance(leaf, torch.device) else leaf

        results = {}
        for number, (path, call) in enumerate(calls):
            _, name, overload = path.split(".")
            if not name.startswith(("_", "lift")):
                packet = getattr(t.ops.aten, name)
                for op in packet, getattr(packet, overload):
                    args, kwargs = torch.utils._pytree.tree_map(convert, call)
                    results[number, str(op)] = op(*args, **kwargs)
        return results

    agree(program)
    assert set(rtensor.ops.aten.add.overloads()) >= {"Tensor", "Scalar", "out"}


def test_aten_over_lists():
    def program(t):
        aten, xs, ys = t.ops.aten, [noise(t, 2), noise(t, 3)], [noise(t, 2, seed=1), noise(t, 3, seed=1)]
        results = [aten._foreach_add.Scalar(xs, 1), aten._foreach_add.List(xs, ys, alpha=2), aten._foreach_exp(xs)]
        results += [aten._foreach_mul(xs, other) for other in (2, [2, 3], ys, t.tensor(2.0))]
        results += [aten._foreach_norm(xs, dtype=t.float64), aten._foreach_pow(2, xs), aten._foreach_lerp(xs, ys, 0.3)]
        results += [aten._foreach_addcmul(xs, ys, ys, value) for value in (2, [2, 3])]
        in_place = aten._foreach_sub_(xs, ys), aten._foreach_copy_(ys, xs)
        return results, [type(each).__name__ for each in (*results, *in_place)], xs, ys

    agree(program)


def test_nodes_and_edges():
    def program(t):
        graph, seen = t.autograd.graph, []
        x, unused = noise(t, 3).requires_grad_(), noise(t, 3).requires_grad_()
        y = x * noise(t, 2, 3)
        leaf = y.grad_fn.next_functions[0][0]
        y.register_hook(lambda g: seen.append("tensor"))
        y.grad_fn.register_prehook(lambda gs: seen.append(gs) or (gs[0] * 2,))
        y.grad_fn.register_hook(lambda gi, go: seen.append((gi, go)) or (gi[0] + 1, None))
        leaf.register_prehook(lambda gs: seen.append("before") or (gs[0] * 3,))
        leaf.register_hook(lambda gi, go: seen.append((gi, x.grad.clone())))
        both, first = [], []
        loss = y.exp().sum()
        edge_grads = t.autograd.grad(loss, [graph.get_gradient_edge(y), graph.get_gradient_edge(x)], retain_graph=True)
        graph.register_multi_grad_hook([x, unused, y], lambda gs: both.append([g is None for g in gs]))
        graph.register_multi_grad_hook([x, y], first.append, mode="any")
        loss.backward()
        graph.increment_version(unused)
        with graph.save_on_cpu():
            saved = t.autograd.grad((other := noise(t, 3).requires_grad_()).sin().sum(), other)
        return (
            seen,
            both,
            first,
            edge_grads,
            x.grad,
            leaf.variable is x,
            type(y.grad_fn).__name__,
            unused._version,
            saved,
        )

    agree(program)


def test_trees():
    pair = namedtuple("pair", "a b")
    tree = {"z": [1, (2, None)], "a": pair(3, OrderedDict(k=4)), "d": defaultdict(list, q=deque([5], 3))}

    def program(t):
        trees = importlib.import_module(f"{t.__name__}.utils._pytree")
        leaves, spec = trees.tree_flatten(tree)
        paths = [(trees.keystr(path), trees.key_get(tree, path)) for path, _ in trees.tree_leaves_with_path(tree)]
        mapped = trees.tree_map_only(int, str, tree), trees.tree_map(lambda a, b: [a, b], tree, tree)
        facts = spec.num_leaves, spec.num_nodes, spec.context, trees._get_node_type(tree["a"]) is namedtuple
        return leaves, paths, repr(mapped), facts, repr(trees.tree_unflatten(leaves, spec))

    agree(program)


@pytest.mark.filterwarnings("ignore")
def test_switches():
    def program(t):
        seen = []
        for mode in "warn", 2, 0:
            t.set_deterministic_debug_mode(mode)
            seen += [t.get_deterministic_debug_mode(), t.is_deterministic_algorithms_warn_only_enabled()]
        for on in True, False:
            t.set_warn_always(on)
            t.set_anomaly_enabled(on)
            t.set_autocast_cache_enabled(not on)
            t.set_autocast_cpu_dtype(t.float16 if on else t.bfloat16)
            t.set_autocast_cpu_enabled(on)
            t.set_autocast_gpu_dtype(t.bfloat16 if on else t.float16)
            t.set_autocast_enabled(on)
            seen += [t.is_warn_always_enabled(), t.is_anomaly_enabled(), t.is_anomaly_check_nan_enabled()]
            seen += [t.is_autocast_cache_enabled(), t.is_autocast_cpu_enabled(), t.is_autocast_enabled()]
            seen += [t.get_autocast_cpu_dtype() == t.float16, t.get_autocast_gpu_dtype() == t.float16]
            seen.append(t.ones(1, 1) @ t.ones(1, 1))
            t.clear_autocast_cache()
            t.set_default_tensor_type(t.DoubleTensor if on else "torch.FloatTensor")
            with t.autograd.set_multithreading_enabled(on), t.autograd.enforce_grad_layout_policy(on):
                seen += [t.ones(1), t.autograd.is_multithreading_enabled(), t.autograd.is_view_replay_enabled()]
        seen += [t.autocast_increment_nesting(), t.autocast_decrement_nesting(), t.amp.is_autocast_available("cpu")]
        seen += [t.thread_safe_generator(), t.get_device_module("cpu").device_count(), t.accelerator.is_available()]
        return seen, t.cond(False, t.sin, t.cos, (t.ones(2),)), issubclass(t.AcceleratorError, RuntimeError)

    agree(program)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_attention_switches():
    def program(t):
        cuda, attention = t.backends.cuda, importlib.import_module(f"{t.__name__}.nn.attention")
        kinds = "flash", "math", "mem_efficient", "cudnn"

        def switches():
            return [getattr(cuda, f"{kind}_sdp_enabled")() for kind in kinds]

        seen = []
        for kind in kinds:
            getattr(cuda, f"enable_{kind}_sdp")(False)
            seen += switches()
            getattr(cuda, f"enable_{kind}_sdp")(True)
        for block in cuda.sdp_kernel(enable_math=False), attention.sdpa_kernel(attention.SDPBackend.MATH):
            with block:
                seen += switches()
        return seen + switches(), isinstance(cuda.is_built(), bool)

    agree(program)


def test_interop_threads_and_fatal_errors():
    def program(t):
        with pytest.raises(RuntimeError, match="positive"):
            t.set_num_interop_threads(0)
        return t.get_num_interop_threads() > 0, [base.__name__ for base in t.FatalError.__mro__]

    agree(program)
