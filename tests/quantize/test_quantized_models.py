"""`quantize_`, and what a model can do afterwards."""

import copy
import io
import pickle
from pathlib import Path

import pytest

import rtensor as torch
from processes import output_of
from rtensor import nn, safetensors

TOKENS = torch.tensor([[1, 49, 7, 0]])


class Model(nn.Module):
    def __init__(self, width=40):
        super().__init__()
        self.embed, self.head = nn.Embedding(50, width), nn.Linear(width, 50, bias=False)
        self.body = nn.Sequential(nn.Linear(width, 64), nn.GELU(), nn.Linear(64, width), nn.LayerNorm(width))
        self.head.weight = self.embed.weight

    def forward(self, tokens):
        return self.head(self.body(self.embed(tokens)))


def made(bits=None, seed=0, **options):
    torch.manual_seed(seed)
    return torch.quantize_(Model(), bits, **options) if bits else Model()


def on_meta(bits=None):
    with torch.device("meta"):
        return made(bits)


def rounded_names(model):
    return [name for name, weight in model.named_parameters(remove_duplicate=False) if weight._bits]


@pytest.mark.parametrize(("bits", "error"), [(4, 0.15), (8, 0.01)])
def test_layers_keep_their_classes_ties_and_hooks(bits, error):
    model, calls = made(), []
    exact, weight, layer = model(TOKENS), model.embed.weight, model.body[0]
    exact.sum().backward()
    layer.register_forward_hook(lambda *_: calls.append(1))
    assert torch.quantize_(model, bits=bits) is model
    assert model.head.weight is weight and model.body[0] is layer and type(layer) is nn.Linear
    assert (weight.shape, weight.dtype, weight.requires_grad, weight.grad) == ((50, 40), torch.float32, False, None)
    assert 0 < (model(TOKENS) - exact).norm() < error * exact.norm() and calls == [1]
    assert torch.equal(torch.compile(model)(TOKENS), model(TOKENS)) and f"bits={bits}" in repr(weight)


def test_skipping():
    assert rounded_names(made(4, skip=["body"])) == ["embed.weight", "head.weight"]
    assert rounded_names(made(4, skip="head")) == ["body.0.weight", "body.2.weight"]
    assert rounded_names(made(4, skip=("2", "embed"))) == ["body.0.weight"]
    model = made(8, skip="body.0")
    torch.quantize_(model.body[0], 4)
    assert [model.body[at].weight._bits for at in (0, 2)] == [4, 8]


def test_weights_that_must_stay_plain():
    layers = nn.ModuleList([nn.Embedding(9, 8, max_norm=1), nn.Linear(8, 8), nn.EmbeddingBag(8, 8), nn.Linear(8, 0)])
    layers[1].weight = nn.Parameter(layers[2].weight.data)
    layers.extend([nn.utils.parametrizations.weight_norm(nn.Linear(8, 8)), nn.Linear(8, 8, dtype=torch.complex64)])
    assert not rounded_names(torch.quantize_(layers))


def test_weights_that_share_memory_share_their_codes():
    model = made()
    model.head.weight = nn.Parameter(model.embed.weight.data)
    state = torch.quantize_(model).state_dict()
    assert state["head.weight"].data_ptr() == state["embed.weight"].data_ptr()


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"bits": 3}, ValueError, "expected 4 or 8 bits, got 3"),
        ({"bits": 4.0}, ValueError, "expected 4 or 8 bits, got 4.0"),
        ({"skip": ["ead"]}, ValueError, "names of the model's modules in skip, got 'ead'"),
        ({"skip": [nn.Linear]}, TypeError, "names of modules in skip, got type"),
        ({"skip": ""}, ValueError, "names of the model's modules in skip, got ''"),
        ({"skip": 3}, TypeError, "names of modules in skip, got int"),
        ({}, ValueError, "expected finite weights, got 'body.2.weight'"),
    ],
)
def test_refusals_change_nothing(arguments, error, message):
    model = made()
    model.body[2].weight.data[3, 3] = torch.inf
    with pytest.raises(error, match=f"quantize_: .*{message}"):
        torch.quantize_(model, **arguments)
    assert not rounded_names(model) and model.embed.weight.requires_grad


def test_a_second_call_needs_the_same_bits():
    model = made(4)
    assert torch.equal(torch.quantize_(model, 4)(TOKENS), made(4)(TOKENS))
    with pytest.raises(ValueError, match=r"to round to 8 bits, got 'embed\.weight' of 4"):
        torch.quantize_(model, 8)


def test_bad_input():
    model = made(4)
    for token in (50, -1):
        with pytest.raises(IndexError, match=f"embedding: index {token} is out of bounds"):
            model(torch.tensor([token]))
    with pytest.raises(RuntimeError, match=r"linear: expected an input of 40 features, got shape \[2, 39\]"):
        model.head(torch.ones(2, 39))
    with pytest.raises(RuntimeError, match="linear: expected tensors of the same dtype"):
        model.head(torch.ones(2, 40).double())
    with pytest.raises(RuntimeError, match="padding_idx within 50 rows"):
        nn.functional.embedding(TOKENS, model.embed.weight, 99)
    with pytest.raises(ValueError, match="copy_: expected values that are finite"):
        model.half().head.weight.copy_(torch.full((50, 40), 1e7))
    model = made(4, skip="embed").requires_grad_(False)
    with pytest.raises(RuntimeError, match="got a weight from quantize_"):
        model.requires_grad_()
    assert not model.embed.weight.requires_grad


def test_other_operators_read_the_values_and_no_write_is_lost():
    weight = made(4).embed.weight
    values, x = weight.to_dense(), torch.ones(40)
    assert torch.equal(x @ weight.T, x @ values.T) and torch.equal(weight[3:5], values[3:5])
    assert torch.equal(torch.cat([weight, weight]).long(), torch.cat([values, weight]).long())
    writes = [weight.zero_, weight.data.normal_, weight[0].zero_, weight.T.zero_, lambda: weight.__setitem__(0, 1)]
    writes += [lambda: torch.add(values, 1, out=weight), lambda: nn.functional.relu(weight, inplace=True)]
    for write in (*writes, weight.requires_grad_):
        with pytest.raises(RuntimeError, match="expected"):
            write()
    assert torch.equal(weight, values)
    assert torch.equal(weight.copy_(-2 * values), torch._to_grouped(-2 * values, 4))
    weight.data = weight.to_dense()
    assert weight.requires_grad_().requires_grad


def test_attention_layers_that_read_their_projections():
    torch.manual_seed(0)
    layer, x = nn.TransformerEncoderLayer(32, 4, 64, batch_first=True).eval(), torch.randn(2, 5, 32)
    exact = layer(x)
    with torch.no_grad():
        torch.testing.assert_close(torch.quantize_(layer, 8)(x), exact, rtol=0, atol=0.02)


def test_casts_and_autocast_keep_the_codes():
    model = made(4)
    exact, values = model(TOKENS), model.embed.weight.dequantize()
    with torch.autocast("cpu"):
        assert model(TOKENS).dtype == torch.bfloat16
    assert model.bfloat16()(TOKENS).dtype == model.head.weight.dtype == torch.bfloat16
    assert model.head.weight is model.embed.weight and torch.equal(model.head.weight.dequantize(), values)
    assert (model.double()(TOKENS) - exact).norm() < 0.02 * exact.norm()
    assert model.to("meta")(TOKENS.to("meta")).shape == exact.shape and len(rounded_names(model)) == 4


def test_a_low_rank_adapter_trains_through_the_base():
    model, adapter = made(4).requires_grad_(False), nn.Sequential(nn.Linear(40, 4), nn.Linear(4, 40))
    optimizer, losses = torch.optim.Adam(adapter.parameters(), 0.02), []
    model.embed.register_forward_hook(lambda _, __, x: x + adapter(x))
    for _ in range(60):
        optimizer.zero_grad()
        losses.append(nn.functional.cross_entropy(model(TOKENS)[0], TOKENS[0].flip(0)))
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < 0.05 * losses[0]


def through_checkpoint(state, **options):
    torch.save(state, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), **options)


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("route", [through_checkpoint, lambda state: safetensors.load(safetensors.save(state))])
def test_a_state_dict_loads_into_any_model(route, bits):
    model = made(bits).bfloat16()
    state, expected = route(model.state_dict()), model(TOKENS)
    assert list(model.state_dict()) == list(made().state_dict())
    adopters = [on_meta(), on_meta(bits), on_meta(12 - bits), made(seed=1)]
    copiers = [made(bits, seed=1).bfloat16(), on_meta(bits).bfloat16().to_empty(device="cpu")]
    for other in adopters + copiers:
        other.load_state_dict(state, assign=other in adopters)
        assert torch.equal(other(TOKENS), expected) and other.head.weight is other.embed.weight
    plain = made(seed=1).bfloat16()
    plain.load_state_dict(state)
    assert torch.equal(plain.head.weight, model.head.weight) and not rounded_names(plain)


def test_plain_weights_are_rounded_as_they_load():
    model = made(4, seed=1)
    model.load_state_dict(made().state_dict())
    assert torch.equal(model(TOKENS), made(4)(TOKENS))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda x: x[:-1], r"expected \d+ bytes for a quantized weight"),
        (lambda x: x[:5], "expected the bytes of a quantized weight"),
        (lambda x: x.flip(0), "expected the bytes of a quantized weight"),
        (lambda x: x.index_fill(0, torch.tensor([4]), 2), "of version 1, got version 2"),
        (lambda x: x.index_fill(0, torch.tensor([5]), 5), "expected 4 or 8 bits, got 5"),
        (lambda x: x.index_fill(0, torch.tensor([6]), 9), "expected a dtype's code"),
        (lambda x: made(4).state_dict()["body.0.weight"], "size mismatch"),
        (lambda x: torch.full((40, 64), torch.nan), "finite"),
    ],
)
def test_a_damaged_weight_changes_nothing(spoil, message):
    model, state = made(4), made(4, seed=1).state_dict()
    state["body.2.weight"] = spoil(state["body.2.weight"])
    with pytest.raises((RuntimeError, ValueError), match=message):
        model.load_state_dict(state)
    assert torch.equal(model(TOKENS), made(4)(TOKENS))


@pytest.mark.parametrize(
    "route",
    [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x)), lambda x: through_checkpoint(x, weights_only=False)],
)
def test_whole_models_are_copied(route):
    model = made(4)
    other = route(model)
    model.head.weight.copy_(0)
    assert torch.equal(other(TOKENS), made(4)(TOKENS)) and other.head.weight is other.embed.weight
    assert torch.equal(through_checkpoint(other.head.weight), other.head.weight)


def test_a_whole_model_loads_onto_meta():
    loaded = through_checkpoint(made(8), weights_only=False, map_location="meta")
    for model in (loaded, through_checkpoint(loaded, weights_only=False)):
        assert model(TOKENS.to("meta")).shape == (1, 4, 50) and model.head.weight._bits == 8


def test_a_file_of_version_1_opens():
    stored = safetensors.load_file(Path(__file__).parents[1] / "stored" / "quantized1" / "layers.safetensors")
    for bits in (4, 8):
        layer = nn.Linear(45, 13, bias=False, device="meta")
        layer.load_state_dict({"weight": stored[f"bytes{bits}"]}, assign=True)
        assert torch.equal(layer.weight, stored[f"values{bits}"])


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="it needs Linux")
def test_loading_takes_little_more_memory_than_the_file(tmp_path):
    start = f"""
import rtensor as torch
from rtensor import nn, safetensors
def kilobytes(name):
    return int(open('/proc/self/status').read().split(name + ':')[1].split()[0])
def network(width, device):
    return nn.Sequential(*(nn.Linear(width, width, device=device) for _ in range(40)))
path = {str(tmp_path / "model.safetensors")!r}
"""
    save = "safetensors.save_file(torch.quantize_(network({}, 'cpu'), 8).state_dict(), path)"
    load = "model = network({0}, 'meta'); model.load_state_dict(safetensors.load_file(path), assign=True)\n"
    load += "model(torch.ones({0}))\n"
    peaks = []
    for width in (8, 1024):
        output_of(start + save.format(width))
        peaks.append(int(output_of(start + load.format(width) + "print(kilobytes('VmHWM'))")))
    assert 1024 * (peaks[1] - peaks[0]) < 1.15 * (tmp_path / "model.safetensors").stat().st_size
