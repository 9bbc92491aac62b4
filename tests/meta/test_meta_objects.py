"""The meta device as programs use it: tensors, files, modules and training. And the devices that only have names."""

import copy
import io
import pickle

import pytest

import rtensor as torch
from rtensor import distributions, nn, safetensors
from rtensor.utils.checkpoint import checkpoint


def meta(*sizes, **options):
    return torch.empty(sizes, device="meta", **options)


def form(x):
    return type(x), x.device.type, x.shape, x.stride(), x.dtype, x.requires_grad


def saved(value, **options):
    torch.save(value, file := io.BytesIO(), **options)
    return file.getvalue()


def test_the_default_device_may_be_meta():
    with torch.device("meta"):
        assert torch.tensor([1, 2]).is_meta and torch.ones(2**50).is_meta and torch.ones(1, device="cpu").is_cpu
    torch.set_default_device("meta")
    try:
        assert torch.arange(3).is_meta and torch.get_default_device() == torch.device("meta")
    finally:
        torch.set_default_device(None)
    assert torch.ones(1).is_cpu


def test_there_is_no_memory():
    x = meta(2, 3).copy_(torch.ones(3))
    assert (x.data_ptr(), x.untyped_storage().data_ptr(), x.untyped_storage().nbytes(), x.get_device()) == (
        0,
        0,
        24,
        -1,
    )
    assert torch.UntypedStorage(2**50, device="meta").resize_(2**51).nbytes() == 2**51
    assert not hasattr(x, "__cuda_array_interface__")


@pytest.mark.parametrize(
    ("use", "error"),
    [
        *((use, NotImplementedError) for use in ("x.cpu()", "x.to('cpu', torch.int8)", "real.copy_(x)", "x.tolist()")),
        *((use, RuntimeError) for use in ("x.item()", "bool(x)", "int(x)", "real + x", "real[x.long()]", "x[x > 0]")),
        *((use, RuntimeError) for use in ("real.narrow(0, x.long(), 1)", "x.pin_memory()", "real.cuda('meta')")),
        *((use, BufferError) for use in ("x.__dlpack__()", "x.__dlpack_device__()", "torch.from_dlpack(x)")),
        ("x.numpy()", TypeError),
        ("torch.save(x.untyped_storage(), io.BytesIO())", NotImplementedError),
        ("safetensors.save({'x': x})", ValueError),
    ],
)
def test_whatever_needs_values_raises(use, error):
    real = torch.ones(2)
    with pytest.raises(error, match="meta"):
        eval(use, globals(), {"x": meta(), "real": real})
    assert real.tolist() == [1, 1]


def test_printing():
    assert repr(meta(2, 3)) == "tensor(..., device='meta', size=(2, 3))"
    assert repr(meta(0, dtype=torch.int64)) == "tensor(..., device='meta', size=(0,), dtype=rtensor.int64)"
    assert f"{meta()}" == "tensor(..., device='meta', size=())"
    assert (
        repr(nn.Parameter(meta(1)))
        == "Parameter containing:\ntensor(..., device='meta', size=(1,), requires_grad=True)"
    )


def test_random_operators_draw_nothing():
    generator, x = torch.Generator(), meta(40)
    before = [each.get_state() for each in (generator, torch.default_generator)]
    torch.poisson(x.normal_(generator=generator).uniform_().bernoulli_()).multinomial(2)
    nn.functional.rrelu(nn.functional.dropout(x), training=True)[torch.randperm(40, device="meta")]
    assert all(map(torch.equal, before, [each.get_state() for each in (generator, torch.default_generator)]))


@pytest.mark.parametrize(
    "duplicate",
    [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x)), lambda x: torch.load(io.BytesIO(saved(x)), "cpu")],
)
def test_copies_stay_on_meta(duplicate):
    for x in (meta(2**20, 2**20, dtype=torch.int8).t(), nn.Parameter(meta(3)), meta()):
        assert form(duplicate(x)) == form(x)


class Metered(io.BytesIO):
    count = 0

    def read(self, size=-1):
        self.count += len(data := super().read(size))
        return data


@pytest.mark.parametrize("is_zip", [True, False])
@pytest.mark.parametrize("map_location", ["meta", torch.device("meta"), {"cpu": "meta"}])
def test_loading_to_meta_reads_no_elements(map_location, is_zip):
    x = torch.ones(1000, 1000)
    file = Metered(saved([x, x[2:].t()], _use_new_zipfile_serialization=is_zip))
    whole, part = torch.load(file, map_location)
    assert form(whole) == form(x.to("meta")) and (part.stride(), part.storage_offset()) == ((1, 1000), 2000)
    assert whole.untyped_storage()._cdata == part.untyped_storage()._cdata
    assert file.count < x.nbytes / 20


def test_safetensors_load_to_meta(tmp_path):
    safetensors.save_file({"x": torch.ones(2, 3).half()}, tmp_path / "x")
    assert form(safetensors.load_file(tmp_path / "x", device="meta")["x"]) == form(meta(2, 3).half())


def test_other_layouts_move_to_meta():
    x = torch.eye(3)
    channels = torch.quantize_per_channel(x, torch.ones(3), torch.zeros(3).long(), 0, torch.qint8)
    for tensor in (x.to_sparse(), x.to_sparse_csr(), torch.quantize_per_tensor(x, 0.1, 0, torch.qint8), channels):
        for moved in (tensor.to("meta"), torch.load(io.BytesIO(saved(tensor)), "meta")):
            assert (moved.is_meta, moved.shape, moved.dtype, moved.layout) == (
                True,
                x.shape,
                tensor.dtype,
                tensor.layout,
            )
            assert "device='meta'" in repr(moved)
            assert form(moved.dequantize() if moved.is_quantized else moved.to_dense()) == form(meta(3, 3))
    with pytest.raises(RuntimeError, match="meta device"):
        meta(3).to_sparse()


def tied(device=None):
    model = nn.Sequential(
        nn.Linear(2, 2, device=device), nn.BatchNorm1d(2, device=device), nn.Linear(2, 2, device=device)
    )
    model[2].weight = model[0].weight
    return model


@pytest.mark.parametrize("way", ["assign", "to_empty"])
def test_a_meta_model_gets_values_and_trains(way):
    source, model, x = tied(), tied().to("meta"), torch.randn(4, 2)
    model(x.to("meta")).sum().backward()
    model.zero_grad()
    if way == "to_empty":
        model.to_empty(device="cpu")
    model.load_state_dict(copy.deepcopy(source.state_dict()), assign=way == "assign")
    for each in (source, model):
        each(x).square().sum().backward()
    assert model[2].weight is model[0].weight and model[0].weight.grad.equal(source[0].weight.grad)


def test_a_parameter_takes_real_data():
    parameter = nn.Parameter(meta(2))
    parameter.data = torch.ones(2)
    parameter.square().sum().backward()
    assert parameter.grad.tolist() == [2, 2]


def test_no_load_loses_values_silently():
    model, real = tied("meta"), tied()
    with pytest.warns(UserWarning, match="no-op; pass assign=True"):
        model.load_state_dict(real.state_dict())
    with pytest.raises(RuntimeError, match=r'"0\.weight", expected values'):
        real.load_state_dict(model.state_dict())
    with pytest.raises(NotImplementedError, match="to_empty"):
        model.to("cpu")
    assert all(x.is_meta for x in model.state_dict().values())


def test_skip_init():
    before = torch.get_rng_state()
    layer = nn.utils.skip_init(nn.Linear, 3, 2, dtype=torch.float64)
    assert form(layer.weight) == (nn.Parameter, "cpu", (2, 3), (3, 1), torch.float64, True)
    assert torch.get_rng_state().equal(before)
    with pytest.raises(RuntimeError, match="takes a device"):
        nn.utils.skip_init(nn.ReLU)


@pytest.mark.parametrize("name", [name for name in dir(nn.init) if name.endswith("_") and not name.startswith("_")])
def test_initialisers(name):
    x = meta(4, 4, 3) if name == "dirac_" else meta(4, 4)
    assert getattr(nn.init, name)(x, *[0.5] * (name in ("constant_", "sparse_"))) is x


# LBFGS branches on values, and SparseAdam takes no dense gradient.
LEFT_OUT = "Optimizer", "LBFGS", "SparseAdam"
OPTIMISERS = [x for x in vars(torch.optim).values() if isinstance(x, type) and x.__name__ not in LEFT_OUT]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("optimiser", OPTIMISERS)
def test_a_training_step(optimiser, dtype):
    with torch.device("meta"):
        model, x = nn.TransformerEncoderLayer(8, 2, 16, dtype=dtype), torch.empty(5, 3, 8, dtype=dtype)
        taken = [p for p in model.parameters() if p.dim() == 2 or optimiser is not torch.optim.Muon]
        stepper, padding = optimiser(taken, lr=0.1), torch.zeros(3, 5, dtype=torch.bool)
        for is_reentrant in (False, True):
            y = checkpoint(model, x.requires_grad_(), None, padding, use_reentrant=is_reentrant)
            (y.sum() + model.self_attn(x, x, x, padding)[1].sum()).backward()
            assert nn.utils.clip_grad_norm_(model.parameters(), 1.0, error_if_nonfinite=True).is_meta
            stepper.step()
    assert all(form(p.grad)[1:-1] == form(p)[1:-1] for p in model.parameters())


@pytest.mark.parametrize("device_type", ["cpu", "cuda"])
def test_autocast_leaves_meta_alone(device_type):
    with torch.autocast(device_type):
        assert (meta(2, 2) @ meta(2, 2)).dtype == torch.float32


@pytest.mark.parametrize(
    "make",
    [
        "Bernoulli(x)",
        "Beta(x, x)",
        "Categorical(x)",
        "Categorical(logits=x)",
        "Dirichlet(x)",
        "Exponential(x)",
        "Gamma(x, 2.0)",
        "Independent(Normal(x, x), 1)",
        "Laplace(x, x)",
        "LogNormal(x, x)",
        "MultivariateNormal(x, x[0].diag())",
        "Normal(x[0, 0], 1)",
        "OneHotCategorical(x)",
        "Poisson(x)",
        "Uniform(x, x + 1)",
        *(f"{name}(x)" for name in ["Chi2", "ContinuousBernoulli", "Geometric", "HalfCauchy", "HalfNormal"]),
        *(f"{name}(x, x)" for name in ["Cauchy", "Gumbel", "InverseGamma", "Kumaraswamy", "Pareto", "Weibull"]),
        "Binomial(3, x)",
        "LowRankMultivariateNormal(x, x.t(), x)",
        "Wishart(4, x[0].diag())",
    ],
)
def test_distributions(make):
    def shapes(device):
        law = eval(make, vars(distributions).copy(), {"x": torch.full((2, 3), 0.5, device=device)})
        results = [sample := law.sample((4,)), law.log_prob(sample), law.mean, distributions.kl_divergence(law, law)]
        assert repr(law) and all(x.device.type == device for x in results)
        return [(x.shape, x.dtype) for x in results]

    assert shapes("meta") == shapes("cpu")


@pytest.mark.parametrize(
    "make",
    [
        *(f"{name}(x, x)" for name in ["FisherSnedecor", "LogisticNormal", "NegativeBinomial", "StudentT", "VonMises"]),
        "GeneralizedPareto(x, x, x)",
        "LKJCholesky(3, x)",
        "MixtureSameFamily(Categorical(x), Normal(x, x))",
        "Multinomial(3, x)",
        "RelaxedBernoulli(x, x)",
        "RelaxedOneHotCategorical(x[0, 0], x)",
        "TransformedDistribution(Normal(x, x), CorrCholeskyTransform())",
    ],
)
def test_distributions_with_no_divergence(make):
    def shapes(device):
        law = eval(make, vars(distributions).copy(), {"x": torch.full((2, 3), 0.5, device=device)})
        results = [sample := law.sample((4,)), law.log_prob(sample)]
        assert repr(law) and all(x.device.type == device for x in results)
        return [(x.shape, x.dtype) for x in results]

    assert shapes("meta") == shapes("cpu")


@pytest.mark.parametrize("name", ["mps", "xpu:1", "xla:0"])
def test_pytorchs_other_devices_are_values_that_refuse_tensors(name):
    device = torch.device(name)
    assert str(device) == name and device == torch.device(device.type, device.index) != torch.device(
        "cuda", device.index
    )
    assert pickle.loads(pickle.dumps(device)) == torch.load(io.BytesIO(saved(device))) == device
    for use in (torch.ones(1).to, nn.Linear(1, 1).to, torch.Generator, lambda device: torch.empty(0, device=device)):
        with pytest.raises(NotImplementedError, match=f"cpu, cuda or meta.*got {name}"):
            use(device)


@pytest.mark.parametrize("device_type", ["meta", "mps"])
def test_autocast_is_off_on_other_devices(device_type):
    with torch.autocast("cpu"), torch.autocast(device_type, enabled=False):
        assert torch.is_autocast_enabled("cpu") and not torch.is_autocast_enabled(device_type)
    with pytest.raises(RuntimeError, match=device_type):
        torch.autocast(device_type)
    with pytest.raises(RuntimeError, match="nowhere"):
        torch.is_autocast_enabled("nowhere")
