"""Sharing GPU memory through DLPack and the CUDA array interface."""

import ctypes
import weakref

import numpy as np
import pytest
from gpus import ramp, two_gpus

import rtensor as torch
from arrays import ALL

CPU, CUDA, PINNED = 1, 2, 3
VALUES = [0, 1, 2, 3, 4, 5]


class Described:
    """Another library's array, with only the CUDA array interface."""

    def __init__(self, tensor, **changes):
        self.tensor = tensor
        self.__cuda_array_interface__ = tensor.__cuda_array_interface__ | changes


def through_interface(tensor):
    return torch.as_tensor(Described(tensor))


def through_capsule(tensor):
    return torch.from_dlpack(tensor.__dlpack__())


ROUND_TRIPS = [through_interface, through_capsule, torch.from_dlpack]


@pytest.mark.parametrize("device", [0, pytest.param(1, marks=two_gpus)])
@pytest.mark.parametrize("trip", ROUND_TRIPS)
def test_a_round_trip_shares_memory(trip, device):
    for dtype in set(ALL) - {torch.bfloat16 if trip is through_interface else None}:
        grid = torch.arange(24).view(4, 6).to(dtype).to(device)
        for tensor in (grid, grid[1:, ::2].T, grid[1, 2], grid[1].expand(2, 6)):
            twin = trip(tensor)
            assert (twin.device, twin.dtype, twin.shape) == (tensor.device, dtype, tensor.shape)
            assert (twin.data_ptr(), twin.stride()) == (tensor.data_ptr(), tensor.stride())
    assert twin.tolist() == tensor.tolist()


@pytest.mark.parametrize("trip", ROUND_TRIPS)
def test_empty_tensors(trip):
    twin = trip(torch.empty(2, 0, device="cuda"))
    assert twin.is_cuda and (twin + 1).tolist() == [[], []]


def test_the_interface_that_we_give():
    x = ramp().view(2, 3)
    expected = {"version": 3, "typestr": "<f4", "shape": (2, 3), "strides": None, "stream": 1}
    assert x.__cuda_array_interface__ == expected | {"data": (x.data_ptr(), False)}
    assert x.T.__cuda_array_interface__["strides"] == (4, 12) and x[1:1].__cuda_array_interface__["data"][0] == 0
    assert x.bool().__cuda_array_interface__["typestr"] == "|b1"
    for lossy in ((x * 1j).conj(), x.requires_grad_()):
        with pytest.raises(RuntimeError, match="__cuda_array_interface__: expected"):
            Described(lossy)


def test_constructors_take_the_interface():
    x = ramp()
    assert torch.asarray(Described(x), copy=False).data_ptr() == x.data_ptr()
    copies = [torch.tensor(Described(x)), torch.as_tensor(Described(x), torch.int8)]
    copies += [torch.asarray(Described(x), copy=True), torch.asarray(Described(x), device="cpu")]
    x.zero_()
    assert [(copy.is_cuda, copy.tolist()) for copy in copies] == [(True, VALUES)] * 3 + [(False, VALUES)]


def test_an_import_keeps_its_owner():
    owner = Described(ramp())
    watcher, view = weakref.ref(owner), torch.as_tensor(owner)[4:]
    del owner
    assert watcher() is not None and view.tolist() == [4, 5]
    del view
    assert watcher() is None


def test_read_only_memory_stays_so():
    x = ramp()
    twin = torch.as_tensor(Described(x, data=(x.data_ptr(), True)))
    for tensor in (twin, through_interface(twin), torch.from_dlpack(twin)):
        with pytest.raises(RuntimeError, match="read-only"):
            tensor.add_(1)
    assert x.tolist() == VALUES


def test_negative_strides_are_copied():
    x = ramp()
    backwards = Described(x, data=(x[5:].data_ptr(), False), strides=(-4,))
    assert torch.as_tensor(backwards).tolist() == VALUES[::-1]
    with pytest.raises(ValueError, match="copy=False"):
        torch.asarray(backwards, copy=False)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"typestr": ">f4"}, TypeError, "little-endian"),
        ({"typestr": "<V2"}, TypeError, "dtype"),
        ({"typestr": ""}, TypeError, "dtype"),
        ({"data": None}, TypeError, "data"),
        ({"data": (0, False)}, RuntimeError, "memory on a GPU"),
        ({"shape": "6"}, TypeError, "shape"),
        ({"shape": (-1,)}, RuntimeError, "-1"),
        ({"shape": (1 << 50,)}, ValueError, "memory of cuda:0"),
        ({"strides": (6,)}, ValueError, "multiples of 4"),
        ({"strides": (4, 4)}, ValueError, "1 strides"),
        ({"strides": (-(1 << 62),)}, (ValueError, RuntimeError), "expected"),
        ({"mask": object()}, ValueError, "mask"),
        ({"stream": -1}, ValueError, "stream"),
        ({"stream": 7}, ValueError, "stream"),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_a_bad_interface_is_refused(changes, error, message):
    with pytest.raises(error, match=f"as_tensor: __cuda_array_interface__: .*{message}"):
        torch.as_tensor(Described(ramp(), **changes))


def test_unaligned_memory_is_refused():
    x = ramp()
    with pytest.raises(ValueError, match="aligned to 4 bytes"):
        torch.as_tensor(Described(x, data=(x.data_ptr() + 2, False), shape=(2,)))


def test_dlpack_moves_and_copies_when_asked():
    x, host = ramp(), ramp(device="cpu")
    assert x.__dlpack_device__() == (CUDA, 0)
    copies = [x.__dlpack__(copy=True), x.__dlpack__(dl_device=(CPU, 0)), host.__dlpack__(dl_device=(CUDA, 0), stream=1)]
    copies = [*map(torch.from_dlpack, copies), torch.from_dlpack(x, device="cpu"), torch.from_dlpack(x, copy=True)]
    assert np.from_dlpack(x, device="cpu").tolist() == VALUES
    x.zero_(), host.zero_()
    assert [copy.is_cuda for copy in copies] == [True, False, True, False, True]
    assert [copy.tolist() for copy in copies] == [VALUES] * 5
    for wrong in ({"dl_device": (CPU, 0), "copy": False}, {"dl_device": (CPU, 0), "stream": 1}, {"dl_device": (8, 0)}):
        with pytest.raises(BufferError, match="__dlpack__: expected"):
            x.__dlpack__(**wrong)
    with pytest.raises(ValueError, match="__dlpack__: expected the stream"):
        x.__dlpack__(stream=-2)


@two_gpus
def test_the_default_device_does_not_move_an_import():
    with torch.device("cuda:0"):
        assert torch.from_dlpack(ramp(device=1)).get_device() == 1


def test_pinned_memory_is_shared_with_the_host():
    pinned = ramp(device="cpu").pin_memory()
    assert pinned.__dlpack_device__() == (PINNED, 0)
    assert np.from_dlpack(pinned).ctypes.data == pinned.data_ptr()
    for source in (pinned, pinned.__dlpack__(dl_device=(PINNED, 0), copy=False), pinned.__dlpack__(stream=1)):
        twin = torch.from_dlpack(source)
        assert twin.is_cpu and twin.data_ptr() == pinned.data_ptr()


class Stream:
    """Another library's stream. The emulator runs its work only when something waits for that."""

    def __init__(self, driver):
        self.driver, self.handle = driver, ctypes.c_void_p()
        assert driver.cuStreamCreate(ctypes.byref(self.handle), 1) == 0
        self.number = self.handle.value

    def copy(self, target, source):
        addresses = (ctypes.c_uint64(tensor.data_ptr()) for tensor in (target, source))
        assert self.driver.cuMemcpyDtoDAsync_v2(*addresses, ctypes.c_size_t(source.nbytes), self.handle) == 0

    def precede(self, number):
        event = ctypes.c_void_p()
        assert self.driver.cuEventCreate(ctypes.byref(event), 2) == 0
        assert self.driver.cuEventRecord(event, self.handle) == 0
        assert self.driver.cuStreamWaitEvent(ctypes.c_void_p(number), event, 0) == 0

    def finish(self):
        assert self.driver.cuStreamSynchronize(self.handle) == 0


@pytest.fixture
def theirs(emulator):
    """A stream, six zeros and `VALUES`, with no work outstanding."""
    tensors = torch.zeros(6, device="cuda"), ramp()
    torch.cuda.synchronize()
    yield Stream(emulator.library), *tensors
    torch.cuda.synchronize()


@pytest.mark.parametrize("ordered", [True, False])
def test_a_consumer_s_stream_waits_for_our_work(theirs, ordered):
    stream, target, x = theirs
    x.add_(1).__dlpack__(stream=stream.number if ordered else -1)
    stream.copy(target, x)
    stream.finish()
    assert target.tolist() == [value + ordered for value in VALUES]


@pytest.mark.parametrize("stream", [None, -1, 0, 1, 2])
def test_an_export_does_not_make_the_host_wait(stream, emulator):
    emulator.counts()
    twin = torch.from_dlpack(ramp().__dlpack__(stream=stream))
    assert emulator.counts().waits == 0 and twin.tolist() == VALUES


@pytest.mark.parametrize("versioned", [True, False])
def test_our_work_waits_for_a_producer_s_stream(theirs, versioned):
    stream, target, x = theirs

    def lend(*, stream=None):
        if stream is not None:
            theirs[0].precede(stream)
        return target.__dlpack__(stream=-1)

    class Producer:
        __dlpack__ = staticmethod((lambda *, stream=None, max_version: lend(stream=stream)) if versioned else lend)
        __dlpack_device__ = target.__dlpack_device__

    stream.copy(target, x)
    assert torch.from_dlpack(Producer()).tolist() == VALUES


@pytest.mark.parametrize("ordered", [True, False])
def test_our_work_waits_for_the_stream_of_an_interface(theirs, ordered):
    stream, target, x = theirs
    stream.copy(target, x)
    twin = torch.as_tensor(Described(target, stream=stream.number if ordered else None))
    assert twin.tolist() == (VALUES if ordered else [0] * 6)


@pytest.mark.parametrize("returned", [True, False])
@pytest.mark.parametrize("trip", ROUND_TRIPS)
def test_memory_goes_back_only_when_our_work_on_it_is_done(theirs, trip, returned):
    stream, zeros, x = theirs
    twin = trip(x)
    result = twin + 0
    if returned:
        del twin
    stream.copy(x, zeros)
    stream.finish()
    assert result.tolist() == (VALUES if returned else [0] * 6)


@pytest.mark.parametrize("take", [torch.from_dlpack, torch.as_tensor])
@pytest.mark.parametrize("name", ["torch", "cupy"])
def test_other_libraries(name, take, emulator_if_any):
    if emulator_if_any:
        pytest.skip("other libraries need a real GPU")
    other = pytest.importorskip(name)
    if not other.cuda.is_available():
        pytest.skip(f"{name} cannot use the GPU")
    if name == "torch":
        side_stream, give = other.cuda.stream(other.cuda.Stream()), other.as_tensor
    else:
        side_stream, give = other.cuda.Stream(non_blocking=True), other.asarray
    ours = torch.zeros(1 << 24, device="cuda")
    for _ in range(50):
        ours += 1
    assert give(Described(ours)).min().item() == 50
    for _ in range(50):
        ours += 1
    with side_stream:
        twin = other.from_dlpack(ours)
        for _ in range(50):
            twin += 1
        if name == "torch" and take is torch.as_tensor:  # its interface is version 2, which names no stream
            other.cuda.synchronize()
        back = take(twin)
    assert back.data_ptr() == ours.data_ptr() and back.min() == back.max() == 150
