"""Round trips through `stft`, and the forms of it that have only a mangled name."""

import numpy as np
import pytest

import rtensor as torch
from gradients import check_gradients
from rtensor import native


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.complex128])
@pytest.mark.parametrize(("n_fft", "width"), [(400, 400), (509, 300), (64, 33)])
def test_istft_undoes_stft(n_fft, width, dtype):
    x = torch.randn(2, 3000, dtype=dtype)
    framing = (n_fft, width // 3, width, torch.hann_window(width, dtype=x.real.dtype))
    spectra = x.stft(*framing, return_complex=True)
    torch.testing.assert_close(spectra.istft(*framing, length=3000, return_complex=dtype.is_complex), x)


def test_istft_differentiates_its_window():
    inputs = [torch.randn(4, 5, dtype=torch.complex128), torch.hamming_window(6, dtype=torch.float64)]
    check_gradients(lambda x, window: [x.istft(6, 2, window=window)], inputs, np.random.default_rng(0), 2)


def test_istft_pads_to_the_length():
    with pytest.warns(UserWarning, match="the rest is zeros"):
        assert torch.ones(3, 2, dtype=torch.complex64).istft(4, 2, length=9)[4:].tolist() == [0] * 5


def test_a_window_can_start_with_the_signal():
    x = torch.arange(1.0, 10)
    sums = x.stft(8, 2, 3, center=False, return_complex=True, align_to_window=True)[0].real
    torch.testing.assert_close(sums, x.unfold(0, 3, 2).sum(1))


def test_the_mangled_forms_use_pairs_of_reals():
    x = torch.randn(12)
    pairs = native.tensor_stft_llltbbb(x, 4, 2, None, None, False, None, None)
    assert torch.equal(torch.view_as_complex(pairs), x.stft(4, 2, center=False, return_complex=True))
    torch.testing.assert_close(
        native.tensor_istft_llltbbblb(pairs, 4, 2, None, None, False, False, None, None, False), x
    )


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x.stft(4),
        lambda x: x.stft(2**63 - 1, return_complex=True),
        lambda x: x.stft(2**63 - 1, pad_mode="constant", return_complex=True),
        lambda x: x.stft(4, pad_mode="mirror", return_complex=True),
        lambda x: x.stft(4, -(2**63), return_complex=True),
        lambda x: x.view(3, 2, 2).istft(4),
        lambda x: (x * 1j).view(3, 4).istft(4, window=torch.zeros(4)),
        lambda x: (x * 1j).view(3, 4).istft(4, length=2**63 - 1),
        lambda x: torch.hann_window(-1),
        lambda x: torch.hann_window(4, dtype=torch.int64),
    ],
)
@pytest.mark.filterwarnings("ignore:the frames cover less")
def test_bad_arguments(call):
    with pytest.raises(RuntimeError):
        call(torch.ones(12))


@pytest.mark.parametrize("name", ["rfft", "ihfft"])
@pytest.mark.parametrize(("given", "n"), [(0, 4), (1, 2), (5, 6), (6, 7), (9, 4), (7, 64)])
@pytest.mark.parametrize("dim", [0, 1])
def test_a_real_signal_is_cut_or_padded(name, given, n, dim):
    x = torch.randn(3, given, dtype=torch.float64).movedim(1, dim)
    padded = np.pad(x.numpy(), [(0, n * (axis == dim)) for axis in range(2)])
    transform = getattr(torch.fft, name)
    np.testing.assert_allclose(transform(x, n, dim).numpy(), getattr(np.fft, name)(padded, n, dim), atol=1e-13)
    assert torch.autograd.gradcheck(lambda x: transform(x, n, dim), x.requires_grad_(), check_forward_ad=True)
