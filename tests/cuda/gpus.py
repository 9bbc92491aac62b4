"""What the tests of the runtime share."""

import pytest

import rtensor as torch

two_gpus = pytest.mark.skipif(torch.cuda.device_count() < 2, reason="there is no second GPU")


def ramp(size=6, device="cuda"):
    """The floats from 0, which a kernel that is only queued will write."""
    return torch.arange(float(size), device=device)


def traffic(emulator):
    """The uploads, downloads and waits since the counts were last read."""
    counts = emulator.counts()
    return counts.uploads, counts.downloads, counts.waits
