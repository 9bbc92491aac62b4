"""Each library reads the files that the other writes."""

import collections
import importlib
import io
import pkgutil

import pytest
import safetensors.torch
import torch
from both import agree, noise

import rtensor
from rtensor.serialization import _names

DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64", "complex64"]
DIRECTIONS = pytest.mark.parametrize(("writer", "reader"), [(rtensor, torch), (torch, rtensor)], ids=["out", "in"])
LEGACY = {"_use_new_zipfile_serialization": False}
FORMATS = pytest.mark.parametrize(
    ("writer", "reader", "options"),
    [(rtensor, torch, {}), (torch, rtensor, {}), (rtensor, torch, LEGACY), (torch, rtensor, LEGACY)],
    ids=["out", "in", "out before 1.6", "in before 1.6"],
)


def every_dtype(library):
    values = library.arange(24).reshape(4, 6)
    return {name: values.to(getattr(library, name)) for name in DTYPES} | {
        "none": library.ones(0, 2),
        "one": library.tensor(2.5),
    }


def shared(library):
    whole = noise(library, 4, 6).bfloat16()
    return [whole, whole.t()[1:, ::2], whole[2].expand(3, 6)]


def sparse(library):
    dense = noise(library, 4, 5).relu()
    return [dense.to_sparse(), dense.to_sparse(1), dense.to_sparse_csr()]


def mixed(library):
    plain = [1, 2.5, "é", None, (3,), {4}, collections.Counter("aab"), library.Size([2]), library.half]
    return {"plain": plain, "weight": library.nn.Parameter(noise(library, 3)), "conjugate": library.tensor([1j]).conj()}


def described(library, value):
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {key: described(library, item) for key, item in items}
    if not isinstance(value, library.Tensor):
        return repr(value).replace("rtensor", "torch")
    layout = (value.stride(), value.storage_offset()) if value.layout == library.strided else str(value.layout)[-3:]
    return type(value).__name__, value.requires_grad, layout, value.to_dense()


@FORMATS
@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("make", [every_dtype, shared, sparse, mixed])
def test_checkpoints(make, writer, reader, options, tmp_path):
    writer.save(make(writer), tmp_path / "file.pt", **options)
    found = {writer: make(writer), reader: reader.load(tmp_path / "file.pt", weights_only=True)}
    agree(lambda library: described(library, found[library]), 0)


@FORMATS
def test_storages_stay_shared(writer, reader, options, tmp_path):
    writer.save(shared(writer), tmp_path / "file.pt", **options)
    whole, *views = reader.load(tmp_path / "file.pt")
    whole.fill_(3)
    assert all((view == 3).all() for view in views)


def test_an_old_file_is_checked_like_a_new_one():
    def old(value):
        torch.save(value, file := io.BytesIO(), _use_new_zipfile_serialization=False)
        return file.getvalue()

    good = old(torch.nn.Linear(9, 9).state_dict())
    for length in range(0, len(good), 7):
        with pytest.raises(
            (RuntimeError, torch.serialization.pickle.UnpicklingError), match="load: expected a checkpoint"
        ):
            rtensor.load(io.BytesIO(good[:length]))
    with pytest.raises(torch.serialization.pickle.UnpicklingError, match="could run code"):
        rtensor.load(io.BytesIO(old(torch.nn.ReLU())))
    file = io.BytesIO(good + old(5))
    assert [list(rtensor.load(file)), rtensor.load(file)] == [["weight", "bias"], 5]


def carried(value, writer, reader, options=None, **loading):
    writer.save(value, file := io.BytesIO(), **(options or {}))
    return reader.load(io.BytesIO(file.getvalue()), **loading)


@FORMATS
def test_meta_tensors(writer, reader, options):
    x = writer.empty(2, 3, dtype=writer.bfloat16, device="meta").t()
    tensor, parameter = carried([x, writer.nn.Parameter(x)], writer, reader, options)
    assert type(parameter) is reader.nn.Parameter and parameter.requires_grad and not tensor.requires_grad
    for found in (tensor, parameter):
        assert (found.is_meta, found.shape, found.stride(), found.dtype) == (True, (3, 2), (1, 3), reader.bfloat16)
        assert repr(found.detach()).replace("rtensor", "torch") == repr(x).replace("rtensor", "torch")


def test_each_class_has_the_path_that_pytorch_gives_it():
    packages = [each.name for each in pkgutil.walk_packages(rtensor.__path__, "rtensor.") if each.ispkg]
    # PyTorch's tensorboard package cannot be imported without TensorBoard.
    apart = {"rtensor.array_api", "rtensor.th", "rtensor.thc", "rtensor.utils.tensorboard"}
    apart |= {"rtensor.distributed._programs"}
    for package in {"rtensor", *packages} - apart:
        ours, theirs = importlib.import_module(package), importlib.import_module(package.replace("rtensor", "torch"))
        for name in dir(ours):
            cls, twin = getattr(ours, name), getattr(theirs, name, None)
            is_ours = isinstance(cls, type) and "rtensor" in cls.__module__
            if is_ours and cls.__name__ == name == getattr(twin, "__name__", None):
                assert _names.for_pytorch(cls.__module__, cls.__name__) == (twin.__module__, twin.__name__)
                assert name == "device" or _names.resolve(twin.__module__, twin.__name__) is cls


MODELS = {
    "chain": lambda nn: nn.Sequential(nn.Linear(4, 4), nn.GELU(), nn.BatchNorm1d(4), nn.LayerNorm(4), nn.Dropout()),
    "images": lambda nn: nn.Sequential(
        *(nn.Conv1d(4, 4, 2, padding="same", padding_mode="reflect"), nn.ConvTranspose1d(4, 2, 2), nn.ZeroPad1d(1)),
        *(nn.Conv1d(2, 2, 3, padding=1, padding_mode="circular"), nn.MaxPool1d(2), nn.Upsample(scale_factor=2)),
    ),
    "lstm": lambda nn: nn.LSTM(4, 3, 2, bidirectional=True),
    "cell": lambda nn: nn.Sequential(nn.Flatten(), nn.RNNCell(16, 2, nonlinearity="relu")),
    "encoder": lambda nn: nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 4, batch_first=True), 2),
    "gelu": lambda nn: nn.TransformerEncoderLayer(4, 2, 4, activation="gelu"),
    "spectral_norm": lambda nn: nn.utils.spectral_norm(nn.Linear(4, 2)),
    "weight_norm": lambda nn: nn.utils.weight_norm(nn.Linear(4, 2)),
}


@FORMATS
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", MODELS)
def test_whole_models(name, writer, reader, options):
    models = {writer: MODELS[name](writer.nn).eval()}
    models[reader] = carried(models[writer], writer, reader, options, weights_only=False)
    with torch.no_grad():
        agree(lambda library: [models[library](noise(library, 2, 4, 4)), dict(models[library].state_dict())], 1e-5)


@DIRECTIONS
@pytest.mark.filterwarnings("ignore")
def test_a_whole_optimiser_and_schedule_go_on(writer, reader):
    def step(weight, optimizer, scheduler):
        weight.grad = weight.detach() * 2
        optimizer.step()
        scheduler.step()
        return weight.detach()

    optimizer = writer.optim.Adam([weight := writer.nn.Parameter(noise(writer, 3))], 0.1)
    runs = {writer: (weight, optimizer, writer.optim.lr_scheduler.StepLR(optimizer, 1))}
    step(*runs[writer])
    runs[reader] = carried(runs[writer], writer, reader, weights_only=False)
    agree(lambda library: [step(*runs[library]).clone() for _ in range(2)], 1e-6)


@DIRECTIONS
@pytest.mark.filterwarnings("ignore")
def test_rarer_values(writer, reader):
    def make(library):
        x, scales = noise(library, 2, 3).float(), library.tensor([0.1, 0.2]).double()
        whole = library.quantize_per_tensor(x, 0.1, 2, library.qint8)
        channels = library.quantize_per_channel(x, scales, library.tensor([1, 2]), 0, library.quint8)
        return x.max(1), library.nn.Buffer(x, persistent=False), whole, channels, library.relu, library.Generator()

    found = {writer: make(writer), reader: carried(make(writer), writer, reader, weights_only=False)}
    assert isinstance(found[reader][1], reader.nn.Buffer) and not found[reader][1].persistent
    assert found[reader][4] is reader.relu and isinstance(found[reader][5], reader.Generator)
    agree(lambda library: [found[library][0].indices, [x.dequantize() for x in found[library][2:4]]], 1e-6)


@pytest.mark.filterwarnings("ignore")
def test_what_rtensor_lacks_is_named():
    x = torch.eye(2)
    for value, name in [
        (x.to_sparse_bsr(1), "bsr"),
        (x[None].to_sparse_csr(), "batch"),
        (torch.quantize_per_channel(x, torch.ones(2), torch.zeros(2), 0, torch.quint8), "zero points"),
    ]:
        with pytest.raises(RuntimeError, match=f"{name}.*does not have"):
            carried(value, torch, rtensor)
    assert carried(torch.__version__, torch, rtensor) == str(torch.__version__)
    device = carried(torch.device("mps", 0), torch, rtensor)
    assert carried(device, rtensor, torch) == torch.device("mps", 0)


@DIRECTIONS
def test_mapping_and_streams(writer, reader, tmp_path):
    with open(path := tmp_path / "file.pt", "wb") as file:
        writer.save([writer.ones(3, dtype=writer.uint8), writer.ones(5)], file)
    assert [(x.data_ptr() % 64, x.sum().item()) for x in reader.load(path, mmap=True)] == [(0, 3), (0, 5)]
    stream = io.BytesIO(path.read_bytes() * 2)
    assert len(rtensor.load(stream) + rtensor.load(stream)) == 4


@DIRECTIONS
def test_safetensors(writer, reader, tmp_path):
    modules, path = {torch: safetensors.torch, rtensor: rtensor.safetensors}, tmp_path / "file.safetensors"
    modules[writer].save_file(tensors := every_dtype(writer), path, {"format": "pt"})
    assert path.read_bytes() == modules[reader].save(every_dtype(reader), {"format": "pt"})
    for loaded in modules[reader].load_file(path), modules[reader].load(path.read_bytes()):
        agree(lambda library, loaded=loaded: sorted((tensors if library is writer else loaded).items()), 0)
