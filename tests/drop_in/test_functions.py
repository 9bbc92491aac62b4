"""What PyTorch writes in Python is a Python function here too, and what libraries ask before they compute."""

import copy
import inspect
import pickle

import torch
from torch.nn import functional as F


def test_a_function_takes_attributes_and_survives_copying(monkeypatch):
    monkeypatch.setattr(F.relu, "initialiser", torch.nn.init.zeros_, raising=False)
    assert pickle.loads(pickle.dumps(F.relu)) is copy.deepcopy(F.relu) is F.relu
    assert F.relu(torch.tensor([-1.0, 2.0])).tolist() == [0, 2] and F.conv2d is torch.conv2d


def test_signatures():
    signatures = {name: inspect.signature(value) for name, value in vars(F).items() if inspect.isfunction(value)}
    assert str(signatures["dropout"]) == "(input, p=0.5, training=True, inplace=False)"
    assert "return_indices" in signatures["max_pool2d"].parameters
    assert str(inspect.signature(torch.meshgrid)) == "(*tensors, indexing=None)"
    assert torch.meshgrid.__kwdefaults__ == {"indexing": None}


def test_a_handler_gets_the_function_that_was_called():
    class Spy:
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            return func, kwargs

    assert F.relu(Spy()) == (F.relu, {"inplace": False})
    assert torch.meshgrid([Spy(), Spy()], indexing="xy") == (torch.meshgrid, {"indexing": "xy"})


def test_the_package_can_be_pickled_among_a_functions_globals():
    assert pickle.loads(pickle.dumps(torch)) is torch


def test_only_a_dual_tensor_has_a_tangent():
    forward_ad = torch.autograd.forward_ad
    primal, tangent = forward_ad.unpack_dual(x := torch.ones(1))
    assert primal is x and tangent is None
    with forward_ad.dual_level():
        assert forward_ad.unpack_dual(3 * forward_ad.make_dual(x, x)).tangent.item() == 3
