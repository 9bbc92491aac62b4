"""`save` and `load`."""

import argparse
import collections
import io
import os
import pathlib
import pickle
import pickletools
import tarfile
import types
import zipfile

import numpy as np
import pytest

import rtensor as torch
from arrays import ALL
from rtensor import nn, serialization


def saved(obj, **options):
    file = io.BytesIO()
    torch.save(obj, file, **options)
    return file.getvalue()


def restored(obj, **options):
    return torch.load(io.BytesIO(saved(obj)), **options)


def with_entry(checkpoint, name, content, compression=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(checkpoint)) as old, zipfile.ZipFile(file, "w", compression) as new:
        for entry in {*old.namelist(), name}:
            new.writestr(entry, content if entry == name else old.read(entry))
    return file.getvalue()


@pytest.mark.parametrize("dtype", ALL, ids=str)
def test_every_dtype_keeps_its_values_and_layout(dtype):
    x = torch.arange(24).to(dtype).reshape(4, 6)[1:, ::2].t()
    y = restored(x)
    assert (y.dtype, y.stride(), y.storage_offset(), y.tolist()) == (dtype, x.stride(), 6, x.tolist())


def test_views_still_share_memory_even_across_dtypes():
    x = torch.zeros(4)
    whole, part, bits = restored([x, x[2:], x.view(torch.int32)])
    part.fill_(1)
    assert (whole.tolist(), bits.tolist()) == ([0, 0, 1, 1], [0, 0, 0x3F800000, 0x3F800000])


def test_plain_values_come_back():
    values = [1, 2.5, 3j, "é", b"", b"\xff", None, {4}, (5,), collections.Counter("aab"), torch.Size([2]), torch.half]
    found = restored([*values, torch.device("cuda:1")])
    assert found == [*values, torch.device("cuda:1")] and list(map(type, found[:-1])) == list(map(type, values))


def test_parameters_attributes_conjugates_and_empties():
    weight, tagged = torch.nn.Parameter(torch.ones(2)), torch.ones(1, requires_grad=True)
    weight.note = tagged.note = "kept"
    a, b, c, d = restored([weight, tagged, torch.tensor([1j]).conj(), torch.empty(0, 3)])
    assert (type(a), a.requires_grad, a.note, b.requires_grad, b.note) == (type(weight), True, "kept", True, "kept")
    assert (c.tolist(), d.shape) == ([-1j], (0, 3))


def test_the_pickle_names_what_pytorch_would():
    with zipfile.ZipFile(io.BytesIO(saved(torch.nn.Linear(2, 1).to(torch.bfloat16).state_dict()))) as archive:
        opcodes = pickletools.genops(archive.read("archive/data.pkl"))
    named = {name for opcode, name, _ in opcodes if opcode.name == "GLOBAL"}
    assert named == {"collections OrderedDict", "torch._utils _rebuild_tensor_v2", "torch BFloat16Storage"}


def test_loading_runs_no_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    for options in [{}, {"pickle_protocol": 5}, {"_use_new_zipfile_serialization": False}]:
        checkpoint = saved(Trap(), **options)
        with pytest.raises(pickle.UnpicklingError, match="mkdir, which could run code"):
            torch.load(io.BytesIO(checkpoint))
        assert serialization.get_unsafe_globals_in_checkpoint(io.BytesIO(checkpoint)) == [f"{os.name}.mkdir"]
        assert not any(tmp_path.iterdir())
        torch.load(io.BytesIO(checkpoint), weights_only=False)
        (tmp_path / "sprung").rmdir()


def bundled(checkpoint, kind):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") if kind == "zip" else tarfile.open(fileobj=file, mode="w") as archive:
        for name in ["first.pt", "second.pt"]:
            if kind == "zip":
                archive.writestr(name, checkpoint)
            else:
                entry = tarfile.TarInfo(name)
                entry.size = len(checkpoint)
                archive.addfile(entry, io.BytesIO(checkpoint))
    return file.getvalue()


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda good: good[: len(good) // 2], "cut short"),
        (lambda good: b"", "empty"),
        (lambda good: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (lambda good: pickle.dumps([1]), "plain pickle"),
        (lambda good: good.replace(b"\x00\x00\xe0\x40", b"\x00\x00\xe0\x41"), "damaged.*CRC"),
        (lambda good: with_entry(good, "archive/data/0", b"abcd"), "4 bytes in place of 12"),
        (lambda good: with_entry(good, "archive/byteorder", b"big"), "big-endian"),
        (lambda good: with_entry(good, "other/data.pkl", b"N."), "an archive of 2 checkpoints"),
        (lambda good: bundled(good, "zip"), "another kind of zip archive"),
        (lambda good: bundled(good, "tar"), "tar archive"),
        (lambda good: good[:-30] + good, "cut short"),
    ],
)
def test_a_bad_file_is_named_for_what_it_is(spoil, cause):
    with pytest.raises(RuntimeError, match=cause):
        torch.load(io.BytesIO(spoil(saved(torch.full((3,), 7.0)))))


def edited(obj, old, new):
    """A checkpoint with another string or name in its pickle."""
    pickled = zipfile.ZipFile(io.BytesIO(good := saved(obj))).read("archive/data.pkl")
    if "\n" not in old:
        old, new = (f"X{chr(len(text))}\0\0\0{text}" for text in (old, new))
    assert old.encode() in pickled
    return with_entry(good, "archive/data.pkl", pickled.replace(old.encode(), new.encode()))


@pytest.mark.parametrize("location", ["cuda:99", "mps:0", "xpu:1", "npu"])
def test_tensors_from_a_missing_device_can_be_mapped(location):
    checkpoint = edited(torch.ones(2), "cpu", location)
    for places in [None, {"cuda:5": "cpu"}, lambda storage, location: None]:
        with pytest.raises(RuntimeError, match=f"saved on {location}; try map_location"):
            torch.load(io.BytesIO(checkpoint), places)
    for places in [
        *("cpu", "cpu:0", torch.device("cpu"), {location: "cpu"}, {location: torch.device("cpu")}),
        *(lambda storage, _: storage, lambda storage, _: storage.cpu(), lambda storage, _: storage.to(device="cpu")),
    ]:
        assert torch.load(io.BytesIO(checkpoint), places).tolist() == [1, 1]


def test_a_fault_of_map_location_is_not_blamed_on_the_file():
    for places in ["mps", "cuda:99", {"cpu": "nowhere"}, {torch.device("cpu"): 99}]:
        with pytest.raises(RuntimeError, match="expected map_location to give a device"):
            restored(torch.ones(1), map_location=places)
    with pytest.raises(KeyError, match="cpu"):
        restored(torch.ones(1), map_location=lambda storage, location: {}[location])


def test_a_device_that_rtensor_lacks_loads_as_a_value_and_saves_again():
    device = torch.load(io.BytesIO(edited(torch.device("cpu"), "cpu", "mps:1")))
    assert device == torch.device("mps", 1) and b"ctorch\ndevice" in saved(device)


@pytest.mark.parametrize("weights_only", [True, False])
@pytest.mark.parametrize(
    ("obj", "old", "new", "cause"),
    [
        (torch.ones(1).to(torch.uint16), "uint16\n", "bits16\n", "bits16"),
        (torch.ones(1), "_rebuild_tensor_v2\n", "_rebuild_nested_tensor\n", "nested"),
        (torch.eye(2).to_sparse_csr(), "torch.sparse_csr", "torch.sparse_bsr", "sparse_bsr"),
    ],
)
def test_what_rtensor_lacks_is_refused_by_name(obj, old, new, cause, weights_only):
    with pytest.raises(RuntimeError, match=f"{cause}.*does not have"):
        torch.load(io.BytesIO(edited(obj, old, new)), weights_only=weights_only)


def test_a_checkpoint_without_checksums_loads():
    checkpoint = saved(torch.ones(3))
    for entry in zipfile.ZipFile(io.BytesIO(checkpoint)).infolist():
        checkpoint = checkpoint.replace(entry.CRC.to_bytes(4, "little"), bytes(4))
    assert torch.load(io.BytesIO(checkpoint)).tolist() == [1, 1, 1]


def assorted():
    grid, scales = torch.arange(6.0).view(2, 3), torch.tensor([0.5, 0.25]).double()
    return [
        *(np.float32(1.5), np.bool_(True), np.str_("é"), np.arange(6).reshape(2, 3).T, np.array(["a", "bc"])),
        *(np.ones(2, "i2"), np.zeros((0, 2)), np.ones((2, 3, 1)).transpose(1, 0, 2), np.dtype("f2")),
        *(np.random.RandomState(0).get_state(), argparse.Namespace(out=pathlib.Path("runs"), lr=0.1)),
        *(collections.defaultdict(list, a=[1]), collections.deque([1], 3), frozenset([1]), bytearray(b"a")),
        *(grid.max(1), grid.sort(), torch.svd(grid), nn.Buffer(grid, persistent=False), torch.Tensor, torch.LongTensor),
        *(torch.strided, torch.sparse_csr, torch.channels_last, torch.qint8, torch.per_tensor_affine),
        torch.quantize_per_tensor(grid, 0.5, 1, torch.quint8).t(),
        torch.quantize_per_channel(grid, scales, torch.tensor([0, 1]), 0, torch.qint32),
        grid.to_sparse().requires_grad_(),
        nn.utils.rnn.pack_sequence([grid[0]]),
    ]


@pytest.mark.parametrize("weights_only", [None, False])
@pytest.mark.parametrize(
    "options", [{}, {"pickle_protocol": 4}, {"pickle_protocol": -1}, {"_use_new_zipfile_serialization": False}], ids=str
)
def test_what_training_scripts_store_comes_back(options, weights_only):
    found = torch.load(io.BytesIO(saved(assorted(), **options)), weights_only=weights_only)
    for got, expected in zip(found, assorted(), strict=True):
        assert (type(got), repr(got)) == (type(expected), repr(expected))
        assert not isinstance(got, torch.Tensor) or vars(got) == vars(expected)
        assert not isinstance(got, np.ndarray) or got.flags.writeable


def test_storages_generators_and_the_metadata_of_a_state_dict_come_back():
    x, generator, state = torch.ones(2), torch.Generator().manual_seed(3), nn.BatchNorm1d(1).state_dict()
    y, typed, untyped, twin, again = restored([x, x.storage(), x.untyped_storage(), generator, state])
    typed[0] = 2
    assert (y.tolist(), typed.dtype, untyped.data_ptr()) == ([2, 1], x.dtype, y.data_ptr())
    assert torch.equal(torch.rand(3, generator=twin), torch.rand(3, generator=generator))
    assert again._metadata == {"": {"version": 2}}


class Tagged(nn.Parameter):
    __slots__ = ("tag",)


def test_a_subclass_of_tensor_keeps_its_class_once_allowed():
    weight = Tagged(torch.ones(2))
    weight.tag, weight.note = "slot", "attribute"
    with pytest.raises(pickle.UnpicklingError, match="Tagged"):
        restored(weight)
    with serialization.safe_globals([Tagged]):
        twin = restored(weight)
    assert (type(twin), twin.tag, twin.note, twin.requires_grad, twin.is_leaf) == (
        Tagged,
        "slot",
        "attribute",
        True,
        True,
    )


@pytest.mark.parametrize("protocol", [2, 4])
def test_a_whole_model_is_named_as_pytorch_would(protocol):
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    model[1].weight, model.activation = model[0].weight, nn.functional.gelu
    checkpoint = saved([model, torch.optim.Adam(model.parameters())], pickle_protocol=protocol)
    assert serialization.get_unsafe_globals_in_checkpoint(io.BytesIO(checkpoint)) == [
        "torch.nn.functional.gelu",
        "torch.nn.modules.container.Sequential",
        "torch.nn.modules.linear.Linear",
        "torch.optim.adam.Adam",
    ]
    with serialization.safe_globals([nn.functional.gelu, nn.Sequential, nn.Linear, torch.optim.Adam]):
        allowed = torch.load(io.BytesIO(checkpoint))
    for twin, optimizer in [allowed, torch.load(io.BytesIO(checkpoint), weights_only=False)]:
        assert twin[0].weight is twin[1].weight is optimizer.param_groups[0]["params"][0]
        assert twin.activation is model.activation and torch.equal(twin(torch.ones(2)), model(torch.ones(2)))


def test_allowing_globals():
    serialization.add_safe_globals([nn.ReLU, (nn.Tanh, f"{__name__}.Tagged")])
    try:
        with serialization.safe_globals([nn.ReLU, nn.GELU]):
            assert len(serialization.get_safe_globals()) == 3
        assert type(restored(nn.ReLU())) is nn.ReLU and restored(Tagged) is nn.Tanh
        with pytest.raises(pickle.UnpicklingError, match="GELU"):
            restored(nn.GELU())
    finally:
        serialization.clear_safe_globals()
    assert serialization.get_safe_globals() == []


def test_numpy_objects_load_only_once_numpys_classes_are_allowed():
    assert restored(np.array([1, 2], ">i2")).tolist() == [1, 2]
    with pytest.raises(pickle.UnpicklingError, match="dtype 'O8'"):
        restored(np.array([{}]))
    with serialization.safe_globals([np.ndarray, np.dtype]):
        assert restored(np.array([{}])).tolist() == [{}]


@pytest.mark.parametrize(
    "pickled",
    [
        b"cargparse\nNamespace\n(N(Vchanged\nI1\ndtb.",
        b"ctorch\nTensor\n(N(Vchanged\nI1\ndtb.",
        b"ctorch._utils\n_rebuild_tensor_v2\n(Vchanged\nI1\ndb.",
        b"cnumpy\ndtype\n(Vi8\ntR(I3\nV<\nNNNI-1\nI-1\nI63\ntb.",
        b"cnumpy\nndarray\n(I1\nVO\ntR.",
        b"ctorch\nload\n.",
        b"ctorch.return_types\n_C\n.",
        b"\x80\x04\x8c\x05torch\x8c\x0eSize.__class__\x93.",
    ],
)
def test_a_file_cannot_reach_past_the_data_that_it_makes(pickled):
    with pytest.raises((pickle.UnpicklingError, RuntimeError), match="load: "):
        torch.load(io.BytesIO(with_entry(saved(1), "archive/data.pkl", pickled)))
    assert not hasattr(argparse.Namespace, "changed") and not hasattr(torch.Tensor, "changed")


def test_a_pickle_module_is_used_both_ways():
    class Pickler(pickle.Pickler):
        def reducer_override(self, obj):
            return (
                (pathlib.Path, ("function",)) if isinstance(obj, types.LambdaType) and obj is local else NotImplemented
            )

    class Unpickler(pickle.Unpickler):
        def find_class(self, module, name):
            return str.upper if name == "Path" else super().find_class(module, name)

    def local():
        pass

    module = types.SimpleNamespace(Pickler=Pickler, Unpickler=Unpickler)
    checkpoint = saved([local, torch.tensor(2)], pickle_module=module)
    assert torch.load(io.BytesIO(checkpoint), pickle_module=module) == ["FUNCTION", 2]
    with pytest.raises(RuntimeError, match="no pickle_module"):
        torch.load(io.BytesIO(checkpoint), pickle_module=module, weights_only=True)
