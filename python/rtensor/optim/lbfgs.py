"""Limited-memory BFGS."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import rtensor
from rtensor import Tensor
from rtensor.optim._elementwise import as_real
from rtensor.optim._line_search import Point, strong_wolfe
from rtensor.optim._precision import widened
from rtensor.optim.optimizer import Optimizer, Params, options_among

__all__ = ["LBFGS"]

_Loss = TypeVar("_Loss", Tensor, float)
_LEAST_CURVATURE = 1e-10


def _converted(item: Any, dtype: rtensor.dtype) -> Any:
    if isinstance(item, list):
        return [_converted(each, dtype) for each in item]
    return item.to(dtype) if isinstance(item, Tensor) else item


class LBFGS(Optimizer):
    """A quasi-Newton method over one group of parameters. Each `step` runs many iterations.

    Args:
        lr: The length of a step, or of the first one that a line search tries.
        max_iter: The most iterations in a step.
        max_eval: The number of evaluations that ends a step. By default, 5/4 of `max_iter`.
        tolerance_grad: A step ends once no element of the gradient is larger.
        tolerance_change: A step ends once the loss or the parameters change by less.
        history_size: How many past iterations estimate the curvature. Each keeps two copies of the parameters.
        line_search_fn: "strong_wolfe", or None for no line search.
    """

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        max_eval = max_iter * 5 // 4 if max_eval is None else max_eval
        super().__init__(params, options_among(locals()))

    def _check_options(self, options: dict[str, Any]) -> None:
        self._check_not_negative(options, "lr", "history_size")

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        if self.param_groups:
            raise ValueError("LBFGS: expected one parameter group, got several")
        super().add_param_group(param_group)

    @property
    def _params(self) -> list[Tensor]:
        return list(self.param_groups[0]["params"])

    def _evaluate(self, closure: Callable[[], _Loss]) -> tuple[_Loss, Tensor]:
        """The loss, and all the gradients as one real vector."""
        with rtensor.enable_grad():
            loss = closure()
        params = self._params
        self.state[params[0]]["func_evals"] += 1
        grads = [widened(rtensor.zeros_like(param) if param.grad is None else param.grad) for param in params]
        return loss, rtensor.cat([as_real(grad.to_dense()).reshape(-1) for grad in grads])

    def _shift(self, direction: Tensor, t: float) -> None:
        params = self._params
        parts = direction.split([param.numel() * (1 + param.is_complex()) for param in params])
        for param, part in zip(params, parts, strict=True):
            param.add_((rtensor.complex(part[::2], part[1::2]) if param.is_complex() else part).view_as(param), alpha=t)

    def _direction(self, grad: Tensor, state: dict[str, Any], history_size: int) -> Tensor:
        """Learn from the last iteration, and multiply `-grad` by the estimate of the inverse Hessian."""
        if state["n_iter"] == 1:
            state.update(old_dirs=[], old_stps=[], ro=[], H_diag=1)
            return -grad
        turn, move = grad - state["prev_flat_grad"], state["d"] * state["t"]
        if (curvature := turn.dot(move)) > _LEAST_CURVATURE:
            state["H_diag"] = curvature / turn.dot(turn)
            for name, newest in ("old_dirs", turn), ("old_stps", move), ("ro", 1 / curvature):
                state[name].append(newest)
                del state[name][: max(len(state[name]) - history_size, 0)]
        history = list(zip(state["old_dirs"], state["old_stps"], state["ro"], strict=True))
        direction, weights = -grad, []
        for turn, move, scale in reversed(history):
            weights.append(move.dot(direction) * scale)
            direction.addcmul_(turn, weights[-1], value=-1)
        direction.mul_(state["H_diag"])
        state["al"] = weights[::-1] + [None] * (history_size - len(weights))  # as in PyTorch's state; never read
        for turn, move, scale in history:
            direction.addcmul_(move, weights.pop() - turn.dot(direction) * scale)
        return direction

    def _search(self, closure: Callable[[], _Loss], start: Point, direction: Tensor, t: float, budget: int) -> Point:
        origin = [param.clone() for param in self._params]

        def probe(t: float) -> Point:
            self._shift(direction, t)
            try:
                loss, grad = self._evaluate(closure)
                return Point(t, float(loss), float(grad.dot(direction)), grad)
            finally:
                for param, value in zip(self._params, origin, strict=True):
                    param.copy_(value)

        return strong_wolfe(probe, start, t, budget, float(1e-9 / direction.abs().max()))

    @rtensor.no_grad()
    def step(self, closure: Callable[[], _Loss]) -> _Loss:  # type: ignore[override]
        """Minimise what `closure` returns, and return its first value. It must zero and recompute the gradients."""
        group, state = self.param_groups[0], self.state[self._params[0]]
        if group["line_search_fn"] not in (None, "strong_wolfe"):
            raise RuntimeError(
                f"LBFGS: expected 'strong_wolfe' or None as line_search_fn, got {group['line_search_fn']!r}"
            )
        last_evaluation, tolerance = state.setdefault("func_evals", 0) + group["max_eval"], group["tolerance_change"]
        state.setdefault("n_iter", 0)
        first_loss, grad = self._evaluate(closure)
        loss = float(first_loss)
        if "d" in state and state["d"].dtype is not grad.dtype:  # the state was made for another precision
            state.update({name: _converted(item, grad.dtype) for name, item in state.items()})
        for remaining in reversed(range(group["max_iter"])):
            if grad.abs().max() <= group["tolerance_grad"]:
                break
            state["n_iter"] += 1
            direction = self._direction(grad, state, group["history_size"])
            t = float(group["lr"]) / (max(1.0, float(grad.abs().sum())) if state["n_iter"] == 1 else 1)
            start = Point(0, loss, float(grad.dot(direction)), grad)
            state.update(d=direction, t=t, prev_flat_grad=grad, prev_loss=loss)
            if start.slope > -tolerance:
                break
            if group["line_search_fn"]:
                t, loss, _, grad = self._search(closure, start, direction, t, last_evaluation - state["func_evals"])
                state["t"] = t
            self._shift(direction, t)
            if remaining and not group["line_search_fn"]:
                value, grad = self._evaluate(closure)
                loss = float(value)
            has_stalled = abs(loss - start.loss) < tolerance or direction.abs().max() * abs(t) <= tolerance
            if has_stalled or state["func_evals"] >= last_evaluation:
                break
        return first_loss
