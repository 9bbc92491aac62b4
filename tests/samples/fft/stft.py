"""The short-time Fourier transform and its inverse."""

import numpy as np

from arrays import COMPLEX, INEXACT

from .._draw import UNIT
from .._sample import Sample
from ._common import LENGTHS

PADDING = {"reflect": "reflect", "constant": "constant", "replicate": "edge", "circular": "wrap"}
SLACK = 8


def padded_window(window, width, n_fft):
    before = (n_fft - width) // 2
    return np.pad(np.ones(width) if window is None else window, (before, n_fft - width - before))


def stft(x, n_fft, hop, width, window, center=True, pad_mode="reflect", normalized=False, onesided=None, **ignored):
    if center:
        x = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(n_fft // 2,) * 2], PADDING[pad_mode])
    frames = np.lib.stride_tricks.sliding_window_view(x, n_fft, -1)[..., ::hop, :] * padded_window(window, width, n_fft)
    transform = np.fft.fft if np.iscomplexobj(x) or onesided is False else np.fft.rfft
    return transform(frames, norm="ortho" if normalized else None).swapaxes(-1, -2)


def istft(spectra, n_fft, hop, width, window, center=True, normalized=False, length=None, return_complex=False):
    if not spectra.size:
        raise ValueError("no frames")
    transform = np.fft.ifft if return_complex else np.fft.irfft
    frames = transform(spectra, n_fft, -2, "ortho" if normalized else None)
    window, count = padded_window(window, width, n_fft), frames.shape[-1]
    signal = np.zeros((*frames.shape[:-2], n_fft + hop * (count - 1)), frames.dtype)
    envelope = np.zeros(signal.shape[-1], window.dtype)
    for i in range(count):
        signal[..., i * hop : i * hop + n_fft] += frames[..., i] * window
        envelope[i * hop : i * hop + n_fft] += window**2
    margin = n_fft // 2 * center
    return (signal / envelope)[..., margin : margin + length if length else len(envelope) - margin]


def signals(d):
    n_fft = d.grown(d.choice(*LENGTHS))
    width = d.integer(1, n_fft)
    x = d.sized(*d.choice((d.size(),), ()), n_fft + d.grown(d.grown(d.integer(0, 12))), domain=UNIT)
    options = d.options(center=[False], pad_mode=list(PADDING), normalized=[True], onesided=[False])
    window = d.choice(d.sized(width, domain=UNIT), None)
    return x, n_fft, d.grown(d.integer(1, 5)), width, window, options | {"return_complex": True}


def spectra(d):
    n_fft, is_complex = d.grown(d.choice(*LENGTHS)), d.flag()
    bins = n_fft if is_complex or d.flag() else n_fft // 2 + 1
    x = d.sized(*d.choice((d.size(),), ()), bins, d.grown(d.integer(2, 5)), domain=UNIT)
    options = d.options(center=[False], normalized=[True], length=[2]) | {"return_complex": is_complex}
    return x, n_fft, d.integer(1, n_fft), n_fft, None, options


SAMPLES = [
    Sample("stft", signals, stft, INEXACT, slack=SLACK),
    Sample("istft", spectra, istft, COMPLEX, slack=SLACK),
]
