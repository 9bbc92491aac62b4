"""Checking gradients against finite differences."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import rtensor
from rtensor._C import Tensor
from rtensor.autograd import forward_ad
from rtensor.autograd._passes import grad
from rtensor.autograd.function import Function

__all__ = ["GradcheckError", "gradcheck", "gradgradcheck"]


class GradcheckError(RuntimeError):
    """A gradient differs from finite differences."""


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,)


def _wants_grad(value: object) -> bool:
    return isinstance(value, Tensor) and value.requires_grad


def _dense(tensor: Tensor) -> Tensor:
    return tensor if tensor.layout is rtensor.strided else tensor.to_dense()


def _real_vector(tensor: Tensor) -> Tensor:
    """On the CPU, where those of all devices can meet. A complex element counts as two real ones."""
    flat = _dense(tensor).cpu().resolve_conj().reshape(-1)
    return (rtensor.view_as_real(flat).reshape(-1) if flat.is_complex() else flat).double()


def _steps(like: Tensor, draws: rtensor.Generator | None) -> Iterator[Tensor]:
    """A step of 1 along each element of `_real_vector(like)` or, given a generator, in one random direction."""
    if draws is not None:
        step = rtensor.randn(like.shape, dtype=like.dtype, device="cpu", generator=draws)
        yield (step / step.norm()).to(like.device)
        return
    for position in range(like.numel()):
        for unit in (1, 1j) if like.is_complex() else (1,):
            step = rtensor.zeros(like.numel(), dtype=like.dtype, device=like.device)
            step[position] = unit
            yield step.reshape(like.shape)


def _numerical(evaluate: Callable[[], Tensor], input: Tensor, steps: Iterable[Tensor], eps: float) -> Tensor:
    # The input itself is moved, since the function may reach it by other ways than its arguments.
    data, original, columns = input.data, input.detach().clone(), []
    try:
        for step in steps:
            data.copy_(original + eps * step)
            above = evaluate()
            data.copy_(original - eps * step)
            columns.append((above - evaluate()) / (2 * eps))
    finally:
        data.copy_(original)
    return rtensor.stack(columns, 1)


def _pulled_back(output: Tensor, input: Tensor, step: Tensor) -> Tensor:
    found = grad(output, input, step, retain_graph=True, allow_unused=True)[0] if output.requires_grad else None
    return _real_vector(rtensor.zeros_like(input) if found is None else found)


class _Dropped(Function):
    """The identity, whose gradient is None."""

    @staticmethod
    def forward(ctx: Any, tensor: Tensor) -> Tensor:
        return tensor.clone()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> None:
        return None


class _Checker:
    def __init__(self, func: Callable[..., Any], args: tuple[Any, ...], eps: float, atol: float, rtol: float) -> None:
        self.func, self.args, self.eps, self.atol, self.rtol = func, args, eps, atol, rtol
        self.outputs = self._run()

    def _run(self, args: tuple[Any, ...] | None = None) -> list[Tensor]:
        results = _as_tuple(self.func(*(args or self.args)))
        tensors = [_dense(output) for output in results if isinstance(output, Tensor) and output.numel()]
        return [output for output in tensors if output.is_floating_point() or output.is_complex()]

    def _evaluate(self) -> Tensor:
        return rtensor.cat([_real_vector(output.detach()) for output in self._run()])

    def compare(self, position: int, is_fast: bool, nondet_tol: float) -> None:
        input, draws = self.args[position], rtensor.Generator() if is_fast else None
        rows = [(output, step) for output in self.outputs for step in _steps(output, draws)]
        analytical, again = (rtensor.stack([_pulled_back(out, input, step) for out, step in rows]) for _ in range(2))
        if (spread := (analytical - again).abs().max()) > nondet_tol:
            raise GradcheckError(
                f"gradcheck: for input {position}, expected two backward passes to differ by at most {nondet_tol=}, "
                f"got {float(spread)}"
            )
        steps = list(_steps(input, draws)) if is_fast else _steps(input, None)
        numerical = _numerical(self._evaluate, input, steps, self.eps)
        if is_fast:
            weights = [_real_vector(step) for _, step in rows]
            parts = numerical[:, 0].split([len(weight) for weight in weights])
            numerical = rtensor.stack([weight.dot(part) for weight, part in zip(weights, parts, strict=True)])
            analytical = analytical @ _real_vector(*steps)
        if not rtensor.allclose(analytical, numerical, rtol=self.rtol, atol=self.atol):
            what = "projection of the Jacobian" if is_fast else "Jacobian"
            raise GradcheckError(
                f"gradcheck: for input {position}, expected the {what}\n{numerical}\ngot\n{analytical}"
            )

    def _pushed_forward(self, position: int, step: Tensor) -> Tensor:
        with forward_ad.dual_level():
            dual = forward_ad.make_dual(self.args[position], step)
            outputs = self._run(tuple(dual if arg is self.args[position] else arg for arg in self.args))
            pairs = map(forward_ad.unpack_dual, outputs)
            tangents = [rtensor.zeros_like(primal) if tangent is None else tangent for primal, tangent in pairs]
            return rtensor.cat([_real_vector(tangent.detach()) for tangent in tangents])

    def compare_forward(self, position: int, is_fast: bool) -> None:
        input = self.args[position]
        steps = list(_steps(input, rtensor.Generator() if is_fast else None))
        analytical = rtensor.stack([self._pushed_forward(position, step) for step in steps], 1)
        numerical = _numerical(self._evaluate, input, steps, self.eps)
        if not rtensor.allclose(analytical, numerical, rtol=self.rtol, atol=self.atol):
            raise GradcheckError(
                f"gradcheck: for input {position}, expected from forward mode\n{numerical}\ngot\n{analytical}"
            )

    def check_batched(self, position: int, is_forward: bool) -> None:
        """`vmap` over two tangents, or over two gradients of each output, must give what a loop does."""
        input, draws = self.args[position], rtensor.Generator()
        if is_forward:
            products = [(input, partial(self._pushed_forward, position))]
        else:
            products = [(output, partial(_pulled_back, output, input)) for output in self.outputs]
        what = f"for input {position}, expected batched {'tangents' if is_forward else 'gradients'}"
        for like, product in products:
            steps = rtensor.stack([*_steps(like, draws), *_steps(like, draws)])
            try:
                batched = rtensor.vmap(product, randomness="same")(steps)
            except RuntimeError as error:
                raise GradcheckError(f"gradcheck: {what} to be computed, got {error!r}") from error
            looped = rtensor.stack([product(step) for step in steps])
            if not rtensor.allclose(batched, looped, equal_nan=True):
                raise GradcheckError(f"gradcheck: {what} of\n{looped}\ngot\n{batched}")

    def check_undefined(self, inputs: list[Tensor]) -> None:
        """None, as the gradient of any one output, must count as zeros."""
        outputs = list(filter(_wants_grad, self.outputs))
        for position in range(len(outputs)):
            roots = [_Dropped.apply(output) if at == position else output for at, output in enumerate(outputs)]
            found = []
            for each in roots, outputs:
                try:
                    zeros = [rtensor.zeros_like(output) for output in outputs]
                    grads = grad(each, inputs, zeros, retain_graph=True, materialize_grads=True)
                except Exception as error:
                    raise GradcheckError(
                        f"gradcheck: expected the backward pass to take None as the gradient of output {position}, "
                        f"got {error!r}"
                    ) from error
                found.append(rtensor.cat([_real_vector(one) for one in grads]).nan_to_num())
            if not rtensor.equal(*found):
                raise GradcheckError(
                    f"gradcheck: expected None for output {position} to act as zeros, got a difference"
                )


def gradcheck(
    func: Callable[..., Any],
    inputs: Tensor | Sequence[Any],
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    check_undefined_grad: bool = True,
    check_grad_dtypes: bool = False,
    check_batched_grad: bool = False,
    check_batched_forward_grad: bool = False,
    check_forward_ad: bool = False,
    check_backward_ad: bool = True,
    fast_mode: bool = False,
    masked: bool | None = None,
) -> bool:
    """Whether the Jacobian of `func(*inputs)` matches central differences. The defaults suit float64.

    Args:
        nondet_tol: By how much two backward passes may differ.
        check_undefined_grad: Also check that None, as an output's gradient, counts as zeros.
        check_grad_dtypes: Always holds, since the engine gives each gradient its input's dtype.
        check_batched_grad: Also check that the backward pass works under `vmap`.
        check_batched_forward_grad: The same for forward mode.
        check_forward_ad: Check the Jacobian that forward mode gives.
        check_backward_ad: Check the one that backward passes give.
        fast_mode: Compare one random projection for each input and output, and not the whole Jacobian.
        masked: Move only the stored elements of a sparse input. Otherwise all of them are stored first.
    """
    if not (check_backward_ad or check_forward_ad):
        raise ValueError("gradcheck: expected something to check, got neither check_backward_ad nor check_forward_ad")
    given = _as_tuple(inputs)
    if not any(map(_wants_grad, given)):
        raise ValueError("gradcheck: expected at least one input that requires grad, got none")
    args, builders = zip(*(_as_dense_input(arg, bool(masked)) for arg in given), strict=True)

    def call(*dense: Any) -> Any:
        return func(*(build(arg) for build, arg in zip(builders, dense, strict=True)))

    checker = _Checker(call, args, eps, atol, rtol)
    try:
        for position, input in enumerate(args):
            if checker.outputs and _wants_grad(input) and input.numel():
                if check_backward_ad:
                    checker.compare(position, fast_mode, nondet_tol)
                if check_forward_ad:
                    checker.compare_forward(position, fast_mode)
                if check_batched_grad:
                    checker.check_batched(position, is_forward=False)
                if check_batched_forward_grad:
                    checker.check_batched(position, is_forward=True)
        if check_undefined_grad and check_backward_ad:
            checker.check_undefined(list(filter(_wants_grad, args)))
    except GradcheckError:
        if raise_exception:
            raise
        return False
    return True


def _as_dense_input(arg: Any, masked: bool) -> tuple[Any, Callable[[Any], Any]]:
    """What to move in place of an argument, and how to make the argument from that."""
    if not (_wants_grad(arg) and arg.is_sparse):
        return arg, lambda same: same
    stored = arg.detach().coalesce()
    indices, values = stored.indices(), stored.values()
    if not masked:
        indices = indices.new_ones(arg.shape[: arg.sparse_dim()]).nonzero().T
        values = stored.to_dense()[tuple(indices)]
    return values.clone().requires_grad_(), lambda moved: rtensor.sparse_coo_tensor(
        indices, moved, arg.shape
    ).coalesce()


def gradgradcheck(
    func: Callable[..., Any],
    inputs: Tensor | Sequence[Any],
    grad_outputs: Tensor | Sequence[Tensor] | None = None,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    gen_non_contig_grad_outputs: bool = False,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    check_undefined_grad: bool = True,
    check_grad_dtypes: bool = False,
    check_batched_grad: bool = False,
    check_fwd_over_rev: bool = False,
    check_rev_over_rev: bool = True,
    fast_mode: bool = False,
    masked: bool = False,
) -> bool:
    """`gradcheck` of the gradients of `func`.

    By default the gradients of its outputs are random, and with `gen_non_contig_grad_outputs` not contiguous.
    """
    if not (check_rev_over_rev or check_fwd_over_rev):
        raise ValueError(
            "gradgradcheck: expected something to check, got neither check_rev_over_rev nor check_fwd_over_rev"
        )
    args = _as_tuple(inputs)

    def outputs(*args: Any) -> list[Tensor]:
        return list(filter(_wants_grad, _as_tuple(func(*args))))

    def gradients(*both: Any) -> tuple[Tensor, ...]:
        own, weights = both[: len(args)], both[len(args) :]
        return grad(outputs(*own), filter(_wants_grad, own), weights, create_graph=True, allow_unused=True)

    if grad_outputs is None:
        draws = rtensor.Generator()
        grad_outputs = []
        for output in outputs(*args):
            pairs = rtensor.randn(*output.shape, 2, dtype=output.dtype, device=output.device, generator=draws)
            spaced = pairs[..., 0].detach()
            grad_outputs.append((spaced if gen_non_contig_grad_outputs else spaced.contiguous()).requires_grad_())
    return gradcheck(
        gradients,
        args + _as_tuple(grad_outputs),
        eps=eps,
        atol=atol,
        rtol=rtol,
        raise_exception=raise_exception,
        nondet_tol=nondet_tol,
        check_undefined_grad=check_undefined_grad,
        check_grad_dtypes=check_grad_dtypes,
        check_batched_grad=check_batched_grad,
        check_forward_ad=check_fwd_over_rev,
        check_backward_ad=check_rev_over_rev,
        fast_mode=fast_mode,
        masked=masked,
    )
