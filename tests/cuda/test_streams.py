"""Streams, the allocator that respects them, and errors that come with the next wait."""

import threading

import pytest
from gpus import ramp, two_gpus

import rtensor as torch
from rtensor import cuda
from rtensor.nn import functional as F

DOUBLED = [0, 2, 4, 6, 8, 10]


def test_the_current_stream_is_a_threads_own():
    first, second, seen = cuda.Stream(), cuda.Stream(priority=-1), []
    assert cuda.current_stream() == cuda.default_stream() and len({first, second, cuda.default_stream()}) == 3
    with cuda.stream(first):
        with second, cuda.stream(None):
            assert cuda.current_stream() == second and cuda.current_stream().priority == -1
        (thread := threading.Thread(target=lambda: seen.append(cuda.current_stream().cuda_stream))).start()
        thread.join()
        assert cuda.current_stream() == first
    assert seen == [0] == [cuda.current_stream().cuda_stream]


@pytest.mark.parametrize("waits", [True, False])
def test_a_missing_wait_between_two_streams_shows(waits, emulator):
    side, x = cuda.Stream(), torch.zeros(6, device="cuda")
    cuda.synchronize()
    with side:
        x += ramp()
    if waits:
        cuda.current_stream().wait_stream(side)
    assert (x * 2).tolist() == (DOUBLED if waits else [0] * 6)
    side.synchronize()
    assert side.query()


@pytest.mark.parametrize("size", [6, 1 << 19])
def test_memory_that_another_stream_uses_is_not_reused(size):
    side, x = cuda.Stream(), ramp(size)
    side.wait_stream(cuda.current_stream())
    with side:
        y = x * 2
    del x
    assert torch.full([size], -1.0, device="cuda")[0].item() == -1
    side.synchronize()
    assert y[:6].tolist() == DOUBLED


def test_record_stream_holds_memory_until_that_stream_has_run(emulator):
    side, x = cuda.Stream(), ramp(777)
    with side:
        busy = [ramp() for _ in range(20)]
    x.record_stream(side)
    address = x.data_ptr()
    del x
    assert (other := ramp(777)).data_ptr() != address
    side.synchronize()
    assert ramp(777).data_ptr() == address and other.numel() and busy


def test_copies_overlap_compute(emulator):
    side, host = cuda.Stream(), torch.arange(6.0).pin_memory()
    emulator.counts()
    with side:
        x = host.to("cuda", non_blocking=True)
    arrived = side.record_event()
    assert ramp().sum().item() == 15 and emulator.counts().waits == 1 and not arrived.query()
    cuda.current_stream().wait_event(arrived)
    assert (x * 2).tolist() == DOUBLED


def test_libraries_follow_the_current_stream():
    def work():
        a = torch.eye(4, device="cuda") * 2 + 1
        return torch.stack([a @ a, F.linear(a, a, a[0]), torch.fft.fft(a).abs(), torch.linalg.cholesky(a)]).cpu()

    with cuda.Stream():
        found = work()
    assert torch.equal(found, work())


def test_a_backward_pass_waits_for_the_stream_of_the_forward_pass():
    with cuda.Stream():
        x = ramp().requires_grad_()
        loss = (x * (x + 0)).sum()
    loss.backward()
    assert x.grad.tolist() == DOUBLED


def test_compile_keeps_each_call_on_its_stream():
    side = cuda.Stream()

    @torch.compile
    def run():
        x = ramp() + 1
        side.wait_stream(cuda.current_stream())
        with side:
            y = (x - 1) * 2
        cuda.current_stream().wait_stream(side)
        return y + 0

    assert run().tolist() == DOUBLED


def test_an_export_follows_the_current_stream():
    with cuda.Stream() as side:
        x = ramp() * 2
        assert x.__cuda_array_interface__["stream"] == side.cuda_stream
        capsule = x.__dlpack__()
    assert torch.from_dlpack(capsule).tolist() == DOUBLED


@two_gpus
def test_a_copy_between_gpus_follows_the_streams_of_both():
    with cuda.Stream(0), cuda.Stream(1):
        assert cuda.current_device() == 1 and (ramp(device="cuda:0") * 2).to("cuda:1").tolist() == DOUBLED


def test_memory_statistics():
    cuda.empty_cache(), cuda.reset_peak_memory_stats(), cuda.reset_accumulated_memory_stats()
    before = cuda.memory_stats()
    x = torch.empty(1000, dtype=torch.uint8, device="cuda")
    torch.empty(3 << 20, dtype=torch.uint8, device="cuda")
    growth = {name: value - before[name] for name, value in cuda.memory_stats().items()}
    readings = [growth[f"allocated_bytes.all.{name}"] for name in ("current", "peak", "allocated", "freed")]
    assert readings == [1024, 1024 + (3 << 20), 1024 + (3 << 20), 3 << 20]
    assert (growth["requested_bytes.all.current"], growth["allocation.all.allocated"]) == (x.nbytes, 2)
    cuda.empty_cache()
    assert cuda.max_memory_reserved() > 3 << 20 and f"{cuda.memory_allocated():,}" in cuda.memory_summary()


def test_a_share_of_the_memory():
    cuda.set_per_process_memory_fraction(0.001)
    try:
        with pytest.raises(cuda.OutOfMemoryError, match="allowed"):
            torch.empty(cuda.mem_get_info()[1] // 500, dtype=torch.uint8, device="cuda")
    finally:
        cuda.set_per_process_memory_fraction(1.0)
    assert cuda.memory_stats()["num_ooms"] > 0


BAD = {
    "index_select": (lambda x, at: x.index_select(0, at), IndexError),
    "index": (lambda x, at: x[at % 3, at], IndexError),
    "assignment": (lambda x, at: x.__setitem__((at % 3, at), 9), IndexError),
    "index_add_": (lambda x, at: x.index_add_(0, at, x.new_ones(len(at), 6)), IndexError),
    "scatter_": (lambda x, at: x[0].scatter_(0, at, 9), RuntimeError),
    "cross_entropy": (lambda x, at: F.cross_entropy(x[:1].expand(len(at), 6), at), IndexError),
}


@pytest.mark.parametrize("wait", [cuda.synchronize, lambda: cuda.current_stream().synchronize(), lambda: ramp().cpu()])
@pytest.mark.parametrize("count", [3, 9000])
@pytest.mark.parametrize("name", BAD)
def test_a_bad_index_stops_its_write_and_is_raised_at_the_next_wait(name, count, wait, emulator_if_any):
    x, at = ramp(36).view(6, 6), torch.arange(count, device="cuda") % 6
    at[-2:-1].fill_(77)
    if emulator_if_any:
        emulator_if_any.counts()
    BAD[name][0](x, at)
    later = torch.zeros_like(x[0]).index_add_(0, at[:1], x[0, 5:])
    assert not emulator_if_any or emulator_if_any.counts().waits == 0
    with pytest.raises(BAD[name][1], match=f"^{name}: .*77"):
        wait()
    assert x.flatten().tolist() == list(range(36)) and later[0] == 5


def test_the_hosts_view_of_an_index_never_refuses_a_good_one(emulator):
    x, at = ramp(), torch.tensor([1, 7], device="cuda")
    with cuda.graph(graph := cuda.CUDAGraph()):
        at.clamp_(max=5)
    at.copy_(torch.tensor([1, 9]))
    part = x[at[:1]]
    graph.replay()
    assert x[at].tolist() == [1, 5] and part.tolist() == [1]
    changed = torch.tensor([-100, 2], device="cuda").clamp_(min=0)
    emulator.counts()
    x[at], x[changed]
    assert emulator.counts().waits == 0


def test_a_current_stream_is_not_handed_out_again():
    cuda.set_stream(cuda.Stream(priority=-1))
    try:
        with cuda.Stream():
            pass
        assert cuda.Stream(priority=-1) != cuda.current_stream()
    finally:
        cuda.set_stream(cuda.default_stream())
