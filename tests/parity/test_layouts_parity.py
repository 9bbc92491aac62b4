"""Sparse layouts, quantization and masked reductions beside PyTorch's."""

import io

import pytest
import torch as pytorch
from both import agree, noise

import rtensor

pytestmark = pytest.mark.filterwarnings("ignore")
REDUCTIONS = ["sum", "prod", "amax", "amin", "argmax", "argmin", "mean", "median", "logsumexp", "norm", "var", "std"]


def holes(torch, *shape, seed=0):
    return noise(torch, *shape, seed=seed, dtype="float64").relu()


def parts(torch, x):
    if x.layout == torch.sparse_coo:
        indices = [x.coalesce().indices(), x.coalesce().values()]
    elif x.layout == torch.sparse_csr:
        indices = [x.crow_indices(), x.col_indices(), x.values()]
    else:
        indices = [x.ccol_indices(), x.row_indices(), x.values()]
    return str(x.layout).split(".")[1], tuple(x.shape), indices


def with_gradients(torch, result, *inputs):
    result = result.to_dense()
    weights = noise(torch, *result.shape, seed=9)
    grads = torch.autograd.grad((result * weights).sum(), inputs) if result.requires_grad else []
    return result, [grad.to_dense() for grad in grads]


@pytest.mark.parametrize("name", [*REDUCTIONS, "cumsum", "cumprod", "softmax", "log_softmax", "softmin"])
def test_masked(name):
    def program(torch):
        x, mask = noise(torch, 2, 3, 5).requires_grad_(), torch.tensor([[1, 0, 1, 1, 0], [0, 1, 1, 1, 1], [1] * 5]) > 0
        function = getattr(torch.masked, name)
        return with_gradients(torch, function(x, dim=-1, mask=mask), x), function(x, dim=0)

    agree(program)


def test_masked_pairs_and_integers():
    def program(torch):
        x, y, mask = noise(torch, 3, 4), noise(torch, 3, 4, seed=1), torch.tensor([True, False, True, True])
        return (
            torch.masked.logaddexp(x, y, input_mask=mask, other_mask=~mask),
            torch.masked.normalize(x, 2.0, 1, mask=mask),
            torch.masked.median((x * 9).int(), 1, mask=mask),
            torch.masked.var(x, (0, 1), correction=2, keepdim=True, mask=mask),
        )

    agree(program)


def test_csc():
    def program(torch):
        dense, other = holes(torch, 4, 5), holes(torch, 5, 3, seed=1).requires_grad_()
        x = dense.to_sparse_csc()
        made = torch.sparse_csc_tensor([0, 2, 3], [0, 2, 1], [1.0, 2, 3])
        general = torch.sparse_compressed_tensor([0, 2, 3], [0, 2, 1], [1.0, 2, 3], (3, 2), layout=torch.sparse_csc)
        forms = [x, made, general, x.t(), dense.to_sparse_csr().t(), x.to_sparse_csr(), x.to_sparse(), x * 2, x.sin()]
        return (
            [parts(torch, form) for form in forms],
            (x.to_dense(), other.t() @ x.t(), (x @ other.detach().to_sparse_csc()).to_dense()),
            with_gradients(torch, x @ other, other),
            repr(made).replace("rtensor", "torch"),
        )

    agree(program)


@pytest.mark.parametrize(("writer", "reader"), [(rtensor, pytorch), (pytorch, rtensor)])
def test_csc_checkpoints(writer, reader):
    file = io.BytesIO()
    writer.save(holes(writer, 3, 4).to_sparse_csc(), file)
    found = {reader: reader.load(io.BytesIO(file.getvalue())), writer: holes(writer, 3, 4).to_sparse_csc()}
    agree(lambda torch: parts(torch, found[torch]))


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
@pytest.mark.parametrize(("sparse_dim", "dim"), [(3, 0), (3, -1), (2, 1), (2, 2), (1, 0)])
def test_softmax(name, sparse_dim, dim):
    def program(torch):
        x = (holes(torch, 3, 4, 2) * 5).to_sparse(sparse_dim).requires_grad_()
        return with_gradients(torch, getattr(torch.sparse, name)(x, dim % 3), x)

    agree(program)


def test_products():
    def program(torch):
        x, a, b = holes(torch, 4, 5), holes(torch, 4, 3, seed=1), holes(torch, 3, 5, seed=2)
        pattern, a, b = x.to_sparse_csr(), a.requires_grad_(), b.requires_grad_()
        sampled = torch.sparse.sampled_addmm(pattern, a, b, beta=0.5, alpha=2)
        coo, dense, out = x.to_sparse(), b.detach().t(), pattern.clone()
        torch.sparse.sampled_addmm(pattern, a.detach(), b.detach(), out=out)
        return (
            (parts(torch, sampled), with_gradients(torch, sampled, a, b), parts(torch, out)),
            (parts(torch, torch.hspmm(coo, dense)), parts(torch, torch.hsmm(coo, dense)), torch.dsmm(coo, dense)),
            torch.saddmm(a.detach().to_sparse(), coo, dense, beta=2).to_dense(),
            torch.bmm(holes(torch, 3, 2, 4).to_sparse(), holes(torch, 3, 4, 5, seed=1)),
            (torch.native_norm(coo), torch.native_norm(coo, 3)),
        )

    agree(program)


@pytest.mark.parametrize("layout", ["sparse_coo", "sparse_csr", "sparse_csc"])
@pytest.mark.parametrize("shape", [(4, 4), (3, 6), (6, 4)])
def test_spdiags(layout, shape):
    def program(torch):
        offsets = torch.tensor([0, -2, 1])
        return parts(torch, torch.sparse.spdiags(noise(torch, 3, 4), offsets, shape, getattr(torch, layout)))

    agree(program)


def test_spsolve():
    """PyTorch's needs a GPU."""

    def program(torch):
        a, b = holes(torch, 4, 4) + 3 * torch.eye(4), holes(torch, 4, seed=1)
        if torch is pytorch:
            return torch.linalg.solve(a, b), torch.linalg.solve(a.t(), b)
        return torch.sparse.spsolve(a.to_sparse_csr(), b), torch.sparse.spsolve(a.to_sparse_csr(), b, left=False)

    agree(program)


def test_copies_and_sizes():
    def program(torch):
        x = holes(torch, 3, 4)
        coo, csr, csc = x.to_sparse(), x.to_sparse_csr(), x.to_sparse_csc()
        owners = {"indices": coo, "values": coo, "crow_indices": csr, "col_indices": csr}
        owners |= {"ccol_indices": csc, "row_indices": csc}

        def copy(name):  # PyTorch's `values_copy` and its kin have no sparse kernel
            return (
                getattr(owners[name], name)().clone()
                if torch is pytorch
                else getattr(torch, f"{name}_copy")(owners[name])
            )

        for name in owners:
            copy(name).zero_()
        return (
            [copy(name) for name in owners],
            parts(torch, coo.clone().resize_as_sparse_(torch.ones(5, 4).to_sparse())),
            torch.resize_as_sparse_(torch.eye(2).to_sparse_csr(), csr).crow_indices(),
            [bool(torch.tensor([value]).to_sparse()) for value in (0, 2)],
        )

    agree(program)


@pytest.mark.parametrize("name", ["BFloat16", "Byte", "Char", "Double", "Float", "Half", "Int", "Long", "Short"])
def test_legacy_types(name):
    def program(torch):
        kind = getattr(torch.sparse, f"{name}Tensor")
        indices, values = torch.tensor([[0, 1], [2, 0]]), torch.tensor([3, 4], dtype=kind.dtype)
        made = kind(indices, values), kind(indices, values, torch.Size([3, 3])), kind(2, 3), kind()
        return [(parts(torch, x), isinstance(x, kind)) for x in made], isinstance(values, kind)

    agree(program)


def test_invariants_switch():
    def program(torch):
        switch = torch.sparse.check_sparse_tensor_invariants
        seen = [switch.is_enabled(), switch()(switch.is_enabled)()]
        switch.enable()
        with switch(False):
            seen.append(switch.is_enabled())
        seen.append(switch.is_enabled())
        switch.disable()
        with switch(), pytest.raises(RuntimeError):
            torch.sparse_coo_tensor([[5]], [1.0], (2,))
        return seen, switch.is_enabled()

    agree(program)


@pytest.mark.parametrize("masked", [False, True])
def test_as_sparse_gradcheck(masked):
    def program(torch):
        check = torch.sparse.as_sparse_gradcheck(torch.autograd.gradcheck)
        x = holes(torch, 2, 3).to_sparse().requires_grad_()
        wrong = check(lambda x: x.to_dense() * x.to_dense().detach(), x, masked=masked, raise_exception=False)
        return check(lambda x: x * 2, x, masked=masked), wrong

    agree(program)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_fake_quantize(dtype):
    def program(torch):
        x = noise(torch, 3, 50, dtype=dtype).requires_grad_()
        scales, zero_points = torch.tensor([0.1, 0.25, 0.03]), torch.tensor([0, 3, -2], dtype=torch.int32)
        results = [
            torch.fake_quantize_per_tensor_affine(x, 0.1, 3, -8, 7),
            torch.fake_quantize_per_tensor_affine(x, scales[0], zero_points[1], 0, 15),
            torch.fake_quantize_per_channel_affine(x, scales, zero_points, 0, -8, 7),
            torch.fake_quantize_per_channel_affine(x, scales, zero_points + 0.25, 0, -8, 7),
        ]
        special = torch.tensor([torch.nan, torch.inf, -torch.inf, 0.5, 1.5])
        return [with_gradients(torch, y, x) for y in results], torch.fake_quantize_per_tensor_affine(
            special, 1, 1, 0, 9
        )

    agree(program, 1e-6)


@pytest.mark.parametrize("dtype", ["quint8", "qint8"])
@pytest.mark.parametrize("reduce_range", [False, True])
def test_dynamic_quantization(dtype, reduce_range):
    def program(torch):
        x = noise(torch, 20)
        inputs = x, x.abs(), -x.abs(), x * 0, x * 1e-5, x * 100 + 30
        results = [torch.quantize_per_tensor_dynamic(x, getattr(torch, dtype), reduce_range) for x in inputs]
        return [(q.int_repr(), q.q_scale(), q.q_zero_point()) for q in results]

    agree(program, 1e-6)


def test_quantization_constants():
    def program(torch):
        schemes = torch.per_tensor_symmetric, torch.per_channel_symmetric, torch.per_channel_affine_float_qparams
        storages = torch.QUInt8Storage, torch.QInt8Storage, torch.QInt32Storage
        return (
            [(str(scheme).split(".")[1], isinstance(scheme, torch.qscheme)) for scheme in schemes],
            [(str(kind.dtype).split(".")[1], kind([1, 2, 3]).untyped().nbytes(), kind([1, 2])[1]) for kind in storages],
        )

    agree(program)
