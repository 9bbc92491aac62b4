"""Runs one piece of code on rtensor and on PyTorch, and compares what comes out."""

from collections.abc import Mapping

import numpy as np
import torch

import rtensor


def _check(ours, theirs, tolerance, path):
    if isinstance(theirs, torch.Tensor):
        assert isinstance(ours, rtensor.Tensor), path
        assert str(ours.dtype).replace("rtensor", "torch") == str(theirs.dtype), path
        ours, theirs = torch.from_dlpack(ours.detach().resolve_conj().clone()), theirs.detach()
        is_inexact = theirs.is_floating_point() or theirs.is_complex()
        magnitudes = theirs[theirs.isfinite()].abs() if is_inexact else torch.zeros(0)
        allowed = tolerance * magnitudes.max().item() if magnitudes.numel() else 0
        torch.testing.assert_close(ours, theirs, rtol=0, atol=allowed, equal_nan=True, msg=lambda why: f"{path}: {why}")
    elif isinstance(theirs, Mapping):
        assert list(ours) == list(theirs), path
        for key in theirs:
            _check(ours[key], theirs[key], tolerance, f"{path}[{key!r}]")
    elif isinstance(theirs, list | tuple):
        assert len(ours) == len(theirs), path
        for position, pair in enumerate(zip(ours, theirs, strict=True)):
            _check(*pair, tolerance, f"{path}[{position}]")
    elif isinstance(theirs, float):
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, err_msg=path)
    else:
        assert ours == theirs, path


def agree(program, tolerance=1e-5):
    """`program` takes the library. Each tensor's error is measured against its greatest finite magnitude."""
    _check(program(rtensor), program(torch), tolerance, "result")


def noise(library, *shape, seed=0, dtype="float32"):
    """The same normal deviates in either library."""
    return library.tensor(np.random.default_rng(seed).normal(size=shape).astype(dtype))
