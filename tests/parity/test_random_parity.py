"""With one seed on the CPU, every random function draws what PyTorch draws and leaves the generator where it does."""

import pytest
import torch
from both import agree, noise

import rtensor

FLOATS = ["float32", "float64", "float16", "bfloat16"]
INTEGERS = ["bool", "uint8", "int8", "int16", "int32", "int64"]
TOLERANCES = {"float64": 1e-11, "complex128": 1e-11, "float16": 2e-3, "bfloat16": 2e-2}
LAYOUTS = {
    "scalar": lambda x: x[0, 0],
    "empty": lambda x: x[:0],
    "short": lambda x: x[0, :5],
    "one group": lambda x: x[0, :16],
    "ragged": lambda x: x[0, :37],
    "long": lambda x: x,
    "transposed": lambda x: x.t(),
    "strided": lambda x: x[:5, :40:3],
    "channels last": lambda x: x.view(2, 4, 25, 10).permute(0, 3, 1, 2),
}


def draws_alike(draw, dtype="float32"):
    """Compares the draws, and those that follow them."""

    def program(library):
        results = []
        for seed in (5, 2**40 + 1):
            library.manual_seed(seed)
            results += [draw(library), draw(library), library.randn(3), library.randint(1 << 20, (3,))]
        return results

    agree(program, TOLERANCES.get(dtype, 1e-5))


def shares(x):
    """From 0 to 1, laid out like `x`."""
    return x.copy_(x.new_tensor([(index * 37 % 101) / 100 for index in range(x.numel())]).view(x.shape))


FILLS = {
    "uniform_": (lambda t, x: x.uniform_(-2, 3), [*FLOATS, "complex64"]),
    "normal_": (lambda t, x: x.normal_(1, 2), [*FLOATS, "complex64", "complex128"]),
    "log_normal_": (lambda t, x: x.log_normal_(0.5, 0.25), FLOATS),
    "cauchy_": (lambda t, x: x.cauchy_(1, 2), FLOATS),
    "exponential_": (lambda t, x: x.exponential_(2), FLOATS),
    "geometric_": (lambda t, x: x.geometric_(0.3), FLOATS + INTEGERS[1:]),
    "random_": (lambda t, x: x.random_(), FLOATS + INTEGERS),
    "random_ below": (lambda t, x: x.random_(2), FLOATS + INTEGERS),
    "random_ between": (lambda t, x: x.random_(-3, 100), FLOATS + INTEGERS[2:]),
    "random_ wide": (lambda t, x: x.random_(-5, 2**30), ["float64", "int32", "int64"]),
    "random_ beyond precision": (lambda t, x: x.random_(-(2**30) - 1, 2**40), ["float32", "bfloat16"]),
    "rand": (lambda t, x: t.rand(x.shape, dtype=x.dtype), [*FLOATS, "complex64"]),
    "randn": (lambda t, x: t.randn(x.shape, dtype=x.dtype), [*FLOATS, "complex64"]),
    "rand_like": (lambda t, x: t.rand_like(x), FLOATS),
    "randn_like": (lambda t, x: t.randn_like(x), FLOATS),
    "randint": (lambda t, x: t.randint(3, 90, x.shape, dtype=x.dtype), FLOATS + INTEGERS[1:]),
    "randint wide": (lambda t, x: t.randint(-(2**62), 2**62, x.shape), ["int64"]),
    "randint_like": (lambda t, x: t.randint_like(x, 50), FLOATS + INTEGERS[1:]),
    "randperm": (lambda t, x: t.randperm(min(x.numel(), 100), dtype=x.dtype), FLOATS + INTEGERS[1:]),
    "normal of a size": (lambda t, x: t.normal(1.0, 2.0, x.shape, dtype=x.dtype), FLOATS),
    "normal of means": (lambda t, x: t.normal(shares(x), 2.0), FLOATS),
    "normal of spreads": (lambda t, x: t.normal(1.0, shares(x)), FLOATS),
    "normal of both": (lambda t, x: t.normal(shares(x), x + 1), FLOATS),
    "normal broadcast": (lambda t, x: t.normal(shares(x), x.new_ones([2] + [1] * x.dim())), FLOATS),
    "bernoulli": (lambda t, x: t.bernoulli(shares(x)), FLOATS),
    "bernoulli_": (lambda t, x: x.bernoulli_(shares(t.empty(x.shape))), FLOATS + INTEGERS),
    "bernoulli_ of doubles": (lambda t, x: x.bernoulli_(shares(t.empty(x.shape[-1:]).double())), FLOATS),
    "bernoulli_ of a number": (lambda t, x: x.bernoulli_(0.3), FLOATS + INTEGERS),
    "poisson": (lambda t, x: t.poisson(shares(x).mul_(25)), FLOATS),
    "poisson of large rates": (lambda t, x: t.poisson(shares(x).mul_(1e6)), FLOATS[:2]),
    "rrelu": (lambda t, x: t.nn.functional.rrelu(shares(x).sub_(0.5), training=True), FLOATS[:2] + FLOATS[3:]),
    "rrelu_": (lambda t, x: t.nn.RReLU(0.1, 0.9, inplace=True)(shares(x).sub_(0.5)), FLOATS[:2]),
    "gumbel_softmax": (lambda t, x: t.nn.functional.gumbel_softmax(shares(x), 2), FLOATS),
    "hard gumbel_softmax": (lambda t, x: t.nn.functional.gumbel_softmax(shares(x[None]), hard=True, dim=0), FLOATS),
    "trunc_normal_": (lambda t, x: t.nn.init.trunc_normal_(x), FLOATS),
    "trunc_normal_ of ViT": (lambda t, x: t.nn.init.trunc_normal_(x, std=0.02), FLOATS),
    "trunc_normal_ to one side": (lambda t, x: t.nn.init.trunc_normal_(x, 1, 2, 1, 9), FLOATS),
    "trunc_normal_ narrow": (lambda t, x: t.nn.init.trunc_normal_(x, 0, 1, -0.1, 0.3), FLOATS),
    "trunc_normal_ in a tail": (lambda t, x: t.nn.init.trunc_normal_(x, 0, 1, 1.5, 3), FLOATS),
}


@pytest.mark.filterwarnings("ignore:.*is out of bounds")
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("name", "dtype"), [(name, dtype) for name in FILLS for dtype in FILLS[name][1]])
def test_fills(name, dtype, layout):
    draws_alike(lambda t: FILLS[name][0](t, LAYOUTS[layout](t.zeros(40, 50, dtype=getattr(t, dtype)))), dtype)


@pytest.mark.parametrize("dtype", FLOATS[:2])
@pytest.mark.parametrize("shape", [(9,), (4, 30), (300,)])
@pytest.mark.parametrize(("count", "replacement"), [(1, False), (1, True), (5, False), (40, True)])
def test_multinomial(dtype, shape, count, replacement):
    draws_alike(lambda t: t.multinomial(shares(t.empty(shape, dtype=getattr(t, dtype))), count, replacement))


INITS = ["uniform_", "normal_", "xavier_uniform_", "xavier_normal_", "kaiming_uniform_", "kaiming_normal_"]


@pytest.mark.parametrize("dtype", FLOATS[:2])
@pytest.mark.parametrize("shape", [(2, 3), (30, 7), (7, 30), (4, 3, 5), (0, 3)])
@pytest.mark.parametrize("name", [*INITS, "orthogonal_", "sparse_"])
@pytest.mark.filterwarnings("ignore:Initializing zero-element")
def test_init(name, shape, dtype):
    shape, arguments = (shape[:2], [0.4]) if name == "sparse_" else (shape, [])
    draws_alike(lambda t: getattr(t.nn.init, name)(t.empty(shape, dtype=getattr(t, dtype)), *arguments), dtype)


@pytest.mark.parametrize(
    "make",
    [
        lambda nn: nn.Linear(5, 7),
        lambda nn: nn.Bilinear(3, 4, 5),
        lambda nn: nn.Conv2d(4, 6, 3, groups=2),
        lambda nn: nn.ConvTranspose1d(4, 6, 3),
        lambda nn: nn.Embedding(9, 4, padding_idx=1),
        lambda nn: nn.EmbeddingBag(9, 4),
        lambda nn: nn.LSTM(3, 4, 2, bidirectional=True, proj_size=2),
        lambda nn: nn.GRUCell(3, 4),
        lambda nn: nn.MultiheadAttention(8, 2, add_bias_kv=True, kdim=3),
        lambda nn: nn.Transformer(8, 2, 2, 2, 16, batch_first=True),
        lambda nn: nn.utils.spectral_norm(nn.Linear(5, 20)),
    ],
)
def test_layers(make):
    draws_alike(lambda t: sorted(make(t.nn).state_dict().items()))


FAMILIES = {
    "Normal": lambda D, a, b: D.Normal(a, b.exp()),
    "LogNormal": lambda D, a, b: D.LogNormal(a, b.exp()),
    "Laplace": lambda D, a, b: D.Laplace(a, b.exp()),
    "Uniform": lambda D, a, b: D.Uniform(-a.exp(), b.exp()),
    "Exponential": lambda D, a, b: D.Exponential(a.exp()),
    "Gamma": lambda D, a, b: D.Gamma(a.exp(), b.exp()),
    "Gamma of a number": lambda D, a, b: D.Gamma(1, b.exp()),
    "Beta": lambda D, a, b: D.Beta(a.exp(), b.exp()),
    "Dirichlet": lambda D, a, b: D.Dirichlet(a.exp()),
    "Poisson": lambda D, a, b: D.Poisson((2 + a).exp()),
    "Bernoulli": lambda D, a, b: D.Bernoulli(a.sigmoid()),
    "Bernoulli of logits": lambda D, a, b: D.Bernoulli(logits=a),
    "Categorical": lambda D, a, b: D.Categorical(a.exp()),
    "Categorical of logits": lambda D, a, b: D.Categorical(logits=b),
    "OneHotCategorical": lambda D, a, b: D.OneHotCategorical(logits=a),
    "MultivariateNormal": lambda D, a, b: D.MultivariateNormal(a, b.exp().diag() + 0.5),
    "Independent": lambda D, a, b: D.Independent(D.Laplace(a, b.exp()), 1),
    "expanded": lambda D, a, b: D.Categorical(logits=b).expand((2, 2)),
}


@pytest.mark.parametrize("dtype", FLOATS[:2])
@pytest.mark.parametrize("shape", [(), (2,), (10, 3)])
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("name", FAMILIES)
def test_distributions(name, transposed, shape, dtype):
    def draw(library):
        a = noise(library, 3, 7, dtype=dtype).t() if transposed else noise(library, 7, 3, dtype=dtype)
        law = FAMILIES[name](library.distributions, a, noise(library, 3, seed=1, dtype=dtype))
        return law.sample(shape), law.has_rsample and law.rsample(shape)

    draws_alike(draw, dtype)


@pytest.mark.parametrize("uniforms", [0, 1, 620, 623, 624, 625, 2000])
@pytest.mark.parametrize("normals", [0, 1, 2, 17])
def test_states_pass_both_ways(uniforms, normals):
    def state_of(library):
        library.manual_seed(2**40 + 3)
        library.rand(uniforms), library.randn(normals)
        return library.get_rng_state().tolist()

    for state in state_of(torch), state_of(rtensor):

        def resume(library, state=state):
            generator = library.Generator()
            generator.set_state(library.tensor(state, dtype=library.uint8))
            drawn = library.randn(3, generator=generator), library.rand(700, generator=generator)
            return generator.initial_seed(), drawn

        agree(resume)
    assert state_of(rtensor) == state_of(torch)
