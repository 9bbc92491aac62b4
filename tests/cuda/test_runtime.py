"""The queue of work: launches, events, copies to and from the host, memory and threads."""

import ctypes
import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from gpus import ramp, traffic, two_gpus

import rtensor as torch
from rtensor import cuda

MIB = 1 << 20


def block(size):
    return torch.empty(size, dtype=torch.uint8, device="cuda")


def recorded(**options):
    event = cuda.Event(**options)
    event.record()
    return event


def test_a_gpu_describes_itself():
    properties, (free, total) = cuda.get_device_properties(0), cuda.mem_get_info()
    assert properties.name == cuda.get_device_name("cuda:0") != ""
    assert (properties.major, properties.minor) == cuda.get_device_capability() >= (7, 5)
    assert 0 < free <= total == properties.total_memory and properties.multi_processor_count > 0
    assert cuda.is_bf16_supported() and cuda.is_initialized()


def test_launches_do_not_wait(emulator):
    emulator.counts()
    total = ((ramp() + 1) * 2).sum()
    event = recorded()
    assert traffic(emulator) == (0, 0, 0) and not event.query()
    assert total.item() == 42 and event.query()


@pytest.mark.parametrize("wait", [lambda event: cuda.synchronize(), cuda.Event.synchronize])
def test_waiting_finishes_the_work(wait):
    result = (ramp() * 2).to("cpu", non_blocking=True)
    event = recorded()
    wait(event)
    assert event.query() and result.is_pinned() and result.tolist() == [0, 2, 4, 6, 8, 10]


def test_events_time_the_work_between_them():
    start = recorded(enable_timing=True)
    ramp(10_000).exp()
    end = recorded(enable_timing=True)
    end.synchronize()
    assert start.elapsed_time(end) > 0 and start.device == torch.device("cuda:0")


def test_misused_events_say_so():
    fresh, timed = cuda.Event(enable_timing=True), recorded(enable_timing=True)
    fresh.wait(), fresh.synchronize()
    assert fresh.query() and fresh.device is None
    with pytest.raises(ValueError, match="enable_timing=True"):
        timed.elapsed_time(recorded())
    with pytest.raises(ValueError, match="call record"):
        timed.elapsed_time(fresh)
    with pytest.raises(TypeError, match="expected an Event, got int"):
        timed.elapsed_time(0)
    with pytest.raises(TypeError, match="expected a Stream"):
        timed.record(1)


def test_unfinished_events_have_no_time(emulator):
    start = recorded(enable_timing=True)
    ramp()
    with pytest.raises(RuntimeError, match="call synchronize"):
        start.elapsed_time(recorded(enable_timing=True))


@two_gpus
def test_another_gpu_can_wait_for_an_event():
    result = ramp().to("cpu", non_blocking=True)
    event = recorded(enable_timing=True)
    with cuda.device(1):
        event.wait()
        cuda.synchronize()
        assert result.tolist() == [0, 1, 2, 3, 4, 5]
        with pytest.raises(RuntimeError, match="expected cuda:0, as at the first record, got cuda:1"):
            event.record()
        with pytest.raises(RuntimeError, match="of one GPU"):
            event.elapsed_time(recorded(enable_timing=True))


def test_pinning():
    plain = ramp(device="cpu")
    pinned = plain.pin_memory()
    assert pinned.is_pinned() and pinned.is_cpu and pinned.pin_memory() is pinned and pinned.equal(plain)
    assert pinned[1:].is_pinned() and pinned.resize_(5000).is_pinned() and pinned[:6].equal(plain)
    assert torch.zeros(2, pin_memory=True).is_pinned() and torch.tensor([1], pin_memory=True).is_pinned()
    assert not (plain.is_pinned() or pinned.clone().is_pinned() or ramp().is_pinned())
    with pytest.raises(RuntimeError, match="pin_memory: expected the cpu device"):
        ramp().pin_memory()


def test_pinned_copies_do_not_wait(emulator):
    source, target = ramp(device="cpu").pin_memory(), torch.zeros(6, pin_memory=True)
    emulator.counts()
    target.copy_(source.cuda(non_blocking=True) + 1, non_blocking=True)
    assert traffic(emulator) == (1, 1, 0) and not target.any()
    cuda.synchronize()
    assert target.equal(source + 1)


def test_a_queued_upload_outlives_its_source():
    uploads = [torch.full((100,), value).pin_memory().cuda(non_blocking=True) for value in range(20)]
    assert [upload.tolist() for upload in uploads] == [[value] * 100 for value in range(20)]


def test_a_queued_download_outlives_both_sides():
    downloads = [torch.full((100,), value, device="cuda").to("cpu", non_blocking=True) for value in range(20)]
    ramp(100).to("cpu", non_blocking=True)
    bystander = torch.zeros(100, pin_memory=True)
    cuda.synchronize()
    assert [download.tolist() for download in downloads] == [[value] * 100 for value in range(20)]
    assert not bystander.any()


@pytest.mark.parametrize(("pinned", "non_blocking"), [(False, False), (False, True), (True, False)])
def test_any_other_copy_is_done_with_the_host_when_it_returns(pinned, non_blocking):
    host = torch.ones(6, pin_memory=pinned)
    upload = host.cuda(non_blocking=non_blocking)
    host.zero_()
    assert host.copy_(upload + 1, non_blocking=non_blocking).tolist() == [2] * 6


@pytest.mark.parametrize("non_blocking", [False, True])
@pytest.mark.parametrize("devices", [("cpu", "cuda"), ("cuda", "cpu"), pytest.param((0, 1), marks=two_gpus)])
@pytest.mark.parametrize("into", [lambda x: x[:3, :3], lambda x: x.view(-1)[2:11].view(3, 3).T])
@pytest.mark.parametrize("show", [lambda x: x, lambda x: x.T, lambda x: x[1], lambda x: x[:, 1:2], lambda x: x.imag])
def test_copies_convert_and_rearrange(show, into, devices, non_blocking):
    def result(source, target):
        values, canvas = ramp(9, "cpu").view(3, 3) * (1 + 2j), torch.zeros(4, 4, dtype=torch.complex128)
        values, canvas = values.pin_memory().to(source), canvas.pin_memory().to(target)
        into(canvas).copy_(show(values).conj(), non_blocking=non_blocking)
        cuda.synchronize()
        return canvas.tolist()

    assert result(*devices) == result("cpu", "cpu")


@pytest.mark.parametrize("size", [1024, 3 * MIB])
def test_the_statistics_follow_the_tensors(size):
    gc.collect()
    cuda.reset_peak_memory_stats()
    before = cuda.memory_allocated()
    first, view = block(size), block(size)[1:]
    assert cuda.memory_allocated() == before + 2 * size <= cuda.memory_reserved()
    del first, view
    assert (cuda.memory_allocated(), cuda.max_memory_allocated()) == (before, before + 2 * size)
    cuda.reset_peak_memory_stats()
    assert cuda.max_memory_allocated() == before
    block(size)
    cuda.reset_max_memory_allocated()
    assert cuda.max_memory_allocated() == before


def test_freed_memory_is_kept_and_reused_until_the_cache_is_emptied():
    first, second = block(1000).data_ptr(), block(900).data_ptr()
    assert first == second
    cuda.empty_cache()
    block(256 * MIB)
    cuda.synchronize()
    reserved = cuda.memory_reserved()
    block(256 * MIB)
    assert cuda.memory_reserved() == reserved >= 256 * MIB
    cuda.empty_cache()
    assert cuda.memory_reserved() < reserved - 128 * MIB


@pytest.mark.parametrize("size", [1 << 42, 1 << 62])
def test_more_than_the_gpu_has(size):
    kept = ramp()
    with pytest.raises(cuda.OutOfMemoryError, match=f"empty: not enough memory on cuda:0 to allocate {size} bytes"):
        block(size)
    assert cuda.OutOfMemoryError is torch.OutOfMemoryError and (kept + 1).sum() == 21


def test_a_full_gpu_gives_up_its_cache_and_then_refuses(emulator):
    capacity = ctypes.c_size_t.in_dll(emulator.library, "emulator_capacity")
    gc.collect(), cuda.empty_cache()
    free, usual = cuda.mem_get_info()
    capacity.value = usual - free + 8 * MIB
    try:
        [block(MIB) for _ in range(8)]
        kept = block(6 * MIB)
        with pytest.raises(cuda.OutOfMemoryError, match="smaller batch"):
            kept.clone()
        with pytest.raises(cuda.OutOfMemoryError, match="to pin"):
            torch.empty(2 * capacity.value, dtype=torch.uint8, pin_memory=True)
        del kept
        assert block(7 * MIB)[:5].fill_(2).sum() == 10
    finally:
        capacity.value = usual


def test_threads_share_a_gpu():
    together = threading.Barrier(4)

    def work(offset):
        together.wait(60)
        x = ramp(device="cpu").pin_memory().cuda(non_blocking=True).requires_grad_()
        for _ in range(20):
            (x * offset).sum().backward()
            cuda.synchronize()
        return x.grad

    with ThreadPoolExecutor(4) as pool:
        assert [grad.tolist() for grad in pool.map(work, range(4))] == [[20 * offset] * 6 for offset in range(4)]
