"""A few extreme eigenpairs of a large symmetric matrix, by Knyazev's locally optimal block conjugate gradients."""

import itertools
from collections.abc import Callable
from typing import Any

import rtensor
from rtensor import Tensor
from rtensor._dispatch import overridable


def _times(matrix: Tensor | None, columns: Tensor) -> Tensor:
    return columns if matrix is None else matrix @ columns


class _Iteration:
    """The search in one matrix. A `tracker` sees it, so its attributes have PyTorch's names."""

    def __init__(self, A: Tensor, B: Tensor | None, iK: Tensor | None, X: Tensor, settings: dict[str, Any]) -> None:
        self.A, self.B, self.iK = A, B, iK
        self.iparams = {"m": X.shape[0], "n": X.shape[1], "k": settings["k"], "niter": settings["niter"]}
        self.fparams, self.bparams = {"tol": settings["tol"]}, {"largest": settings["largest"]}
        self.ivars = {"istep": 0, "converged_count": 0}
        self.fvars = {f"{name}_norm": float(_times(M, X).norm() / X.norm()) for name, M in (("A", A), ("B", B))}
        self.bvars = {"force_stop": False}
        self.tvars: dict[str, Tensor] = {}
        self.S = self._orthonormal(self._orthonormal(X))
        if self.S.shape != X.shape:
            raise ValueError("lobpcg: expected independent columns in X and a positive-definite B, got others")
        self._project()

    def _orthonormal(self, columns: Tensor) -> Tensor:
        """A basis that is orthonormal under B, without the directions that rounding has swamped."""
        lengths = columns.norm(dim=0)
        columns = columns / lengths.masked_fill(lengths == 0, 1)
        squares, axes = rtensor.linalg.eigh(columns.mT @ _times(self.B, columns))
        kept = squares > 10 * rtensor.finfo(columns.dtype).eps * squares[-1:]
        return columns @ (axes[:, kept] * squares[kept].rsqrt())

    def _project(self) -> None:
        """Takes the best vectors in the span of `S`, whose first columns are the previous ones."""
        n, images = self.iparams["n"], self.A @ self.S
        values, weights = rtensor.linalg.eigh(self.S.mT @ images)
        if self.bparams["largest"]:
            values, weights = values.flip(0), weights.flip(1)
        self.E, weights = values[:n], weights[:, :n]
        self.X, self._last_step = self.S @ weights, self.S[:, n:] @ weights[n:]
        self.R = images @ weights - _times(self.B, self.X) * self.E
        scales = self.X.norm(dim=0) * (self.fvars["A_norm"] + self.E.abs() * self.fvars["B_norm"])
        self.tvars["rerr"] = errors = self.R.norm(dim=0) / scales.masked_fill(scales == 0, 1)
        self.ivars["converged_count"] = int((errors < self.fparams["tol"]).cumprod(0).sum())

    def _step(self) -> None:
        directions = rtensor.cat([_times(self.iK, self.R), self._last_step], 1)
        # The second pass removes what rounding left of the first.
        for _ in range(2):
            directions = self._orthonormal(directions - self.X @ (self.X.mT @ _times(self.B, directions)))
        self.S = rtensor.cat([self._orthonormal_current(), directions], 1)
        self._project()

    def _orthonormal_current(self) -> Tensor:
        """`X`, rid of the drift that many steps would add up."""
        return 1.5 * self.X - 0.5 * self.X @ (self.X.mT @ _times(self.B, self.X))

    def run(self, tracker: Callable[[Any], object] | None) -> tuple[Tensor, Tensor]:
        k = self.iparams["k"]
        while True:
            self.ivars["istep"] += 1
            if tracker is not None:
                tracker(self)
            is_spent = 0 <= self.iparams["niter"] <= self.ivars["istep"]
            if is_spent or self.bvars["force_stop"] or self.ivars["converged_count"] >= k:
                return self.E[:k], self.X[:, :k]
            self._step()


class _Eigenpairs(rtensor.autograd.Function):
    """Gives eigenpairs that were found without history the gradients of exact ones."""

    @staticmethod
    def forward(ctx: Any, A: Tensor, B: Tensor | None, values: Tensor, vectors: Tensor) -> tuple[Tensor, Tensor]:
        values, vectors = values.clone(), vectors.clone()
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(A, B, values, vectors)
        return values, vectors

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> tuple[Tensor | None, ...]:
        (of_values, of_vectors), (A, B, values, vectors) = grads, ctx.saved_tensors
        left = vectors * (0 if of_values is None else of_values.unsqueeze(-2))
        stretch: Tensor | int = 0
        if of_vectors is not None:
            metric = rtensor.eye(A.shape[-1], dtype=A.dtype, device=A.device) if B is None else B
            duals, along = metric @ vectors, (vectors * of_vectors).sum(-2, keepdim=True)
            sides, turns = of_vectors - duals * along, []
            for value, dual, side in zip(values.unbind(-1), duals.split(1, -1), sides.split(1, -1), strict=True):
                # The last term makes the system regular, and leaves its solution as it is.
                shifted = A - value[..., None, None] * metric
                weight = shifted.detach().norm(dim=(-2, -1), keepdim=True) / dual.detach().square().sum(-2, True)
                turns.append(rtensor.linalg.solve(shifted + weight * dual @ dual.mT, side))
            left, stretch = left - rtensor.cat(turns, -1), vectors * along / 2
        of_B = None if B is None else -(left * values.unsqueeze(-2) + stretch) @ vectors.mT
        return left @ vectors.mT, of_B, None, None


@overridable
def lobpcg(
    A: Tensor,
    k: int | None = None,
    B: Tensor | None = None,
    X: Tensor | None = None,
    n: int | None = None,
    iK: Tensor | None = None,
    niter: int | None = None,
    tol: float | None = None,
    largest: bool | None = None,
    method: str | None = None,
    tracker: Callable[[Any], object] | None = None,
    ortho_iparams: dict[str, int] | None = None,
    ortho_fparams: dict[str, float] | None = None,
    ortho_bparams: dict[str, bool] | None = None,
) -> tuple[Tensor, Tensor]:
    """The `k` largest or smallest eigenvalues of `A @ x = e * B @ x`, and their vectors, from products alone.

    `A` is real, symmetric, and dense or sparse, and `B` is also positive definite. The search starts from `X`, or from
    `n` random columns, and `iK` preconditions it. It ends when the relative residuals are below `tol`, after `niter`
    steps (1,000 by default, and no limit if negative), or when `tracker`, which gets its state at each step, sets
    `bvars["force_stop"]`. Either `method`, "ortho" or "basic", keeps an orthonormal basis, which takes no `ortho_*`
    settings.
    """
    if A.ndim < 2 or A.shape[-2] != A.shape[-1] or not A.is_floating_point():
        raise ValueError(f"lobpcg: expected real square matrices, got {A.dtype} of shape {list(A.shape)}")
    if method not in (None, "ortho", "basic"):
        raise ValueError(f'lobpcg: expected method to be "ortho" or "basic", got {method!r}')
    if tuning := ortho_iparams or ortho_fparams or ortho_bparams:
        raise ValueError(f"lobpcg: expected no settings for the orthogonalisation, got {tuning}")
    *batch, size, _ = A.shape
    k = k if k is not None else 1 if X is None else X.shape[-1]
    n = X.shape[-1] if X is not None else k if n is None else n
    if not 1 <= k <= n <= size // 3:
        raise ValueError(f"lobpcg: expected 1 <= k <= n and at least 3 * n rows, got k={k}, n={n} and {size} rows")
    for name, given, wanted in [("B", B, A.shape), ("X", X, (*batch, size, n))]:
        if given is not None and given.shape != wanted:
            raise ValueError(f"lobpcg: expected {name} of shape {list(wanted)}, got {list(given.shape)}")
    operands = [A] if B is None else [A, B]
    is_recorded = rtensor.is_grad_enabled() and any(matrix.requires_grad for matrix in operands)
    if is_recorded:
        if any(matrix.layout != rtensor.strided for matrix in operands):
            raise ValueError("lobpcg: expected dense matrices for a gradient, got a sparse one")
        # So that the gradients are symmetric too.
        A, B = (A + A.mT) / 2, None if B is None else (B + B.mT) / 2
    settings = {
        "k": k,
        "niter": 1000 if niter is None else niter,
        "tol": rtensor.finfo(A.dtype).eps ** 0.5 if tol is None else tol,
        "largest": largest is None or largest,
    }
    values, vectors = (rtensor.empty(*batch, *last, dtype=A.dtype, device=A.device) for last in [(k,), (size, k)])
    with rtensor.no_grad():
        for at in () if A.is_meta else itertools.product(*map(range, batch)):
            a, b, preconditioner, start = (M if M is None or M.ndim == 2 else M[at] for M in (A, B, iK, X))
            assert a is not None
            start = rtensor.randn(size, n, dtype=A.dtype, device=A.device) if start is None else start
            values[at], vectors[at] = _Iteration(a, b, preconditioner, start, settings).run(tracker)
    if is_recorded:
        values, vectors = _Eigenpairs.apply(A, B, values, vectors)
    return values, vectors
