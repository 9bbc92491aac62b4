"""Views."""

import math

import numpy as np

import rtensor as torch
from arrays import COMPLEX, WIDE_FLOAT

from .._draw import ANY, Input, tensors, with_dim, with_dims
from .._sample import Sample
from ._common import narrow, narrowing, selecting, sliced, view

MATRICES = tensors(ANY, least=2, most=4)


def conj(x):
    return np.asarray(x.conj(), x.dtype)


def squeeze(x, dims=None):
    dims = range(x.ndim) if dims is None else np.atleast_1d(dims)
    return x.squeeze(tuple(dim for dim in dims if x.shape[dim] == 1))


def flatten(x, start=0, end=-1):
    start, end = start % max(x.ndim, 1), end % max(x.ndim, 1) + 1
    return x.reshape(*x.shape[:start], math.prod(x.shape[start:end]), *x.shape[end:])


def unflatten(x, dim, sizes):
    return x.reshape(*x.shape[: dim % x.ndim], *sizes, *x.shape[dim % x.ndim + 1 :])


def unfold(x, dim, size, step):
    return sliced(np.lib.stride_tricks.sliding_window_view(x, size, dim), dim % x.ndim, None, None, step)


def as_strided(x, size, stride, offset):
    return np.lib.stride_tricks.as_strided(x[offset:], size, [step * x.itemsize for step in stride])


def reshaping(d):
    x = d.tensor()
    return x, d.choice([*x.shape[::-1], 1], [-1], [math.prod(x.shape)])


def reshaping_as(d):
    return (x := d.tensor()), d.sized(*x.shape[::-1])


def expanding(d):
    shape = d.shape()
    return Input(d.narrower(shape), ANY), shape


def expanding_as(d):
    x, shape = expanding(d)
    return x, d.sized(*shape)


def diagonals(d):
    return (x := d.tensor(2, 4)), d.integer(-2, 2), *d.dims(x, 2)


def unfolding(d):
    x, dim = d.lanes()
    return x, dim, d.integer(1, x.shape[dim]), d.integer(1, 3)


def striding(d):
    return d.sized(d.grown(40)), [d.size(), d.size()], [d.integer(0, 4), d.integer(0, 4)], d.integer(0, 3)


def two_dims(d):
    return (x := d.tensor(1)), d.dim(x), d.dim(x)


def new_dim(d):
    return (x := d.tensor()), d.dim(x, extra=1)


SAMPLES = [
    Sample("linalg_diagonal", tensors(least=2, offset=[1, -1]), np.linalg.diagonal, view=True),
    view("view", reshaping, np.reshape, strided=False),
    view("view_as", reshaping_as, lambda x, other: x.reshape(other.shape), strided=False),
    Sample("reshape", reshaping, np.reshape),
    Sample("reshape_as", reshaping_as, lambda x, other: x.reshape(other.shape)),
    Sample("ravel", tensors(), np.ravel),
    Sample("flatten", tensors(), flatten),
    Sample("flatten", lambda d: (d.tensor(3, 4), d.integer(0, 1), d.choice(1, 2, -1)), flatten),
    view("unflatten", lambda d: (d.sized(d.size(), 6, 2), d.choice(1, -2), d.choice([2, 3], [6, 1])), unflatten),
    view("squeeze", tensors(), squeeze),
    view("squeeze", with_dim(), squeeze),
    view("squeeze", with_dims(), squeeze),
    view("unsqueeze", new_dim, np.expand_dims),
    view("expand", expanding, np.broadcast_to),
    view("broadcast_to", expanding, np.broadcast_to),
    view("expand_as", expanding_as, lambda x, other: np.broadcast_to(x, other.shape)),
    view("permute", lambda d: (x := d.tensor(1, 4), d.dims(x, x.ndim)), np.transpose),
    view("transpose", two_dims, np.swapaxes),
    view("swapaxes", two_dims, np.swapaxes),
    view("movedim", two_dims, np.moveaxis),
    view("movedim", lambda d: (x := d.tensor(2, 4), d.dims(x, 2), d.dims(x, 2)), np.moveaxis),
    view("t", tensors(most=2), np.transpose),
    view("T", tensors(least=2, most=2), np.transpose),
    view("mT", MATRICES, lambda x: x.mT),
    view("mH", MATRICES, lambda x: conj(x.mT)),
    view("adjoint", MATRICES, lambda x: conj(x.mT)),
    view("H", tensors(least=2, most=2), lambda x: conj(x.T)),
    view("narrow", narrowing, narrow),
    view("select", selecting, lambda x, dim, index: np.asarray(x.take(index, dim))),
    view("diagonal", diagonals, np.diagonal),
    view("unfold", unfolding, unfold),
    view("as_strided", striding, as_strided, strided=False),
    view("conj", tensors(), conj),
    view("real", tensors(), np.real),
    Sample("imag", tensors(), np.imag, COMPLEX),
    view("view_as_real", tensors(), lambda x: np.stack([x.real, x.imag], -1), COMPLEX, strided=False),
    view("view_as_complex", lambda d: [d.sized(*d.shape(), 2)], lambda x: x @ [1, 1j], WIDE_FLOAT, strided=False),
    view("view", lambda d: (d.tensor(), torch.uint32), lambda x, dtype: x.view(np.uint32), (torch.int32,)),
    view("narrow", lambda d: (d.sized(5, d.size()), 0, np.array(d.integer(0, 3)), 2), narrow),
    view("slice_inverse", lambda d: [d.tensor(1)] * 2, lambda x, src: x, strided=False, order=0),
]
