"""What the files in `stored` hold. Run as a script with a folder, it writes them with the installed release.

Each file holds its objects, and beside them as plain lists what that release computed from them. A file is never
written again: a change that breaks one needs a migration.
"""

import copy
import pickle
import sys
from pathlib import Path

import rtensor as torch
import rtensor.safetensors
from rtensor import distributions, nn, optim
from rtensor.optim import lr_scheduler
from rtensor.utils import data


def wave(*shape):
    return torch.arange(torch.Size(shape).numel()).mul(0.7).sin().reshape(shape)


def facts(x):
    values = x.detach().rename(None) if x.has_names() else x.detach()
    values = values.dequantize() if x.is_quantized else values.to_dense()
    kind = [type(x).__name__, str(x.dtype), str(x.layout), x.requires_grad, vars(x), x.has_names() and x.names]
    return repr([*kind, values.tolist()])


def tensors():
    names = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64"
    return {name: (wave(2, 3).abs() * 100).to(getattr(torch, name)) for name in names.split()}


def views():
    base, marked = wave(3, 4), nn.Parameter(wave(2), requires_grad=False)
    marked.decay = 0.5
    sparse = {"coo": base.relu().to_sparse(), "csr": base.relu().to_sparse_csr()}
    return {"base": base, "part": base.t()[1::2], "conjugate": (base * 1j).conj(), "marked": marked, **sparse}


def rarer():
    scales, zeros = torch.tensor([0.1, 0.2]).double(), torch.tensor([1, 2])
    return {
        "quantized": torch.quantize_per_tensor(wave(2, 3), 0.1, 3, torch.qint8),
        "channels": torch.quantize_per_channel(wave(2, 3), scales, zeros, 0, torch.quint8),
        "mkldnn": wave(2, 2).to_mkldnn(),
        "named": wave(2, 2).refine_names("N", None),
        "buffer": nn.Buffer(wave(2), persistent=False),
    }


class Restoring(nn.Module):
    """Restores its own state, as a subclass had to."""

    def __init__(self):
        super().__init__()
        self.register_buffer("shift", wave(4))

    def forward(self, x, scale=1):
        return (x + self.shift) * scale

    def __setstate__(self, state):
        self.__dict__.update(state)


def scale_by_three(module, args, kwargs):
    return args, {"scale": 3}


def add_one(module, args, output):
    return output + 1


def double_gradient(module, grad_input, grad_output):
    return (grad_input[0] * 2,)


def note_loading(module, *_):
    module.was_loaded = True


def hooked():
    model = Restoring()
    model.register_forward_pre_hook(scale_by_three, with_kwargs=True)
    model.handle = model.register_forward_hook(add_one, always_call=True)
    model.register_full_backward_hook(double_gradient)
    model.register_load_state_dict_pre_hook(note_loading)
    return model


def modules():
    """Each takes a batch of shape (2, 4, 4)."""
    return {
        "chain": nn.Sequential(nn.Linear(4, 4), nn.PReLU(), nn.Conv1d(4, 4, 1), nn.BatchNorm1d(4), nn.Dropout()),
        "shapes": nn.Sequential(nn.ZeroPad1d(1), nn.AvgPool1d(2), nn.Upsample(scale_factor=2), nn.Flatten()),
        "recurrent": nn.LSTM(4, 2, bidirectional=True),
        "cell": nn.Sequential(nn.Flatten(), nn.RNNCell(16, 2, nonlinearity="relu")),
        "encoder": nn.TransformerEncoderLayer(4, 2, 4, activation="gelu"),
        "weight_norm": nn.utils.weight_norm(nn.Linear(4, 2)),
        "spectral_norm": nn.utils.spectral_norm(nn.Linear(4, 2), n_power_iterations=2),
        "hooked": hooked(),
    }


def behaviour(module):
    x = wave(2, 4, 4).requires_grad_()
    y = module(x)
    y = y[0] if isinstance(y, tuple) else y
    return [*y.flatten().tolist(), *torch.autograd.grad((y * wave(*y.shape)).sum(), x)[0].flatten().tolist()]


def others():
    return {
        "parts": nn.ModuleList([nn.Embedding(3, 2), nn.ParameterDict({"a": wave(2)}), nn.NLLLoss(wave(3))]),
        "keys": nn.Linear(1, 1).load_state_dict({}, strict=False),
        "results": [wave(2, 2).max(0), torch.svd(torch.eye(2)), torch.finfo(torch.half)],
        "functions": [torch.relu, nn.functional.gelu, nn.utils.clip_grad_norm_, torch.manual_seed],
        "scaler": torch.amp.GradScaler("cpu", init_scale=8.0),
        "subset": data.Subset(data.TensorDataset(wave(3)), [2]),
        "distributions": [
            distributions.Independent(distributions.Normal(wave(1).abs(), 2.0), 1),
            distributions.Beta(2.0, 3.0),
            distributions.Gamma(2.0, 3.0),
            distributions.Categorical(wave(3).abs() + 1),
            distributions.Bernoulli(logits=wave(2)),
            distributions.MultivariateNormal(wave(2), torch.eye(2)),
        ],
    }


def steps(run, count):
    weight, optimizer, scheduler = run
    for _ in range(count):
        weight.grad = weight.detach() * 2 + 1
        optimizer.step()
        scheduler.step()
    return weight.tolist()


def started(count):
    weight = nn.Parameter(wave(3))
    optimizer = optim.AdamW([weight], 0.1)
    run = weight, optimizer, lr_scheduler.CosineAnnealingLR(optimizer, 8)
    steps(run, count)
    return run


def contents():
    def described(values):
        return values, {name: facts(x) for name, x in values.items()}

    torch.manual_seed(0)
    models, run, generator = {name: m.eval() for name, m in modules().items()}, started(3), torch.Generator()
    torch.rand(700, generator=generator.manual_seed(5))
    various = others()
    return {
        "tensors.pt": described(tensors() | views()),
        "tensors.pkl": described(tensors() | views() | rarer()),
        "modules.pkl": (models, {name: behaviour(copy.deepcopy(module)) for name, module in models.items()}),
        "others.pkl": (various, [each.entropy().sum().item() for each in various["distributions"]]),
        "training.pt": ([run[0], run[1].state_dict(), run[2].state_dict()], steps(started(3), 3)),
        "training.pkl": (run, steps(started(3), 3)),
        "generator.pkl": (generator, torch.rand(4, generator=copy.deepcopy(generator)).tolist()),
    }


def write(folder):
    for name, content in contents().items():
        with open(folder / name, "xb") as file:
            torch.save(content, file) if name.endswith(".pt") else pickle.dump(content, file)
    described = {name: facts(x) for name, x in tensors().items()}
    rtensor.safetensors.save_file(tensors(), folder / "tensors.safetensors", described)


if __name__ == "__main__":
    import stored_objects  # so that pickles name this module, and not `__main__`

    stored_objects.write(Path(sys.argv[1]))
