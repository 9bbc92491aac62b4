"""Older spellings and import paths that published programs use."""

from importlib import import_module

import pytest
from both import agree, noise


def test_new():
    def program(torch):
        x = noise(torch, 2, 3, dtype="float64")
        return x.new(), x.new(4, 1).zero_(), x.new(x.size()).fill_(2), x.new([1, 2]), x.long().new([3], device="cpu")

    agree(program)


def test_gradient_penalty():
    def program(torch):
        x, unused = noise(torch, 3).requires_grad_(), noise(torch, 1).requires_grad_()
        (slope,) = torch.autograd.grad(x.sin().sum(), x, create_graph=True, only_inputs=True)
        return torch.autograd.grad(slope.norm(), (x, unused), None, None, False, True, True)

    agree(program)


@pytest.mark.parametrize("options", [{}, {"some": False}, {"compute_uv": False}])
def test_svd(options):
    def program(torch):
        u, s, v = result = torch.svd(noise(torch, 2, 3, 5), **options)
        return (u * s[:, None]) @ v[..., :3].mT, result.S, list(result.U.shape), list(result.V.shape)

    agree(program)


def test_spmm():
    def program(torch):
        features = noise(torch, 4, 2).requires_grad_()
        mixed = torch.spmm(noise(torch, 4, 4).relu().to_sparse(), features)
        return mixed, torch.autograd.grad(mixed.square().sum(), features)

    agree(program)


def test_load_takes_mmap(tmp_path):
    def program(torch):
        torch.save(noise(torch, 3), tmp_path / torch.__name__)
        return torch.load(tmp_path / torch.__name__, mmap=True)

    agree(program)


def test_helpers_of_custom_layers():
    def program(torch):
        modules, fans = torch.nn.modules, torch.nn.init._calculate_fan_in_and_fan_out(torch.empty(2, 3, 5))
        is_norm = isinstance(torch.nn.BatchNorm2d(1), modules.batchnorm._BatchNorm)
        return fans, is_norm, modules.utils._pair(3), modules.utils._triple([1, 2, 3])

    agree(program)


@pytest.mark.parametrize(
    "path",
    [
        "nn.modules.module.Module",
        "distributions.bernoulli.Bernoulli",
        "distributions.multivariate_normal.MultivariateNormal",
        "distributions.uniform.Uniform",
    ],
)
def test_import_paths(path):
    module, name = path.rsplit(".", 1)
    agree(lambda torch: getattr(import_module(f"{torch.__name__}.{module}"), name).__name__)
