"""Older and rarer factorisations, histograms, fractional pooling and their kin, beside PyTorch's."""

import pytest
from both import agree, noise

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def symmetric(t):
    return noise(t, 2, 6, 6) + noise(t, 2, 6, 6).mT


def definite(t, size=6):
    return noise(t, size, size, dtype="float64") @ noise(t, size, size, dtype="float64").T + t.eye(size)


def rebuilt(u, s, v):
    return u * s[..., None, :] @ v.mH, s


def with_gradients(function, *inputs):
    result = function(*(x.requires_grad_() for x in inputs))
    result.square().sum().backward()
    return result, [x.grad for x in inputs]


def outs(t, *dtypes):
    return tuple(t.empty(0, dtype=getattr(t, dtype)) for dtype in dtypes)


def grouped(t, a, b):
    ends = t.tensor([4, 4, 12], dtype=t.int32)
    product = t.nn.functional.grouped_mm(noise(t, *a), noise(t, *b, seed=1), offs=ends)
    return product, t._grouped_mm(noise(t, *a), noise(t, *b, seed=1), ends)


CALLS = {
    "ldl_factor": lambda t: t.linalg.ldl_factor(symmetric(t)),
    "ldl_factor_ex": lambda t: t.linalg.ldl_factor_ex(t.zeros(2, 2)),
    "ldl_solve": lambda t: t.linalg.ldl_solve(*t.linalg.ldl_factor(symmetric(t)), noise(t, 6, 2)),
    "geqrf": lambda t: (t.geqrf(noise(t, 5, 3)), noise(t, 2, 3, 5).geqrf().tau),
    "orgqr": lambda t: t.orgqr(*t.geqrf(noise(t, 5, 3))),
    "ormqr": lambda t: t.ormqr(*t.geqrf(noise(t, 5, 3)), noise(t, 2, 5), left=False, transpose=True),
    "cholesky": lambda t: (t.cholesky(definite(t)), definite(t).cholesky(upper=True)),
    "qr": lambda t: (t.qr(noise(t, 5, 3)), noise(t, 5, 3).qr(some=False).Q),
    "lu": lambda t: (t.lu(symmetric(t)), symmetric(t).lu(get_infos=True)),
    "lu out": lambda t: t.lu(symmetric(t), out=outs(t, "float32", "int32")),
    "lu_solve": lambda t: t.lu_solve(noise(t, 6, 2), *t.lu(symmetric(t))),
    "triangular_solve": lambda t: t.triangular_solve(noise(t, 2, 6, 1).double(), definite(t), transpose=True),
    "svd": lambda t: (rebuilt(*noise(t, 5, 3).svd()), t.svd(noise(t, 5, 3), compute_uv=False)),
    "svd out": lambda t: rebuilt(*t.svd(noise(t, 5, 3), out=outs(t, *["float32"] * 3))),
    "svd_lowrank": lambda t: rebuilt(*t.svd_lowrank(noise(t, 2, 7, 9), 3, M=noise(t, 9))),
    "pca_lowrank": lambda t: rebuilt(*t.pca_lowrank(noise(t, 12, 9))),
    "lobpcg": lambda t: with_gradients(lambda a: t.lobpcg(a, 2)[0], definite(t, 12)),
    "chain_matmul": lambda t: t.chain_matmul(noise(t, 2, 3), noise(t, 3, 4), noise(t, 4, 1)),
    "frobenius_norm": lambda t: t.frobenius_norm(symmetric(t), [0, 2], True),
    "nuclear_norm": lambda t: (t.nuclear_norm(definite(t)), t.nuclear_norm(symmetric(t), [0, 1])),
    "norm_except_dim": lambda t: [t.norm_except_dim(symmetric(t), 2, dim) for dim in (-2, -1, 0, 2)],
    "index_reduce": lambda t: noise(t, 3, 2).index_reduce_(0, t.tensor([2, 0, 2]), noise(t, 3, 2, seed=1), "mean"),
    "histogram": lambda t: (t.histogram(noise(t, 500)), noise(t, 9).histogram(t.tensor([-1.0, 0, 2]), density=True)),
    "histogramdd": lambda t: t.histogramdd(noise(t, 50, 2), [2, 3], weight=noise(t, 50).abs(), density=True),
    "nonzero_static": lambda t: [(symmetric(t) > 2).nonzero_static(size=size, fill_value=9) for size in (2, 30)],
    "hash_tensor": lambda t: [t.hash_tensor(x, 1).tolist() for x in (symmetric(t), symmetric(t).to(t.int8))],
    "as_strided_scatter": lambda t: [
        t.as_strided_scatter(x, t.ones(2), [2], [3], offset)
        for x in (noise(t, 9)[2:], noise(t, 9)[::2], noise(t, 3, 3).T)
        for offset in (None, 1)
    ],
    "fractional_max_pool2d": lambda t: with_gradients(
        lambda x: t.nn.functional.fractional_max_pool2d(x, (2, 3), output_ratio=[0.6] * 2), noise(t, 2, 3, 11, 17)
    ),
    "fractional_max_pool3d": lambda t: t.nn.functional.fractional_max_pool3d(noise(t, 2, 9, 8, 11), 2, (5, 3, 7)),
    "fractional_max_pool2d_with_indices": lambda t: t.nn.functional.fractional_max_pool2d_with_indices(
        noise(t, 2, 9, 12), 2, 5, _random_samples=t.rand(1, 2, 2)
    ),
    "fractional_max_pool3d_with_indices": lambda t: t.nn.functional.fractional_max_pool3d_with_indices(
        noise(t, 2, 2, 9, 8, 11), 2, output_ratio=(0.5, 0.4, 0.7)
    ),
    "multilabel_margin_loss": lambda t: with_gradients(
        lambda x: t.nn.functional.multilabel_margin_loss(x, t.tensor([[3, 0, -1, 1], [2, 2, 1, -1]])), noise(t, 2, 4)
    ),
    "conv_tbc": lambda t: with_gradients(
        lambda *args: t.nn.functional.conv_tbc(*args, 1), noise(t, 6, 2, 3), noise(t, 3, 3, 4), noise(t, 4)
    ),
    "grouped_mm rows": lambda t: grouped(t, (12, 8), (3, 8, 4)),
    "grouped_mm columns": lambda t: grouped(t, (3, 4, 8), (8, 12)),
    "grouped_mm sums": lambda t: grouped(t, (4, 12), (12, 8)),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_call_agrees(call):
    def program(library):
        library.manual_seed(0)
        return call(library)

    agree(program, 1e-4)
