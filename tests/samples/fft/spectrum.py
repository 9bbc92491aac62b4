"""Discrete Fourier transforms."""

from scipy import fft

from arrays import COMPLEX, FLOAT, WIDE_FLOAT

from .._common import typed
from .._draw import UNIT, tensors
from .._sample import Sample

NORMS = (None, "ortho", "forward")


def signal(d):
    return d.sized(0 if d.empty else d.grown(2), d.grown(d.choice(3, 4)), d.grown(d.choice(5, 2, 6)), domain=UNIT)


def along_one(d):
    return signal(d), d.choice(None, d.grown(4), d.grown(7)), d.choice(-1, 1), d.choice(*NORMS)


def along_two(d):
    sizes = d.choice(None, [4, 3], [2, 8])
    return signal(d), sizes and [*map(d.grown, sizes)], d.choice([-2, -1], [2, 1]), d.choice(*NORMS)


def transforms(name, dtypes):
    shapes = {"": along_one, "2": along_two, "n": along_two}
    return [
        Sample(f"fft_{name}{suffix}", strategy, getattr(fft, name + suffix), dtypes, slack=8)
        for suffix, strategy in shapes.items()
    ]


def spacing(d):
    return d.grown(d.choice(5, 4, 1)), d.choice(1.0, 0.25)


SAMPLES = [
    *(sample for name in ("fft", "ifft", "irfft", "hfft") for sample in transforms(name, WIDE_FLOAT + COMPLEX)),
    *(sample for name in ("rfft", "ihfft") for sample in transforms(name, WIDE_FLOAT)),
    Sample("fft_fftfreq", typed(spacing), fft.fftfreq, FLOAT),
    Sample("fft_rfftfreq", typed(spacing), fft.rfftfreq, FLOAT),
    Sample("fft_fftshift", tensors(least=1, dim=[-1]), lambda x, dim=None: fft.fftshift(x, dim)),
    Sample("fft_ifftshift", tensors(least=1, dim=[-1]), lambda x, dim=None: fft.ifftshift(x, dim)),
]
