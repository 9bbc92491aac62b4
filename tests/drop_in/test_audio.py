"""The operators that stand for torchaudio's compiled libraries."""

import numpy as np
import pytest
import torch
from scipy import signal


@pytest.fixture(autouse=True)
def loaded():
    for name in ("_torchaudio", "libtorchaudio"):
        torch.ops.load_library(f"torchaudio/lib/{name}.so")


@pytest.mark.parametrize("length", [1, 256, 700])
@pytest.mark.parametrize("denominators", [[[1.0]], [[1, -0.5, 0.1], [1, -1.9, 0.95]], [[1] + [0.002] * 300]])
def test_the_feedback_of_a_filter_is_scipys(length, denominators):
    a = np.array(denominators)
    x, order = np.random.default_rng(0).normal(size=(3, len(a), length)), a.shape[1] - 1
    padded = torch.zeros(3, len(a), order + length, dtype=torch.float64)
    torch.ops.torchaudio._lfilter_core_loop(torch.tensor(x), torch.tensor(a).flip(1), padded)
    for channel, denominator in enumerate(a):
        np.testing.assert_allclose(padded[:, channel, order:], signal.lfilter([1], denominator, x[:, channel]))


def test_overdrive_takes_out_the_constant_part():
    clean, shaped = np.random.default_rng(0).normal(size=(2, 3, 600))
    output, rest = torch.zeros(3, 600, dtype=torch.float64), torch.zeros(3, dtype=torch.float64)
    torch.ops.torchaudio._overdrive_core_loop(torch.tensor(clean), torch.tensor(shaped), rest, rest, output)
    np.testing.assert_allclose(output, 0.5 * clean + 0.75 * signal.lfilter([1, -1], [1, -0.995], shaped))


def test_what_has_no_replacement_names_libtorch():
    tensors = [torch.ones(1)] * 4
    with pytest.raises(NotImplementedError, match="libtorch"):
        torch.ops.torchaudio.forced_align(*tensors, 0)
    with pytest.raises(NotImplementedError, match="libtorch"):
        torch.ops.torchaudio.rnnt_loss_forward(*tensors, 0, -1.0, True)
    with pytest.raises(OSError, match="libtorch"):
        torch.ops.load_library("torchaudio/lib/torchaudio_prefixctc.so")
