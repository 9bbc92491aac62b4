"""Random sequences of TH's calls on tensors that share storage, against a model made of Python lists."""

import itertools
import math
from dataclasses import dataclass, replace

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

import rtensor as torch
import rtensor.th.long as th

SLOTS = 3
SLOT, DIM, SMALL = st.integers(0, SLOTS - 1), st.sampled_from([0, 1, 0, 2, -1]), st.sampled_from([1, 2, 0, 3, -1])
SIZES = st.lists(st.sampled_from([2, 3, 1, 2, 0, -1]), max_size=3)
# A cell that growth added may hold anything.
UNKNOWN = None


class Refused(Exception):
    pass


def require(condition):
    if not condition:
        raise Refused


@dataclass(frozen=True)
class Model:
    cells: list
    offset: int = 0
    dims: tuple = ()
    """A size and a stride for each."""

    def indices(self):
        return list(itertools.product(*[range(size) for size, _ in self.dims])) if self.dims else []

    def place(self, index):
        return self.offset + sum(at * stride for at, (_, stride) in zip(index, self.dims, strict=True))

    def values(self):
        return [self.cells[self.place(index)] for index in self.indices()]

    def with_dim(self, dim, *entries, skipped=0):
        require(0 <= dim < len(self.dims))
        dims = (*self.dims[:dim], *entries, *self.dims[dim + 1 :])
        return Model(self.cells, self.offset + skipped * self.dims[dim][1], dims)

    def dim(self, dim):
        require(0 <= dim < len(self.dims))
        return self.dims[dim]

    def resized(self, sizes, strides):
        wanted = list(itertools.takewhile(lambda dim: dim[0] > 0, zip(sizes, strides, strict=True)))
        is_same = len(wanted) == len(self.dims) and all(
            size == old[0] and (stride < 0 or stride == old[1])
            for (size, stride), old in zip(wanted, self.dims, strict=True)
        )
        dims = ()
        for size, stride in reversed(wanted):
            dims = ((size, stride if stride >= 0 else math.prod(dims[0]) if dims else 1), *dims)
        result = self if is_same else replace(self, dims=dims)
        needed = max(map(result.place, result.indices()), default=-1) + 1
        result.cells.extend([UNKNOWN] * (needed - len(result.cells)))
        return result


class SharedTensors(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        cells = list(range(12))
        first = torch.tensor(cells)
        self.tensors = [first, first.view(3, 4), th.c_new_()]
        self.models = [Model(cells, 0, ((12, 1),)), Model(cells, 0, ((3, 4), (4, 1))), Model([])]
        self.fresh = itertools.count(100)

    def step(self, name, slot, predict, *arguments):
        """The call must be refused exactly when the model refuses it."""
        call = getattr(th, f"c_{name}_")
        try:
            self.models[slot] = predict()
        except Refused:
            with pytest.raises((RuntimeError, IndexError)):
                call(self.tensors[slot], *arguments)
        else:
            call(self.tensors[slot], *arguments)

    @rule(slot=SLOT, sizes=SIZES)
    def resize(self, slot, sizes):
        self.step("resize", slot, lambda: self.models[slot].resized(sizes, [-1] * len(sizes)), sizes, None)

    @rule(slot=SLOT, source=SLOT, offset=SMALL, sizes=SIZES, data=st.data())
    def set_storage(self, slot, source, offset, sizes, data):
        strides = [data.draw(SMALL) for _ in sizes]

        def predict():
            require(offset >= 0)
            return Model(self.models[source].cells, offset, self.models[slot].dims).resized(sizes, strides)

        self.step("setStorage", slot, predict, th.c_storage_(self.tensors[source]), offset, sizes, strides)

    @rule(slot=SLOT, source=SLOT)
    def set(self, slot, source):
        self.step("set", slot, lambda: self.models[source], self.tensors[source])

    @rule(slot=SLOT, source=SLOT, dim=DIM, first=SMALL, count=SMALL)
    def narrow(self, slot, source, dim, first, count):
        def predict():
            size, stride = self.models[source].dim(dim)
            require(first >= 0 and 1 <= count <= size - first)
            return self.models[source].with_dim(dim, (count, stride), skipped=first)

        self.step("narrow", slot, predict, self.tensors[source], dim, first, count)

    @rule(slot=SLOT, dim=DIM, index=SMALL)
    def select(self, slot, dim, index):
        def predict():
            model = self.models[slot]
            require(len(model.dims) > 1 and 0 <= index < model.dim(dim)[0])
            return model.with_dim(dim, skipped=index)

        self.step("select", slot, predict, None, dim, index)

    @rule(slot=SLOT, source=SLOT, a=DIM, b=DIM)
    def transpose(self, slot, source, a, b):
        model = self.models[source]
        arguments = self.tensors[source], a, b
        self.step("transpose", slot, lambda: model.with_dim(a, model.dim(b)).with_dim(b, model.dim(a)), *arguments)

    @rule(slot=SLOT, dim=DIM, window=SMALL, step=SMALL)
    def unfold(self, slot, dim, window, step):
        def predict():
            size, stride = self.models[slot].dim(dim)
            require(1 <= window <= size and step >= 1)
            windows = self.models[slot].with_dim(dim, ((size - window) // step + 1, stride * step))
            return replace(windows, dims=(*windows.dims, (window, stride)))

        if len(self.models[slot].dims) < 4:
            self.step("unfold", slot, predict, None, dim, window, step)

    @rule(slot=SLOT, choice=st.integers(0, 99), modern=st.booleans())
    def write(self, slot, choice, modern):
        model, tensor, value = self.models[slot], self.tensors[slot], next(self.fresh)
        if indices := model.indices():
            index = indices[choice % len(indices)]
            model.cells[model.place(index)] = value
            tensor[index].fill_(value) if modern else getattr(th, f"c_set{len(index)}d_")(tensor, *index, value)

    @rule(slot=SLOT, source=SLOT)
    def clone(self, slot, source):
        model = self.models[source]
        sizes = [size for size, _ in model.dims]
        self.models[slot] = Model(model.values()).resized(sizes, [-1] * len(sizes))
        self.tensors[slot] = th.c_newClone_(self.tensors[source])

    @invariant()
    def tensors_match_their_models(self):
        for tensor, model in zip(self.tensors, self.models, strict=True):
            dims = tuple(zip(th.c_newSizeOf_(tensor).tolist(), th.c_newStrideOf_(tensor).tolist(), strict=True))
            storage = th.c_storage_(tensor)
            assert (dims, th.c_storageOffset_(tensor), storage.size()) == (model.dims, model.offset, len(model.cells))
            for found, expected in [(storage.tolist(), model.cells), (tensor.reshape(-1).tolist(), model.values())]:
                assert all(known in (UNKNOWN, value) for value, known in zip(found, expected, strict=True))


TestSharedTensors = SharedTensors.TestCase
TestSharedTensors.settings = settings(max_examples=8 * settings.default.max_examples, stateful_step_count=30)
