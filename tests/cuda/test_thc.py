"""THC's functions run on the GPU, with the CPU's results."""

import pytest

import rtensor as torch
import rtensor.thc.int as thc

CALLS = {
    "fill": lambda x: [7],
    "zero": lambda x: [],
    "zeros": lambda x: [[2, 3]],
    "zerosLike": lambda x: [x],
    "ones": lambda x: [[4]],
    "onesLike": lambda x: [x],
    "reshape": lambda x: [x, [20, 30]],
    "cat": lambda x: [x, x[:, :3], -1],
    "catArray": lambda x: [[x, x[:0], x], 3, 0],
    "nonzero": lambda x: [x],
    "tril": lambda x: [x, 2],
    "triu": lambda x: [x, -1],
    "diag": lambda x: [x[0], -2],
    "eye": lambda x: [5, 7],
    "range": lambda x: [2**31 - 300, 2**31 + 300, 2],
    "arange": lambda x: [9, -9, -3],
}


def matrix():
    return (torch.arange(600, dtype=torch.int32) % 7).reshape(20, 30).t()


def result(name, x):
    out = torch.ones(3, 2, dtype=torch.int64 if name == "nonzero" else torch.int32, device=x.device)
    getattr(thc, f"c_{name}")(None, out, *CALLS[name](x))
    return out


@pytest.mark.parametrize("name", CALLS)
def test_results_match_and_stay_on_the_gpu(name, emulator_if_any):
    x = matrix().cuda()
    if emulator_if_any:
        emulator_if_any.counts()
    out = result(name, x)
    if emulator_if_any:
        counts = emulator_if_any.counts()
        assert counts.uploads == 0 and counts.largest_download <= 8
    assert out.is_cuda and out.tolist() == result(name, matrix()).tolist()


def test_trace():
    assert thc.c_trace(None, matrix().cuda() + (2**31 - 7)) == int(matrix().trace()) + 20 * (2**31 - 7)


def test_an_output_on_another_device_is_refused_unchanged():
    out = torch.ones(2, dtype=torch.int32)
    with pytest.raises(RuntimeError, match="tril: expected all tensors on one device"):
        thc.c_tril(None, out, matrix().cuda(), 0)
    assert out.tolist() == [1, 1]
