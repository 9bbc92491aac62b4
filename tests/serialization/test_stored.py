"""Files of earlier formats still open whole, and new pickles name no private module."""

import importlib
import inspect
import io
import pickle
import pkgutil
import typing
from pathlib import Path

import pytest

import rtensor as torch
import stored_objects
from processes import output_of
from rtensor import safetensors
from stored_objects import behaviour, facts, started, steps, wave

FOLDER = Path(__file__).parents[1] / "stored" / "version1"


def opened(name):
    return torch.load(FOLDER / name) if name.endswith(".pt") else pickle.loads((FOLDER / name).read_bytes())


def names_in(pickled):
    found = set()

    class Spy(pickle.Unpickler):
        def find_class(self, module, name):
            found.add((module, name))
            return super().find_class(module, name)

    Spy(io.BytesIO(pickled)).load()
    return found


def is_private(module):
    return module.startswith("rtensor") and "._" in module


@pytest.mark.parametrize("name", ["tensors.pt", "tensors.pkl"])
def test_tensors(name):
    tensors, expected = opened(name)
    assert {key: facts(x) for key, x in tensors.items()} == expected


def test_a_checkpoint_whose_storages_are_not_aligned_can_be_mapped():
    tensors, expected = torch.load(FOLDER / "tensors.pt", mmap=True)
    assert {key: facts(x) for key, x in tensors.items()} == expected
    assert tensors["base"].data_ptr() % 4 == 0 and not tensors["base"].zero_().any() and not tensors["part"].any()


def test_safetensors():
    path = FOLDER / "tensors.safetensors"
    assert {key: facts(x) for key, x in safetensors.load_file(path).items()} == safetensors.metadata(path)


@pytest.mark.parametrize("name", stored_objects.modules())
def test_a_module_computes_as_it_did_and_has_todays_state(name):
    modules, expected = opened("modules.pkl")
    module, fresh = modules[name], stored_objects.modules()[name]
    assert behaviour(module) == pytest.approx(expected[name], abs=1e-5)
    assert repr(module) == repr(fresh) and list(module.state_dict()) == list(fresh.state_dict())
    for part in module.modules():
        assert not vars(part).keys() & {*part._parameters, *part._buffers, *part._modules}
    assert not [path for path, _ in names_in(pickle.dumps(module)) if is_private(path)]
    module.double().train()(wave(2, 4, 4).double())


def test_a_modules_hooks_and_handles():
    model, x = opened("modules.pkl")[0]["hooked"], torch.zeros(4)
    model.load_state_dict({"shift": torch.ones(4)})
    assert model.was_loaded and model(x).tolist() == [4] * 4
    model.handle.remove()
    assert model(x).tolist() == [3] * 4


def test_other_objects():
    (found, entropies), fresh = opened("others.pkl"), stored_objects.others()
    assert [each.entropy().sum().item() for each in found["distributions"]] == pytest.approx(entropies)
    assert all(each.log_prob(each.sample()).isfinite().all() for each in found["distributions"])
    assert all(repr(found[key]) == repr(fresh[key]) for key in ["parts", "keys", "results", "functions"])
    assert found["scaler"].scale(torch.ones(1)).item() == 8 and found["subset"][0][0] == wave(3)[2]


def test_functions_that_a_dataset_may_hold():
    assert pickle.loads(b"crtensor._checkpoint.reading\nload\n.") is torch.load
    assert pickle.loads(b"crtensor.utils.data._collate\ndefault_collate\n.") is torch.utils.data.default_collate


def test_training_goes_on():
    run, expected = opened("training.pkl")
    assert steps(run, 3) == pytest.approx(expected)
    ((weight, *states), expected), run = opened("training.pt"), started(0)
    run[0].detach().copy_(weight.detach())
    for part, state in zip(run[1:], states, strict=True):
        part.load_state_dict(state)
    assert steps(run, 3) == pytest.approx(expected)


def test_a_generator_goes_on():
    generator, expected = opened("generator.pkl")
    assert torch.rand(4, generator=generator).tolist() == expected


def test_the_files_outlast_the_private_modules_that_they_name():
    code = f"""if True:
        import pickle
        modules, training = (pickle.load(open(f"{FOLDER}/{{name}}.pkl", "rb")) for name in ["modules", "training"])
        print(modules[0]["chain"][0], type(training[0][1]).__module__, type(training[0][2]).__module__)"""
    layer = "Linear(in_features=4, out_features=4, bias=True)"
    assert output_of(code) == f"{layer} rtensor.optim.adamw rtensor.optim.lr_scheduler"


@pytest.mark.parametrize("name", [path.name for path in sorted(FOLDER.glob("*.pkl"))])
def test_a_new_pickle_names_no_private_module(name):
    names = names_in(pickle.dumps(stored_objects.contents()[name]))
    assert names and not [(module, name) for module, name in names if is_private(module)]


def test_every_public_class_has_a_public_path():
    packages = [each.name for each in pkgutil.walk_packages(torch.__path__, "rtensor.") if each.ispkg]
    packages = [name for name in packages if not is_private(name)]
    for package in map(importlib.import_module, ["rtensor", *packages]):
        for name in dir(package):
            if not name.startswith("_") and isinstance(value := getattr(package, name), type):
                assert not is_private(value.__module__) and pickle.loads(pickle.dumps(value)) is value


def test_a_public_class_still_has_type_hints():
    assert typing.get_type_hints(torch.nn.Linear)["_buffers"] == dict[str, torch.Tensor | None]


@pytest.mark.parametrize(
    "package", ["nn", "nn.utils", "optim", "optim.lr_scheduler", "distributions", "autograd", "amp"]
)
def test_a_class_is_defined_in_the_module_that_it_names(package):
    members = vars(importlib.import_module(f"rtensor.{package}"))
    classes = [value for value in members.values() if isinstance(value, type)]
    for cls in (cls for cls in classes if cls.__module__.startswith("rtensor.")):
        assert f"class {cls.__name__}" in inspect.getsource(cls)
