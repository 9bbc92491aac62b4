"""`autograd.functional` and `utils.checkpoint`."""

import pytest
import torch.utils.checkpoint  # noqa: F401
from both import agree, noise


def point(library, seed=0):
    return tuple(noise(library, *shape, seed=seed, dtype="float64").requires_grad_() for shape in [(2, 3), (3,), ()])


def scalar(a, b, unused):
    return (a @ b).sin().sum() * b.exp().sum()


def several(a, b, unused):
    return (a * b).tanh(), b.square(), b.detach() * 2


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("name", ["jacobian", "hessian", "jvp", "vjp", "hvp", "vhp"])
@pytest.mark.parametrize("is_nested", [False, True])
def test_functional(name, create_graph, is_nested):
    def flat(result):
        return [x for part in result for x in flat(part)] if isinstance(result, tuple) else [result]

    def program(library):
        x, v = point(library), point(library, 1)
        func = scalar if "h" in name else several
        if not is_nested:
            func, x, v = (lambda a: (a**3).cumsum(1).sin().sum() if "h" in name else (a**3).cumsum(1)), x[0], v[0]
        elif name == "vjp":
            v = v[0], v[1], v[1]
        result = getattr(library.autograd.functional, name)(func, x, *[v] * (len(name) == 3), create_graph=create_graph)
        if not create_graph:
            return result, [part.requires_grad for part in flat(result)]
        total = sum(part.square().sum() for part in flat(result))
        return result, library.autograd.grad(total, flat(x) + flat(v), materialize_grads=True)

    agree(program, 1e-10)


@pytest.mark.parametrize(
    "call",
    [
        lambda F, x: F.jacobian(several, x, strict=True),
        lambda F, x: F.jacobian(lambda a: 1.0, x[0]),
        lambda F, x: F.jacobian(several, list(x)),
        lambda F, x: F.hessian(several, x),
        lambda F, x: F.hessian(lambda a: a.sum(), x[0], strict=True),
        lambda F, x: F.vjp(lambda a: a * 2, x[0]),
        lambda F, x: F.jvp(lambda a: a * 2, x[0], x[1]),
    ],
)
def test_refusals(call):
    def program(library):
        with pytest.raises((RuntimeError, TypeError)) as caught:
            call(library.autograd.functional, point(library))
        return caught.type

    agree(program)


@pytest.mark.parametrize("how", ["backward", "inputs", "grad", "only captured", "twice", "twice by backward"])
def test_checkpoint(how):
    def program(library):
        def checkpoint(*args, **kwargs):
            return library.utils.checkpoint.checkpoint(*args, use_reentrant=False, **kwargs)

        x, w, c = point(library)
        scale = w.exp()  # computed, captured, and used outside too

        def block(pair, *, shift):
            inner = checkpoint(lambda y: (y * w * c).sin(), pair[0])
            return {"out": inner * scale + shift * pair[1], "index": inner.argmax(), "same": pair[0], "plain": 3}

        first = checkpoint(block, (x.detach(), 2.0), shift=1)
        second = checkpoint(block, [first["out"] + x, x], shift=c)
        loss = (second["out"] * scale + second["same"]).square().sum()
        found = None
        if how.startswith("twice"):
            loss = sum(g.square().sum() for g in library.autograd.grad(loss, [x, w], create_graph=True))
        if how in ("grad", "only captured", "twice"):
            found = library.autograd.grad(loss, [w] if how == "only captured" else [x, w, c, scale, first["out"]])
        else:
            loss.backward(inputs=[w] if how == "inputs" else None)
        return first, first["same"].requires_grad, found, x.grad, w.grad, c.grad

    agree(program, 1e-10)
