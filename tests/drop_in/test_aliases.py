"""`torch` and `rtensor` are two names for the same objects."""

import importlib
import importlib.metadata
import io
import pickle
import pkgutil
import re
import sys
import tomllib
from pathlib import Path
from unittest import mock

import pytest
import torch
from packaging.version import Version

import rtensor
from processes import output_of, python

ROOT = Path(__file__).parents[2]
IMPORTS = [
    "import {0}.nn.utils.prune; module = {0}.nn.utils.prune",
    "import {0}.nn.utils.prune as module",
    "from {0}.nn.utils import prune as module",
    "from {0}.nn.utils.prune import identity; module = sys.modules['{0}.nn.utils.prune']",
    "module = importlib.import_module('{0}.nn.utils.prune')",
    "import {0}; module = {0}.nn.utils.prune",
]


def modules():
    """The paths under rtensor, but for those that need a package which is not here."""
    paths = [module.name for module in pkgutil.walk_packages(rtensor.__path__, "rtensor.")]
    return [path.removeprefix("rtensor") for path in paths if "tensorboard" not in path]


def test_every_name_is_the_same_object():
    names = [name for name in dir(rtensor) if not name.startswith("__")]
    assert len(names) > 700 and set(names) <= set(dir(torch))
    assert [name for name in names if getattr(torch, name) is not getattr(rtensor, name)] == []


@pytest.mark.parametrize("order", [("torch", "rtensor"), ("rtensor", "torch")], ids=" then ".join)
def test_every_module_is_the_same_object_and_is_loaded_once(order):
    output_of(f"""if True:
        import importlib, sys
        paths = {modules()}
        first, second = ([importlib.import_module(name + path) for path in paths] for name in {order})
        for path, one, other in zip(paths, first, second):
            assert one is other is sys.modules["torch" + path], path
            assert one.__name__ == one.__spec__.name == "rtensor" + path, path
        import torch
        assert torch.nn.Linear.__module__ == "torch.nn.modules.linear" and torch.nn.Module.compile""")


@pytest.mark.parametrize("form", IMPORTS)
@pytest.mark.parametrize("order", [("torch", "rtensor"), ("rtensor", "torch")], ids=" then ".join)
def test_each_form_of_import(form, order):
    first, second = map(form.format, order)
    assert output_of(f"import importlib, sys\n{first}\nbefore = module\n{second}\nprint(module is before)") == "True"


def test_threads_that_import_at_once_get_finished_modules():
    output_of("""if True:
        import sys, threading, torch
        from concurrent.futures import ThreadPoolExecutor
        sys.setswitchinterval(1e-5)
        barrier = threading.Barrier(6)

        def take(path, name):
            barrier.wait()
            return getattr(__import__(path, fromlist=["__name__"]), name)

        for path, name in ("nn", "Linear"), ("optim", "Adam"), ("distributions", "Normal"), ("jit", "script"):
            roots = ["torch"] * 5 + ["torch" if path == "jit" else "rtensor"]
            with ThreadPoolExecutor(6) as pool:
                assert len(set(pool.map(take, [f"{root}.{path}" for root in roots], [name] * 6))) == 1""")


def test_find_spec_answers_before_and_after_an_import():
    output_of("""if True:
        from importlib import import_module
        from importlib.util import find_spec
        assert find_spec("torch")
        for path in "torch.optim", "torch.optim.adam", "torch.fx", "torch.fx.node", "torch.distributed.fsdp":
            assert find_spec(path) and import_module(path) and find_spec(path), path
        for path in "torch.nonsense", "torch.nn.nonsense", "torch.fx.nonsense":
            assert find_spec(path) is None, path""")


def test_a_star_import_gives_functions_that_load_late_and_no_modules():
    code = "from torch import *; print(save.__name__, ones(1).dtype, autocast.__name__, 'nn' in dir(), 'th' in dir())"
    assert output_of(code) == "save torch.float32 autocast False False"


def test_other_namespaces_load_when_they_are_named():
    code = "import sys, torch; print([name for name in ('torch.optim', 'torch.jit', 'numpy') if name in sys.modules])"
    assert output_of(code) == "[]"


def test_other_names_fail_as_usual():
    for module in torch, torch.nn.functional, torch.fx, torch._dynamo, torch._C, torch.ops.aten:
        assert not hasattr(module, "nonsense")
    with pytest.raises(ModuleNotFoundError, match=r"torch\.nonsense"):
        importlib.import_module("torch.nonsense")


def test_the_manuals_examples_run():
    page = (ROOT / "docs/drop-in.md").read_text(encoding="utf-8")
    blocks = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert blocks and output_of("".join(blocks)) == ""


def test_no_index_would_accept_it():
    project = tomllib.loads((ROOT / "drop-in/pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert "Private :: Do Not Upload" in project["classifiers"] and "+" in project["version"]


def test_without_rtensor_it_says_what_to_install():
    assert "pip install . ./drop-in" in python("import sys; sys.modules['rtensor'] = None; import torch").stderr


def test_installers_and_programs_see_one_version():
    assert importlib.metadata.version("torch") == str(torch.__version__) == str(torch.version.__version__)
    assert Version(torch.__version__).local == "rtensor" and rtensor.__version__ != str(torch.__version__)


def test_the_version_is_ordered_by_its_numbers():
    version = torch.__version__
    for older in "2.9", "2.2.1", "1.13.1+cpu", "2.13.0a0", "2.13.0.dev20260101", (2, 9), (2,), Version("2.12.1"):
        assert version > older and version >= older and version != older and not version <= older
    for newer in "2.13.1", "2.100", "3", "2.14.0rc1", (2, 14), Version("10.0"):
        assert version < newer and version <= newer and not version >= newer
    assert version >= "2.13" and version == (2, 13, 0) and version != "nonsense" and version is not None
    assert {version: 1}[str(version)] and pickle.loads(pickle.dumps(version)) == version


@pytest.mark.parametrize("first", ["import torch", "import rtensor.nn; rtensor.ones(1).max(0); import torch"])
def test_names_print_as_pytorchs(first):
    code = f"""{first}
x = torch.ones(1, dtype=torch.float64)
print(x.dtype, x.layout, x.shape, x.type(), torch.channels_last, x, repr(x.max(0)).partition("(")[0], sep="|")
print(type(x), torch.nn.Conv2d, torch.optim.SGD, torch.nn.Parameter, torch.finfo(x.dtype).dtype, sep="|")"""
    assert output_of(code).splitlines() == [
        "torch.float64|torch.strided|torch.Size([1])|torch.DoubleTensor|torch.channels_last|"
        "tensor([1.], dtype=torch.float64)|torch.return_types.max",
        "<class 'torch.Tensor'>|<class 'torch.nn.modules.conv.Conv2d'>|<class 'torch.optim.sgd.SGD'>|"
        "<class 'torch.nn.parameter.Parameter'>|float64",
    ]


def test_rtensor_does_not_import_torch_and_keeps_its_names():
    code = """if True:
        import io, sys, rtensor
        rtensor.save(rtensor.nn.Linear(1, 1), file := io.BytesIO())
        layer = rtensor.load(io.BytesIO(file.getvalue()), weights_only=False)
        print("torch" in sys.modules, layer.bias.dtype, layer.bias.shape, hasattr(rtensor.cuda, "ipc_collect"))"""
    assert output_of(code) == "False rtensor.float32 rtensor.Size([1]) False"


def test_checkpoints_pass_between_the_names(tmp_path):
    saved = "[t.nn.Linear(2, 3), t.bfloat16, t.Size([4]), t.ones(2).max(0), t.eye(2).to_sparse()]"
    shown = "[type(value).__name__ for value in t.load(path, weights_only=False)]"
    for writer, reader in ("torch", "rtensor"), ("rtensor", "torch"):
        start = f"path = {str(tmp_path / writer)!r}; import"
        output_of(f"{start} {writer} as t; t.save({saved}, path)")
        assert output_of(f"{start} {reader} as t; print(*{shown})") == "Linear dtype Size max Tensor"
        assert b"rtensor." not in (tmp_path / writer).read_bytes().replace(b"rtensor/", b"")


@pytest.mark.parametrize("protocol", range(2, pickle.HIGHEST_PROTOCOL + 1))
def test_renamed_objects_pickle(protocol):
    values = [torch.float16, torch.Tensor, torch.no_grad, torch.relu, torch.nn.functional.gelu, torch.FloatTensor]
    assert pickle.loads(pickle.dumps(values, protocol)) == values


def test_layers_call_a_patched_function_until_it_is_undone():
    original = torch.empty
    with mock.patch("torch.empty", lambda *size, **options: original(*size, **options | {"device": "meta"})):
        assert torch.nn.Linear(2, 2).weight.is_meta
    assert torch.empty is rtensor.empty is original and not torch.nn.Linear(2, 2).weight.is_meta


def test_a_name_that_loads_late_can_be_patched_first():
    output_of("""if True:
        import torch, rtensor
        from unittest import mock
        torch.lobpcg = print
        assert rtensor.lobpcg is print
        with mock.patch("torch.load") as load:
            assert rtensor.load is load
        assert torch.load is rtensor.load is torch.serialization.load""")


def test_a_deleted_name_can_be_restored(monkeypatch):
    original = torch.cosh
    monkeypatch.delattr(torch, "cosh")
    assert not hasattr(torch, "cosh") and not hasattr(rtensor, "cosh")
    monkeypatch.undo()
    assert torch.cosh is rtensor.cosh is original


def test_a_new_attribute_stays_on_torch(monkeypatch):
    monkeypatch.setattr(torch, "npu", sys, raising=False)
    assert torch.npu is sys and not hasattr(rtensor, "npu")


def test_safe_loading_reads_the_drop_ins_tensors():
    torch.save({"weight": torch.nn.Parameter(torch.ones(2)), "dtype": torch.int8}, file := io.BytesIO())
    loaded = torch.load(io.BytesIO(file.getvalue()))
    assert type(loaded["weight"]) is torch.nn.Parameter and loaded["dtype"] is torch.int8


def test_a_checkpoint_may_record_the_version(tmp_path):
    torch.save(torch.__version__, path := str(tmp_path / "file"))
    assert torch.load(path) == output_of(f"import rtensor; print(rtensor.load({path!r}))") == "2.13.0+rtensor"
