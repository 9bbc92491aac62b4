"""Fuzzes what we parse ourselves: checkpoints, einsum equations and device strings."""

import io
import pickle
import re
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from test_checkpoint import saved, with_entry

import rtensor as torch
from rtensor.serialization import _zip

many = settings(max_examples=settings.default.max_examples * 40)

_shared = torch.arange(6.0).view(2, 3)
CHECKPOINT = saved({"a": torch.nn.Parameter(_shared), "b": [_shared.t(), _shared.to_sparse()], "c": (b"x", {2}, 1j)})
PICKLE = zipfile.ZipFile(io.BytesIO(CHECKPOINT)).read("archive/data.pkl")


def mutations(original):
    def edited(rng):
        data = bytearray(original)
        for _ in range(rng.randint(1, 3)):
            at, new = rng.randrange(len(data)), rng.choice((1, 1, 1, 0, 4))
            data[at : at + rng.choice((new, new, 1))] = rng.randbytes(new)
        return bytes(data)

    return st.randoms(use_true_random=True).map(edited)


def load(checkpoint):
    return torch.load(io.BytesIO(checkpoint))


@many
@given(mutations(CHECKPOINT) | mutations(PICKLE).map(lambda data: with_entry(CHECKPOINT, "archive/data.pkl", data)))
def test_a_damaged_checkpoint_loads_or_is_refused(checkpoint):
    try:
        repr(load(checkpoint))
    except (RuntimeError, pickle.UnpicklingError) as error:
        assert str(error).startswith("load: ")


def test_a_pickle_cannot_ask_for_a_vast_table_or_array():
    assert load(with_entry(CHECKPOINT, "archive/data.pkl", b"\x80\x02Nr\xff\xff\xff\xff.")) is None
    with pytest.raises((RuntimeError, pickle.UnpicklingError), match="damaged"):
        load(with_entry(CHECKPOINT, "archive/data.pkl", b"\x80\x05\x96" + (1 << 36).to_bytes(8, "little") + b"."))


def test_what_lies_outside_tensors_is_limited_if_compressed(monkeypatch):
    monkeypatch.setattr(_zip, "MAX_INFLATED_BYTES", 1000)
    assert load(saved("x" * 2000)) == "x" * 2000
    assert load(with_entry(saved(torch.ones(2000)), "note", b"", zipfile.ZIP_DEFLATED)).sum().item() == 2000
    with pytest.raises(RuntimeError, match="at most 1000 compressed bytes outside tensors"):
        load(with_entry(saved("x" * 2000), "note", b"", zipfile.ZIP_DEFLATED))


TERMS = st.lists(st.sampled_from(["i", "j", "k", "I", "i", "j", "...", " "]), max_size=3).map("".join)


@many
@given(st.lists(TERMS, min_size=1, max_size=3), st.none() | TERMS, st.text(".,->é1\0", max_size=1), st.data())
def test_an_equation_means_what_it_does_to_numpy(terms, output, noise, data):
    equation = ",".join(terms) + ("" if output is None else f"->{output}")
    at = data.draw(st.integers(0, 3 * len(equation)))
    equation = equation[:at] + noise + equation[at:] if at <= len(equation) else equation
    ranks = [len(term.replace("...", ".").replace(" ", "")) for term in terms]
    arrays = [np.arange(2**rank).reshape([2] * rank) + i for i, rank in enumerate(ranks)]
    try:
        expected = np.einsum(equation, *arrays).tolist()
    except ValueError:
        expected = None
    try:
        found = torch.einsum(equation, *map(torch.tensor, arrays)).tolist()
    except (RuntimeError, ValueError) as error:
        assert "einsum" in str(error)
        found = None
    # PyTorch sums over an ellipsis that the output lacks, which NumPy refuses; C strings end at a zero.
    sums_ellipsis = "..." in equation.partition("->")[0] and "..." not in (output or "") and "->" in equation
    assert found == expected or (sums_ellipsis and expected is None) or ("\0" in equation and found is None)


@many
@given(st.lists(st.sampled_from(["cpu", "cuda", ":", ":", "0", "1", "-", "+", " ", "9" * 20]) | st.text(max_size=1)))
def test_a_device_string_is_read_exactly_or_refused(parts):
    text = "".join(parts)
    try:
        device = torch.device(text)
    except RuntimeError:
        assert not re.fullmatch("cpu|cuda(:[01])?", text)
    else:
        assert str(device) == text or (text, str(device)) == ("cpu:0", "cpu")


@pytest.mark.parametrize("text", ["cuda:+1", "cuda:01", "cuda:", "cuda:1 ", "cuda:-1", "cuda:1:1", "CUDA"])
def test_near_misses_of_a_device_are_refused(text):
    with pytest.raises(RuntimeError, match="expected"):
        torch.device(text)
