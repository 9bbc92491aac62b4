"""Holds residuals and orthogonality to a small multiple of size times epsilon on hard matrices, and checks failures."""

import math
from contextlib import suppress

import numpy as np
import pytest

import rtensor as torch
from arrays import COMPLEX, EPSILON, NUMPY, WIDE_FLOAT, contiguous, rounded, to_numpy
from matrices import Maker
from rtensor import linalg

MULTIPLE = 8
# On both sides of the kernels' block sizes. The last is shared among the threads.
SIZES = (1, 2, 3, 4, 5, 8, 9, 16, 17, 33, 65, 131, 290)
SHAPES = (*((n, n) for n in SIZES), (7, 1), (1, 7), (5, 3), (3, 5), (40, 33), (20, 70), (150, 17), (330, 140))
# A large matrix is slow to check, so only these kinds come in every size.
LARGE, FOR_LARGE = 100, ("ill-conditioned", "ones")
DRIVERS = ("gels", "gelsy", "gelsd", "gelss")

every_dtype = pytest.mark.parametrize("dtype", WIDE_FLOAT + COMPLEX, ids=str)
every_size = pytest.mark.parametrize("n", SIZES)
every_shape = pytest.mark.parametrize(("rows", "cols"), SHAPES)


def norm(x):
    """Safe from overflow."""
    largest = abs(x).max(initial=0)
    return largest * np.linalg.norm(x / largest) if largest else 0.0


def adjoint(x):
    return x.conj().mT


class Case:
    """One matrix, as `a` in double precision and as `tensor`."""

    def __init__(self, name, values, dtype):
        self.name, self.dtype, self.a = name, dtype, rounded(values, dtype)
        self.tensor = contiguous(self.a, dtype)
        self.tolerance = MULTIPLE * (max(values.shape) + 2) * EPSILON[dtype]

    def widened(self, results):
        arrays = [to_numpy(x) for x in results]
        return [x.astype(np.result_type(x, float)) for x in arrays]

    def run(self, function, *others, **options):
        result = function(self.tensor, *(contiguous(x, self.dtype) for x in others), **options)
        return self.widened(result) if isinstance(result, tuple) else self.widened([result])[0]

    def right_side(self):
        return rounded(Maker(NUMPY[self.dtype], 1).normal(len(self.a), 3), self.dtype)

    def assert_small(self, error, scale):
        assert norm(error) <= self.tolerance * scale, f"{self.name}: {norm(error)} against {scale}"

    def assert_restores(self, product):
        self.assert_small(product - self.a, norm(self.a))

    def assert_orthonormal(self, columns):
        self.assert_small(adjoint(columns) @ columns - np.eye(columns.shape[1]), 1)


def cases(dtype, family, *shape):
    matrices = family(Maker(NUMPY[dtype]), *shape)
    return [Case(name, a, dtype) for name, a in matrices.items() if max(shape) < LARGE or name in FOR_LARGE]


@every_dtype
@every_size
def test_solve_and_inv(dtype, n):
    for case in cases(dtype, Maker.regular, n, n):
        a, b = case.a, case.right_side()
        x, y, inverse = case.run(linalg.solve, b), case.run(linalg.solve, b.T, left=False), case.run(linalg.inv)
        case.assert_small(a @ x - b, norm(a) * norm(x))
        case.assert_small(y @ a - b.T, norm(a) * norm(y))
        case.assert_small(a @ inverse - np.eye(n), norm(a) * norm(inverse))


@every_dtype
@every_shape
def test_lu(dtype, rows, cols):
    for case in cases(dtype, Maker.every, rows, cols):
        p, lower, upper = case.run(linalg.lu)
        case.assert_restores(p @ lower @ upper)
        # Complex pivots are compared by the sum of their parts' magnitudes.
        assert abs(lower).max() <= (1.415 if dtype in COMPLEX else 1), case.name


@every_dtype
@every_size
def test_cholesky(dtype, n):
    for case in cases(dtype, Maker.definite, n):
        lower, upper = case.run(linalg.cholesky), case.run(linalg.cholesky, upper=True)
        case.assert_restores(lower @ adjoint(lower))
        case.assert_restores(adjoint(upper) @ upper)
        assert not np.triu(lower, 1).any()
        assert not np.tril(upper, -1).any()


@every_dtype
@every_shape
@pytest.mark.parametrize("mode", ["reduced", "complete"])
def test_qr(dtype, rows, cols, mode):
    for case in cases(dtype, Maker.every, rows, cols):
        q, r = case.run(linalg.qr, mode=mode)
        case.assert_restores(q @ r)
        case.assert_orthonormal(q)
        assert not np.tril(r, -1).any()


@every_dtype
@every_size
def test_eigh(dtype, n):
    for source in cases(dtype, Maker.every, n, n):
        case = Case(source.name, source.a + adjoint(source.a), dtype)
        values, vectors = case.run(linalg.eigh)
        case.assert_restores(vectors * values @ adjoint(vectors))
        case.assert_orthonormal(vectors)
        case.assert_small(case.run(linalg.eigvalsh) - values, norm(values))
        assert (np.diff(values) >= 0).all()


@every_dtype
@every_shape
def test_svd(dtype, rows, cols):
    for case in cases(dtype, Maker.every, rows, cols):
        for full in {False, rows != cols}:
            u, values, vh = case.run(linalg.svd, full_matrices=full)
            case.assert_restores(u[:, : len(values)] * values @ vh[: len(values)])
            case.assert_orthonormal(u)
            case.assert_orthonormal(adjoint(vh))
        case.assert_small(case.run(linalg.svdvals) - values, norm(values))
        assert (np.diff(values, append=0) <= 0).all()


@every_dtype
@pytest.mark.parametrize("n", SIZES[:-1])
def test_eig(dtype, n):
    for case in cases(dtype, Maker.every, n, n):
        values, vectors = case.run(linalg.eig)
        if case.name.startswith("graded"):
            # As in LAPACK, undoing the balancing magnifies the vectors' errors, so only the values are held.
            case.assert_small(np.linalg.svdvals(case.a - values[:, None, None] * np.eye(n))[:, -1], norm(case.a))
        else:
            case.assert_small(case.a @ vectors - vectors * values, norm(case.a))
        case.assert_small(np.linalg.norm(vectors, axis=0) - 1, 1)
        case.assert_small(case.run(linalg.eigvals).sum() - np.trace(case.a), norm(case.a))


@pytest.mark.parametrize(
    "rows",
    [
        [[3e-150, 1e170, 3e-100], [2e-20, 1e-30, 3e-300], [1e270, 2e-240, 3e-110]],
        [[2e-190, 1e-210, 3.0], [3e260, 3e-280, 2e-130], [1e-150, 3e270, 1e-90]],
    ],
)
def test_eig_of_entries_of_every_magnitude(rows):
    case = Case("spread", np.array(rows), torch.float64)
    case.assert_small(case.run(linalg.eigvals).sum() - np.trace(case.a), norm(case.a))


@every_dtype
@pytest.mark.parametrize(("rows", "cols"), [shape for shape in SHAPES if min(shape) < LARGE])
@pytest.mark.parametrize("driver", DRIVERS)
def test_lstsq(dtype, rows, cols, driver):
    for case in cases(dtype, Maker.regular if driver == "gels" else Maker.every, rows, cols):
        if driver == "gels" and rows != cols and case.name in ("permutation", "cycle", "companion"):
            continue  # cut to an oblong, these may lose rank
        b, size = case.right_side(), norm(case.a) or 1
        a, x = case.a / size, case.run(linalg.lstsq, b, driver=driver)[0] * size
        case.assert_small(adjoint(a) @ (a @ x - b), norm(x) + norm(b))
        if case.name in ("ones", "repeated values", "huge", "tiny"):
            case.assert_small(x - np.linalg.pinv(a, 1e-3) @ b, norm(x) + norm(b))


@pytest.mark.parametrize("dtype", [torch.float32, torch.complex64], ids=str)
@pytest.mark.parametrize(("rows", "cols"), [(70, 64), (300, 131)])
@pytest.mark.parametrize("condition", [1, 300, 1000, 20000])
@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_lstsq_of_single_precision_errs_by_a_rounding(dtype, rows, cols, condition, scale):
    maker = Maker(NUMPY[dtype], 1)
    u, _, vh = np.linalg.svd(maker.normal(rows, cols), full_matrices=False)
    a = rounded(u * np.geomspace(scale, scale / condition, cols) @ vh, dtype)
    b = rounded(maker.normal(rows, 2), dtype)
    found, expected = linalg.lstsq(contiguous(a, dtype), contiguous(b, dtype)), np.linalg.lstsq(a, b)[0]
    assert found.rank == cols and norm(to_numpy(found.solution) - expected) <= 2 * EPSILON[dtype] * norm(expected)


def test_lstsq_finds_the_rank_of_many_columns():
    a = torch.randint(-3, 4, (200, 70)).float()
    found = linalg.lstsq(torch.cat([a, a[:, :5]], 1), a[:, 0])
    assert found.rank == 70 and found.solution[[0, 70]].tolist() == pytest.approx([0.5, 0.5])


@every_dtype
@pytest.mark.parametrize(("rows", "cols"), [shape for shape in SHAPES if min(shape) < LARGE])
def test_pinv(dtype, rows, cols):
    for case in cases(dtype, Maker.every, rows, cols):
        size = norm(case.a) or 1
        a, x = case.a / size, case.run(linalg.pinv) * size
        case.assert_small(a @ x @ a - a, norm(x))
        case.assert_small(x @ a @ x - x, norm(x) ** 2)
        for projection in (a @ x, x @ a):
            case.assert_small(projection - adjoint(projection), norm(x))


@every_dtype
def test_matrix_rank(dtype):
    ranks = {"zero": 0, "ones": 1, "half rank": 6, "zero column": 11, "repeated values": 12, "huge": 12, "tiny": 12}
    found = {case.name: case.run(linalg.matrix_rank) for case in cases(dtype, Maker.every, 20, 12)}
    assert {name: found[name] for name in ranks} == ranks


@every_dtype
def test_very_tall(dtype):
    case = Case("tall", np.random.default_rng(0).uniform(-0.5, 0.5, (600_000, 3)), dtype)
    case.tolerance = 200 * EPSILON[dtype]  # size times epsilon would allow anything
    q, r = case.run(linalg.qr)
    case.assert_restores(q @ r)
    case.assert_orthonormal(q)
    case.assert_small(case.run(linalg.svdvals) / np.linalg.svdvals(case.a) - 1, 1)
    for driver in ("gels", "gelsd"):
        case.assert_small(case.run(linalg.lstsq, case.a @ [1, 2, 3], driver=driver)[0] - [1, 2, 3], 3)


@every_dtype
def test_a_zero_column_gives_a_zero_determinant(dtype):
    for n in (3, 40):
        a = contiguous(rounded(Maker(NUMPY[dtype]).deficient(n, n)["zero column"], dtype), dtype)
        assert linalg.det(a).item() == 0
        assert [x.item() for x in linalg.slogdet(a)] == [0, -math.inf]


@every_dtype
def test_scaling_only_scales_the_values(dtype):
    maker = Maker(NUMPY[dtype])
    for scale in (maker.extreme, 1 / maker.extreme):
        case = Case(f"times {scale}", maker.with_values(6, 6, np.arange(6, 0, -1)) * scale, dtype)
        case.assert_small(case.run(linalg.svdvals) / scale - np.arange(6, 0, -1), 6)
        case.assert_small(case.run(linalg.slogdet)[1] / (math.log(720) + 6 * math.log(scale)) - 1, 1)


@every_dtype
@pytest.mark.parametrize("n", [2, 3, 4, 7, 20])
def test_a_batch_gives_what_its_matrices_give(dtype, n):
    maker = Maker(NUMPY[dtype])
    a, b = (contiguous(maker.normal(*shape), dtype) for shape in [(2, 1, 3000 // n, n, n), (3, 1, n, 2)])
    for function in (linalg.inv, linalg.det, linalg.svdvals, linalg.eigvalsh, linalg.eigvals):
        torch.testing.assert_close(function(a)[1, 0, -1], function(a[1, 0, -1]))
    torch.testing.assert_close(linalg.solve(a, b)[1, 2, -1], linalg.solve(a[1, 0, -1], b[2, 0]))


@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (3, 0), (0, 3, 3), (2, 0, 3), (2, 3, 0)])
def test_empty_matrices_have_full_bases(shape):
    a = torch.empty(shape)
    for basis in (*linalg.svd(a)[::2], linalg.qr(a, "complete").Q):
        assert torch.equal(basis @ basis.mT, torch.eye(basis.shape[-1]).expand_as(basis))
    assert torch.equal(linalg.lstsq(a, torch.ones(*shape[:-1], 2)).solution, torch.zeros(*shape[:-2], shape[-1], 2))


@every_dtype
def test_only_one_triangle_is_read(dtype):
    a = contiguous(Maker(NUMPY[dtype]).definite(40)["graded"], dtype)
    lower, upper = (a.masked_fill(mask, math.nan) for mask in (a.real.triu(1) != 0, a.real.tril(-1) != 0))
    assert torch.equal(linalg.cholesky(lower), linalg.cholesky(a))
    assert torch.equal(linalg.cholesky(upper, upper=True), linalg.cholesky(a, upper=True))
    assert torch.equal(linalg.eigvalsh(lower), linalg.eigvalsh(a))
    assert torch.equal(linalg.eigvalsh(upper, "U"), linalg.eigvalsh(a, "U"))


def spoiled(n, value, dtype):
    """Identity matrices, of which the third and the fifth have `value` in their second place."""
    a = torch.eye(n, dtype=dtype).repeat(2, 3, 1, 1)
    a[0, 2, 1, 1] = a[1, 1, 1, 1] = value
    return a


@every_dtype
@pytest.mark.parametrize("n", [2, 3, 4, 5, 70])
def test_a_singular_matrix_is_named(dtype, n):
    a = spoiled(n, 0, dtype)
    for name, args in [("solve", [a[0, 0]]), ("inv", []), ("lu_factor", []), ("cholesky", [])]:
        plain, extended = getattr(linalg, name), getattr(linalg, f"{name}_ex")
        with pytest.raises(linalg.LinAlgError, match="batch element 2"):
            plain(a, *args)
        with pytest.raises(linalg.LinAlgError, match="batch element 2"):
            extended(a, *args, check_errors=True)
        info = extended(a, *args).info
        assert (info.dtype, info.tolist()) == (torch.int32, [[0, 0, 2], [0, 2, 0]])
    with pytest.raises(linalg.LinAlgError, match="batch element 2"):
        linalg.lstsq(a, a, driver="gels")


@pytest.mark.parametrize("place", [0, 15, 16, 50, 99])
def test_info_is_the_first_failure(place):
    a = torch.eye(100)
    a[place, place] = a[99, 99] = 0
    assert linalg.lu_factor_ex(a).info.item() == linalg.cholesky_ex(a).info.item() == place + 1


@every_dtype
@pytest.mark.parametrize("n", [2, 4, 40])
@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf])
def test_nan_and_infinity(dtype, n, value):
    a = spoiled(n, value, dtype) + 0.01
    for name in ("eigh", "eigvalsh", "eig", "eigvals", "svd", "svdvals", "pinv", "matrix_rank", "cond"):
        with pytest.raises(linalg.LinAlgError, match="batch element 2"):
            getattr(linalg, name)(a)
    for function in (linalg.inv_ex, linalg.cholesky_ex, linalg.qr, linalg.lu_factor_ex, linalg.slogdet):
        torch.testing.assert_close(function(a)[0][1, 2], function(a[0, 0])[0])
    assert not linalg.det(a)[0, 2].isfinite()
    for driver in DRIVERS:
        with suppress(linalg.LinAlgError):
            linalg.lstsq(a, a, driver=driver)


def test_a_huge_batch_of_empty_matrices_is_not_visited():
    a = torch.empty(2**40, 0, 0)
    assert linalg.qr(a).R.shape == linalg.solve_triangular(a, a, upper=True).shape == a.shape


def test_each_determinant_of_a_batch_has_its_own_gradient():
    a = torch.tensor([[[1, 0], [0, 1]], [[1, 2], [2, 4]], [[math.nan, 0], [0, 1]], [[1e30, 0], [0, 1e25]]])
    (first,) = torch.autograd.grad(linalg.det(a.requires_grad_()).sum(), a, create_graph=True)
    cofactors = torch.tensor([[[1, 0], [0, 1]], [[4, -2], [-2, 1]], [[1e25, 0], [0, 1e30]]])
    torch.testing.assert_close(first[[0, 1, 3]], cofactors)
    (second,) = torch.autograd.grad(first[:, 0, 0].sum(), a)
    torch.testing.assert_close(second[:2], torch.tensor([[0.0, 0], [0, 1]]).expand(2, 2, 2))


def test_lstsq_reports_on_the_batch_of_its_matrices():
    a = torch.tensor([[[1, 0], [0, 1e-7]]])
    found = linalg.lstsq(a, torch.ones(3, 2, 1), driver="gelsd")
    assert (found.solution.shape, found.rank.tolist(), found.singular_values.shape) == ((3, 2, 1), [1], (1, 2))
    assert linalg.lstsq(a, torch.ones(3, 2, 1), rcond=-1).rank.tolist() == [2]


def test_lu_unpack_leaves_out_what_is_not_asked_for():
    factors = linalg.lu_factor(torch.eye(2))
    assert [x.numel() for x in torch.lu_unpack(*factors, unpack_data=False)] == [4, 0, 0]
    assert [x.numel() for x in torch.lu_unpack(*factors, unpack_pivots=False)] == [0, 4, 4]


def test_a_system_too_large_for_memory_is_refused():
    one, size = torch.ones(()), 1 << 24
    with pytest.raises(torch.OutOfMemoryError):
        torch.linalg.solve(one.expand(size, size), one.expand(size))
