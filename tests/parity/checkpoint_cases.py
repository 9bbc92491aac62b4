"""Writes objects with one library, or reads and checks what the others wrote.

    python checkpoint_cases.py write|read PACKAGE NAME FOLDER

PACKAGE is `torch` or `rtensor`, and NAME tells the files of this run from the others'.
"""

import collections.abc
import importlib
import json
import pickle
import sys
import warnings
from pathlib import Path

torch = importlib.import_module(sys.argv[2])
nn, F = torch.nn, importlib.import_module(f"{sys.argv[2]}.nn.functional")


def ramp(*shape):
    return (torch.arange(torch.Size(shape).numel()) * 1.7).sin().reshape(shape)


class Tagged(torch.Tensor):
    pass


class Wrapping(torch.Tensor):
    def __reduce_ex__(self, protocol):
        return super().__reduce_ex__(protocol)


class Holder(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.dtype, self.shape = nn.Linear(4, 4), torch.float64, torch.Size([2, -1])
        self.functions = [F.relu, F.gelu, F.silu, F.softplus, torch.tanh, torch.Tensor.abs, F.logsigmoid]
        self.register_buffer("scale", ramp(4), persistent=False)

    def forward(self, x):
        x = self.layer(x) * self.scale
        return sum(function(x) for function in self.functions).to(self.dtype).view(self.shape)


def filled(model):
    with torch.no_grad():
        for tensor in model.state_dict().values():
            tensor.copy_(ramp(*tensor.shape) * 0.3 + 0.4)
    return model.eval()


def with_attribute(x):
    x.note = "kept"
    return x


def run():
    optimizer = torch.optim.AdamW([weight := nn.Parameter(ramp(3))], 0.1)
    parts = weight, optimizer, torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 5)
    step(*parts)
    return parts


def step(weight, optimizer, scheduler):
    weight.grad = weight.detach() * 2
    optimizer.step()
    scheduler.step()
    return weight.detach()


DTYPES = ["bool", "uint8", "int16", "uint16", "int64", "float16", "bfloat16", "float64", "complex64", "float8_e4m3fn"]
# `load` admits these by default.
DATA = {
    "dtypes": lambda: [ramp(2, 3).abs().to(getattr(torch, name)) for name in DTYPES],
    "views": lambda: [ramp(4, 6).t()[1:, ::2], ramp(0, 2), ramp(), ramp(2).cfloat().conj(), ramp(2).requires_grad_()],
    "meta": lambda: torch.empty(2, 3, device="meta"),
    "parameters": lambda: [
        nn.Parameter(ramp(2)),
        with_attribute(nn.Parameter(ramp(2), False)),
        with_attribute(ramp(2)),
    ],
    "constants": lambda: [torch.bfloat16, torch.Size([2, 3]), torch.device("cpu"), torch.device("cuda", 1)],
    "layout": lambda: [torch.sparse_coo, torch.per_tensor_affine],
    "sparse": lambda: [ramp(3, 4).relu().to_sparse(), ramp(3, 4).relu().to_sparse_csr()],
    "quantized": lambda: torch.quantize_per_tensor(ramp(3), 0.1, 2, torch.qint8),
    "storage": lambda: ramp(3).storage(),
    "state_dict": lambda: filled(nn.Sequential(nn.Conv1d(4, 4, 2), nn.BatchNorm1d(4))).state_dict(),
    "optimizer_state": lambda: [part.state_dict() for part in run()[1:]],
}
MODELS = {
    "holder": Holder,
    "chain": lambda: nn.Sequential(nn.Linear(4, 4), nn.GELU(), nn.BatchNorm1d(4), nn.LayerNorm(4), nn.Dropout()),
    "convolution": lambda: nn.Sequential(nn.Conv1d(4, 4, 3, padding=1, padding_mode="reflect"), nn.ZeroPad1d(1)),
    "lstm": lambda: nn.LSTM(4, 3, 2),
    "encoder": lambda: nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 4, batch_first=True), 2),
    "spectral_norm": lambda: nn.utils.spectral_norm(nn.Linear(4, 2)),
}
OBJECTS = {
    **DATA,
    **{name: lambda make=make: filled(make()) for name, make in MODELS.items()},
    "run": run,
    "results": lambda: [ramp(2, 3).max(1), ramp(5).topk(2), torch.linalg.slogdet(ramp(2, 2))],
    "subclasses": lambda: [with_attribute(ramp(2).as_subclass(Tagged)), ramp(3)],
    "own_reducer": lambda: [ramp(3), ramp(4).as_subclass(Wrapping), ramp(5).as_subclass(Wrapping)],
    "generator": lambda: torch.Generator().manual_seed(3),
    "classes": lambda: [torch.Tensor, nn.Linear, torch.optim.SGD, torch.no_grad, torch.Generator],
    "distribution": lambda: torch.distributions.Normal(ramp(2), 1.5),
    "dataset": lambda: torch.utils.data.TensorDataset(ramp(3, 2)),
}


def summary(x):
    """Plain data that is equal for objects which behave alike."""
    if isinstance(x, nn.Module):
        with torch.no_grad():
            return type(x), summary(x(ramp(2, 4, 4))), summary(x.state_dict())
    if isinstance(x, torch.Tensor):
        dense = x.dequantize() if x.is_quantized else x.detach().to_dense()
        values = None if x.is_meta else [round(abs(v), 3) for v in dense.flatten().tolist()]
        return type(x), x.dtype, x.shape, x.layout, x.requires_grad, getattr(x, "note", None), values
    if isinstance(x, tuple) and x and isinstance(x[-1], torch.optim.lr_scheduler.LRScheduler):
        return [summary(step(*x)) for _ in range(2)]
    if isinstance(x, collections.abc.Mapping):
        return {key: summary(value) for key, value in x.items() if not str(key).startswith("_")}
    if isinstance(x, list | tuple):
        return type(x), [summary(item) for item in x]
    if isinstance(x, torch.TypedStorage):
        return summary(torch.tensor(x.tolist(), dtype=x.dtype))
    if isinstance(x, torch.Generator):
        return x.initial_seed()
    if isinstance(x, torch.distributions.Distribution):
        return summary(x.log_prob(ramp(2)))
    return summary(x[1]) if isinstance(x, torch.utils.data.Dataset) else x


def write(name, folder):
    for case, make in OBJECTS.items():
        torch.save(make(), folder / f"{name}.{case}.pt")
        (folder / f"{name}.{case}.pickle").write_bytes(pickle.dumps(make()))


def fault(path):
    _, case, kind = path.name.split(".")
    try:
        found = torch.load(path, weights_only=case in DATA) if kind == "pt" else pickle.loads(path.read_bytes())
        found, wanted = summary(found), summary(OBJECTS[case]())
    except Exception as error:
        return repr(error)
    return None if found == wanted else f"got {found}, not {wanted}"


warnings.simplefilter("ignore")
if sys.argv[1] == "write":
    write(sys.argv[3], Path(sys.argv[4]))
else:
    print(json.dumps({path.name: fault(path) for path in sorted(Path(sys.argv[4]).iterdir())}))
