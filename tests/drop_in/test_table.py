"""Each entry of the table behaves as its kind says."""

import enum
import importlib
import inspect
import json
import warnings

import pytest
import torch
from torch import _stand_ins
from torch._table import SHORTCUTS, TABLE

from processes import output_of

# Where the drop-in answers otherwise than rtensor, on purpose.
REPLACED = ["version.__version__", "version.cuda"]


def module_at(path):
    return importlib.import_module(f"torch.{path}".rstrip("."))


def entries(names_of):
    """Each name of one kind: its part, its name and its object."""
    found = [(part, name, getattr(module_at(path), name)) for path, part in TABLE.items() for name in names_of(part)]
    assert found
    return found


def function():
    return 7


def test_a_probe_gives_its_answer():
    for part, name, probe in entries(lambda part: part.answers):
        assert probe() == probe("argument", option=1) == part.answers[name], name
    assert torch.compiler.is_compiling() is False and torch.xpu.device_count() == 0


def test_a_hint_returns_its_function():
    for _, name, hint in entries(lambda part: part.makers[_stand_ins._hint]):
        assert hint(function) is hint()(function) is hint(recursive=False)(function) is function, name
        assert hint(member := property(function)) is member, name


def test_a_registration_returns_a_hint():
    for _, name, register in entries(lambda part: part.makers[_stand_ins._registration]):
        assert register("v", print)(function) is function, name


def test_a_setting_is_a_context_and_a_decorator():
    for _, name, setting in entries(lambda part: part.makers[_stand_ins._setting]):
        with pytest.raises(KeyError), setting("anything", option=1):
            raise KeyError
        decorated = setting()(function)
        assert decorated() == decorated() == 7, name


def test_what_would_compute_says_why_it_cannot():
    for part, name, refused in entries(lambda part: part.refused):
        with pytest.raises(NotImplementedError, match=rf"^torch\..*{name}: this `torch` is rtensor") as caught:
            refused(function)
        assert part.reason and str(caught.value).endswith(part.reason), name


def test_a_class_is_a_base_and_an_annotation_with_no_instance():
    for _, name, cls in entries(lambda part: part.classes):
        assert cls.__name__ == name and not isinstance(torch.ones(1), cls) and cls[int] | None
        with pytest.raises(NotImplementedError, match="this `torch` is rtensor"):
            type("Derived", (cls,), {})()
    assert torch.fx.Node is torch.fx.node.Node and torch.distributed.tensor.DTensor is torch.distributed._tensor.DTensor


def test_descriptions_enumerations_and_errors():
    for _, name, cls in entries(lambda part: part.descriptions):
        assert type(cls(0, option=1)).__name__ == name
    for part, name, cls in entries(lambda part: part.enums):
        assert issubclass(cls, enum.Enum) and list(cls.__members__) == part.enums[name].split()
    for _, name, cls in entries(lambda part: part.errors):
        assert issubclass(cls, RuntimeError) and cls is not RuntimeError, name


def test_every_module_can_be_the_first_that_is_imported():
    output_of(f"""if True:
        import functools, importlib, os, torch
        for path in {[path for path in TABLE if path]}:
            if not os.fork():
                module = importlib.import_module("torch." + path)
                os._exit(functools.reduce(getattr, path.split("."), torch) is not module)
            assert not os.wait()[1], path""")


def test_shortcuts():
    for name, path in SHORTCUTS.items():
        assert inspect.unwrap(getattr(torch, name)) is getattr(module_at(path), name)  # Lightning wraps `compile`


def test_no_entry_hides_a_name_of_rtensor():
    paths = [f"{path}.{name}".lstrip(".") for path, part in TABLE.items() for name in part.members(f"torch.{path}")]
    paths = [path for path in paths if not path.startswith("ops.")]  # there, any name is a namespace
    code = f"""if True:
        import json, pkgutil

        def exists(path):
            try:
                pkgutil.resolve_name("rtensor." + path)
            except (AttributeError, ImportError):
                return False
            return True

        print(json.dumps(list(filter(exists, {[*paths, *SHORTCUTS]}))))"""
    assert json.loads(output_of(code)) == REPLACED


def test_ignoring_the_tracers_warnings_leaves_the_others():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore", torch.jit.TracerWarning)
        warnings.warn("kept", stacklevel=1)
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("call", "error"),
    [
        ("torch.jit.load('model.pt')", NotImplementedError),
        ("torch.jit.save(torch.jit.script(torch.nn.ReLU()), 'model.pt')", NotImplementedError),
        ("torch.jit.script(torch.nn.ReLU()).save('model.pt')", NotImplementedError),
        ("from torch.utils.cpp_extension import load; load('name', ['a.cpp'])", NotImplementedError),
        ("from torch.utils import cpp_extension; cpp_extension.CUDAExtension('name', [])", NotImplementedError),
        ("torch.ops.load_library('libtorchaudio.so')", OSError),
    ],
)
def test_what_needs_libtorch_says_so(call, error):
    with pytest.raises(error, match=r"this `torch` is rtensor, which cannot .*libtorch"):
        exec(call)


def test_the_accelerator_is_the_cpu_if_there_is_no_other():
    assert torch._C._get_accelerator() == torch.device("cuda" if torch.cuda.is_available() else "cpu")


def test_transformers_exporters_import():
    exporters = importlib.import_module("transformers.exporters.exporter_dynamo")
    sizes = exporters.get_auto_dynamic_shapes({"x": torch.ones(2)})
    assert sizes == {"x": {0: torch.export.Dim.AUTO}}
