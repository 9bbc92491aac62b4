"""Window functions."""

import numpy as np
from scipy.signal import windows

from arrays import FLOAT

from .._common import typed
from .._draw import TESTED
from .._sample import Sample
from ._common import LENGTHS


def window_sample(name, alpha):
    return Sample(
        name,
        lambda d: (d.grown(d.choice(0, *LENGTHS)), d.flag(), {"dtype": TESTED}),
        lambda length, periodic: windows.general_hamming(length, alpha, sym=not periodic),
        FLOAT,
    )


SAMPLES = [
    window_sample("hann_window", 0.5),
    window_sample("hamming_window", 0.54),
    Sample(
        "blackman_window",
        typed(lambda d: (d.size(), d.flag())),
        lambda n, periodic: np.blackman(n + (periodic and n > 1))[:n],
        FLOAT,
    ),
    Sample(
        "bartlett_window",
        typed(lambda d: (d.size(), d.flag())),
        lambda n, periodic: windows.bartlett(n, sym=not periodic),
        FLOAT,
    ),
    Sample(
        "kaiser_window",
        typed(lambda d: (d.size(), d.flag(), d.choice(0.0, 3.0, 12.0))),
        lambda n, periodic, beta: windows.kaiser(n, beta, sym=not periodic),
        FLOAT,
    ),
]
