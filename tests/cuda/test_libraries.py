"""Products, factorisations and Fourier transforms against the CPU, at shapes that reach each of NVIDIA's routines."""

import ctypes
import math

import pytest

import rtensor as torch
from rtensor import linalg

# The four of LAPACK, each of which has routines of its own.
PRECISIONS = [torch.float32, torch.float64, torch.complex64, torch.complex128]
# The iterative factorisations only compute in these.
DOUBLES = [torch.float64, torch.complex128]
# One matrix, too few for a batched routine, and enough.
BATCHES = [((), 5), ((2,), 50), ((2, 3), 5)]
# More matrices than one call takes.
MANY = 66_000


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def normal(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype)


def whole(*shape, dtype=torch.float32):
    """Small integers, whose products are exact in any order."""
    real, imaginary = torch.randint(-2, 3, (2, *shape))
    return (real + 1j * imaginary if dtype.is_complex else real).to(dtype)


def regular(*shape, dtype=torch.float64):
    """Well conditioned, and in need of row swaps."""
    return normal(*shape, dtype=dtype) + 4 * math.sqrt(max(shape[-2:])) * torch.eye(*shape[-2:]).flip(0)


def results(found):
    return found if isinstance(found, tuple) else (found,)


def agree(function, *inputs, exactly=False):
    """Checks that `function` gives on the GPU what it does on the CPU, and leaves its inputs alone."""
    moved = [tensor.cuda() for tensor in inputs]
    for found, expected in zip(results(function(*moved)), results(function(*inputs)), strict=True):
        assert found.is_cuda
        bound = 0 if exactly else 1e-10 if expected.dtype in DOUBLES else 2e-4
        torch.testing.assert_close(found.cpu(), expected, rtol=bound, atol=bound, equal_nan=True)
    for after, before in zip(moved, inputs, strict=True):
        torch.testing.assert_close(after.cpu(), before, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("dtype", [*PRECISIONS, torch.float16, torch.bfloat16, torch.int8, torch.int64], ids=str)
def test_products_in_each_dtype(dtype):
    a, b, c = (whole(2, *shape, dtype=dtype) for shape in [(70, 19), (19, 67), (70, 67)])
    alpha = 2 - 1j if dtype.is_complex else 2
    agree(lambda a, b, c: (a[0] @ b[0], a @ b, torch.baddbmm(c, a, b, alpha=alpha)), a, b, c, exactly=True)


LAYOUTS = {
    "contiguous": lambda x: x,
    "transposed": lambda x: x.mT,
    "padded": lambda x: x[..., 1:, :-1],
    "padded and transposed": lambda x: x.mT[..., :-1, 1:],
    "strided": lambda x: x[..., ::2, ::2],
    "repeated row": lambda x: x[..., :1, :].expand(x.shape),
    "repeated matrix": lambda x: x[:1].expand(x.shape),
    "batch innermost": lambda x: x.permute(1, 2, 0).contiguous().permute(2, 0, 1),
    "batch between": lambda x: x.transpose(0, 1).contiguous().transpose(0, 1),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64], ids=str)
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_products_of_each_layout(layout, dtype):
    def products(a, b):
        a = layout(a)
        b = b[:, : a.shape[-1]]
        return a @ b, b.mT @ a.mT, a[0] @ b[0, :, 0], a[0, 0] @ b, a[:, :, :1] @ b[:, :1], a[0, 0] @ a[0, :, 0]

    agree(products, whole(3, 6, 6, dtype=dtype), whole(3, 6, 4, dtype=dtype), exactly=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64], ids=str)
@pytest.mark.parametrize(
    "shapes",
    [
        [(2, 1, 3, 4), (5, 4, 2)],
        [(2, 1, 2, 3, 4), (3, 1, 4, 2)],
        [(2, 1, 2, 50_000), (3, 50_000, 2)],  # too large to copy for the sake of one call
        [(3, 0), (0, 2)],
        [(0, 3, 4), (1, 4, 2)],
    ],
    ids=str,
)
def test_products_of_each_shape(shapes, dtype):
    agree(torch.matmul, *(whole(*shape, dtype=dtype) for shape in shapes), exactly=True)


def test_an_empty_product_leaves_the_addend():
    agree(torch.addmm, whole(3, 2), whole(3, 0), whole(0, 2), exactly=True)


@pytest.mark.parametrize("dtype", [torch.int8, torch.int64], ids=str)
def test_integer_products_wrap(dtype):
    a = torch.iinfo(dtype).max - torch.randint(0, 100, (40, 40), dtype=dtype)
    agree(torch.matmul, a, -a, exactly=True)


def test_products_keep_their_precision():
    # TF32 would round the factors to 1, and a sum in half precision would stop at 2,048.
    agree(torch.matmul, torch.full((256, 256), 1 + 2**-12), torch.ones(256, 256), exactly=True)
    agree(torch.matmul, torch.ones(8, 8192).half(), torch.ones(8192, 8).half(), exactly=True)


def test_ordinary_and_transposed_factors_are_not_copied(emulator):
    a = whole(4, 6, 6).cuda()
    factors = [a, a.mT, a[:1], a[0].mT]
    emulator.counts()
    products = [x @ y for x in factors for y in factors[:3]]
    counts = emulator.counts()
    assert (counts.launches, counts.library_calls, counts.waits) == (0, len(products), 0)


def test_sizes_past_the_libraries_integers_are_refused():
    long = torch.ones(1).cuda().expand(2**31)
    with pytest.raises(RuntimeError, match=r"expected a size below 2\^31"):
        long @ long


@pytest.mark.parametrize(
    "function", [torch.matmul, linalg.solve, lambda a, b: linalg.solve_triangular(a, b, upper=True)]
)
def test_an_operand_on_the_host_is_refused(function):
    a = regular(3, 3)
    for operands in [(a.cuda(), a), (a, a.cuda())]:
        with pytest.raises(RuntimeError, match="device"):
            function(*operands)


@pytest.mark.parametrize("dtype", PRECISIONS, ids=str)
@pytest.mark.parametrize(("batch", "n"), BATCHES, ids=str)
def test_elimination(batch, n, dtype):
    a, b = regular(*batch, n, n, dtype=dtype), normal(*batch, n, 3, dtype=dtype)
    agree(linalg.lu_factor_ex, a)
    agree(lambda a: (*linalg.lu_factor_ex(a[..., 2:]), *linalg.lu(a[..., 2:, :])), a)
    agree(lambda a, b: (linalg.solve(a, b), linalg.inv(a.mT)), a, b)
    # Only one triangle counts, and not the imaginary parts of the diagonal.
    ignored = torch.full_like(a, math.nan).triu(1) + (1j * torch.eye(n) if dtype.is_complex else 0)
    agree(linalg.cholesky_ex, a @ a.mH + ignored)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("upper", [False, True])
def test_triangular_systems(layout, upper):
    def solutions(a, b):
        a = layout(a)
        b = b[..., : a.shape[-1], :]
        systems = [(a, b), (a[0], b[0, 0]), (a[:, None], b[:, 0])]
        return tuple(
            linalg.solve_triangular(*system, upper=upper, unitriangular=unit)
            for system in systems
            for unit in [False, True]
        )

    agree(solutions, 1 + torch.rand(3, 6, 6, dtype=torch.complex128), normal(2, 3, 6, 2, dtype=torch.complex128))


@pytest.mark.parametrize("alone", [False, True])
def test_failures_are_reported_for_each_matrix(alone):
    diagonals = torch.tensor([[1, 2, 3], [1, 0, 0], [0, 1, 1], [4, 1, -1], [1, math.nan, -1]], dtype=torch.float64)
    matrices = torch.diag_embed(diagonals)
    for a in matrices if alone else [matrices]:
        agree(lambda a: linalg.cholesky_ex(a).info, a)
    for a in matrices[:4] if alone else [matrices[:4]]:
        agree(lambda a: (*linalg.lu_factor_ex(a), linalg.inv_ex(a).info), a)
    # Any row may be the pivot beside NaN.
    assert linalg.lu((matrices[4] if alone else matrices).cuda()).U.isnan().any()


@pytest.mark.parametrize("function", [linalg.eigh, linalg.svd, linalg.svdvals, linalg.eig])
@pytest.mark.parametrize("value", [math.nan, -math.inf])
def test_iterations_refuse_what_is_not_finite(function, value):
    a = normal(3, 4, 4)
    a[1, 2, 0] = value
    with pytest.raises(linalg.LinAlgError, match="batch element 1"):
        function(a.cuda())
    with pytest.raises(linalg.LinAlgError, match="expected a finite matrix"):
        function(a[1].cuda())


def gram(factor):
    return factor.mH @ factor


# These three give what does not depend on the phases that a library chooses.
def qr(a, mode="reduced"):
    q, r = linalg.qr(a, mode)
    return q @ r, gram(q), r.abs(), r.tril(-1) == 0, linalg.qr(a, "r").R.abs()


def eigh(a):
    values, vectors = linalg.eigh(a)
    return values, vectors * values.unsqueeze(-2) @ vectors.mH, gram(vectors), linalg.eigvalsh(a)


def svd(a, full=False):
    u, values, vh = linalg.svd(a, full)
    count = values.shape[-1]
    return values, u[..., :count] * values.unsqueeze(-2) @ vh[..., :count, :], gram(u), gram(vh.mH), linalg.svdvals(a)


@pytest.mark.parametrize("dtype", PRECISIONS, ids=str)
@pytest.mark.parametrize(("batch", "n"), BATCHES, ids=str)
def test_qr(batch, n, dtype):
    tall = regular(*batch, n + 3, n, dtype=dtype)
    agree(lambda a: (*qr(a), *qr(a, "complete"), *qr(a.mT), *qr(a[..., 3:, :])), tall)
    agree(lambda a, b: linalg.lstsq(a, b).solution, tall, normal(*batch, n + 3, 2, dtype=dtype))


@pytest.mark.parametrize("dtype", DOUBLES, ids=str)
@pytest.mark.parametrize(("batch", "n"), [*BATCHES, ((3,), 32), ((3,), 33), ((3,), 1)], ids=str)
def test_spectra(batch, n, dtype):
    tall = normal(*batch, n + 3, n, dtype=dtype)
    square = tall[..., 3:, :]
    agree(eigh, square + torch.full_like(square, math.nan).triu(1))
    agree(lambda a: (*svd(a), *svd(a, True), *svd(a.mT), *svd(a[..., 3:, :], True)), tall)


@pytest.mark.parametrize("batch", [(), (3,)], ids=str)
@pytest.mark.parametrize("scale", [2.0**-1000, 2.0**1000])
def test_extreme_scales(batch, scale):
    def rescaled(a):
        found = linalg.svdvals(a * scale), linalg.eigvalsh(a * scale), linalg.qr(a * scale).R.abs()
        return tuple(values / scale for values in found)

    agree(rescaled, normal(*batch, 4, 4))


def test_deficient_matrices_have_whole_bases():
    a = torch.stack([torch.zeros(5, 3), torch.ones(5, 3), torch.eye(5, 3)]).double()
    agree(lambda a: (*svd(a, True), *svd(a[1]), *eigh(a[:, :3]), *qr(a, "complete")), a)


def test_a_stalled_batch_is_done_again(emulator):
    stalls = ctypes.c_int.in_dll(emulator.library, "emulator_jacobi_stalls")
    stalls.value = 1
    try:
        agree(lambda a: (*svd(a), *svd(a, True), *eigh(a[:, :4])), normal(3, 6, 4))
    finally:
        stalls.value = 0


def test_general_eigenvalues():
    agree(lambda a: (*linalg.eig(a), linalg.eigvals(a[0])), normal(2, 4, 4))


@pytest.mark.parametrize("shape", [(0, 0), (2, 0, 0), (0, 3, 3), (2, 3, 0), (2, 0, 3)], ids=str)
def test_empty_matrices(shape):
    a = normal(*shape)
    agree(lambda a: (*linalg.lu_factor_ex(a), *linalg.qr(a, "complete"), *linalg.svd(a)), a)
    if shape[-1] == shape[-2]:
        agree(lambda a: (*linalg.cholesky_ex(a), *linalg.inv_ex(a), *linalg.eigh(a), *linalg.eig(a)), a)


def test_a_system_with_no_right_side_is_still_judged():
    agree(linalg.solve_ex, torch.zeros(3, 3), torch.zeros(3, 0))


def small_factorisations(a):
    return a @ a, *linalg.inv_ex(a), *linalg.cholesky_ex(a), linalg.qr(a).R.abs(), linalg.eigvalsh(a), linalg.svdvals(a)


def test_a_batch_longer_than_one_call_takes():
    agree(small_factorisations, gram(regular(MANY, 2, 2)) + torch.eye(2))


def test_small_matrices_take_no_call_each_and_stay_on_the_gpu(emulator):
    def counts(batch):
        a = gram(regular(batch, 4, 4)).cuda()
        emulator.counts()
        small_factorisations(a)
        return emulator.counts()

    few, many = counts(10), counts(100)
    assert (many.library_calls, many.downloads, many.uploads) == (few.library_calls, few.downloads, 0)
    assert many.largest_download <= 8


@pytest.mark.parametrize("dtype", PRECISIONS, ids=str)
@pytest.mark.parametrize("n", [1, 2, 15, 16, 37])
def test_fourier_transforms(n, dtype):
    def transforms(signal, window, spectrum):
        frames = {"n_fft": n, "hop_length": max(n // 2, 1), "window": window, "center": False}
        inverse = {**frames, "onesided": not dtype.is_complex, "return_complex": dtype.is_complex}
        return (
            torch.stft(signal, **frames, return_complex=True),
            torch.stft(signal[0, 1:], **frames, return_complex=True, normalized=True),
            torch.stft(signal, **frames, return_complex=True, onesided=False),
            # The frames are interleaved, scattered, and one after another.
            *(torch.istft(layout, **inverse) for layout in [spectrum[0], spectrum, spectrum.mT.contiguous().mT]),
        )

    signal = normal(2, 50, dtype=dtype)
    window = 1 + torch.rand(n, dtype=signal.real.dtype)
    # No real signal has this spectrum.
    spectrum = normal(2, n if dtype.is_complex else n // 2 + 1, 3, dtype=(signal * 1j).dtype)
    agree(transforms, signal, window, spectrum)


def test_the_gradient_of_a_fourier_transform():
    def gradient(signal, window):
        signal = signal.detach().requires_grad_()
        spectrum = torch.stft(signal, 8, window=window, return_complex=True, normalized=True)
        return torch.autograd.grad(torch.istft(spectrum.square(), 8, window=window).square().sum(), signal)

    agree(gradient, normal(2, 30), 1 + normal(8).abs())


def test_old_plans_give_way_to_new_ones():
    def spectra(signal):
        sizes = [*range(4, 80), 4]
        return tuple(torch.stft(signal, n, window=signal[:n], center=False, return_complex=True) for n in sizes)

    agree(spectra, normal(80))
