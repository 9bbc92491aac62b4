"""Shared memory, files, pipes of data and the profiler, beside PyTorch's."""

import pytest
import torch

import rtensor


def agree(program):
    assert program(rtensor) == program(torch)


def test_sharing_and_files(tmp_path):
    def program(t):
        path, x, model = str(tmp_path / t.__name__), t.arange(4.0), t.nn.BatchNorm1d(2).share_memory()
        mapped = t.from_file(path, shared=True, size=4).copy_(x)
        storage = t.UntypedStorage.from_file(path, False, 8)
        tensors = [x.clone(), x[1:].share_memory_(), x, mapped, *model.state_dict().values()]
        values = t.from_file(path, size=3).tolist(), storage.nbytes(), t.Storage([1, 2]).tolist()
        strategies = t.multiprocessing.get_all_sharing_strategies(), t.multiprocessing.get_sharing_strategy()
        return [y.is_shared() for y in tensors], values, strategies, mapped.untyped_storage().filename == path

    agree(program)


def fail(rank):
    raise SystemExit(3 * rank)


def test_start_processes():
    def program(t):
        with pytest.raises(t.multiprocessing.ProcessExitedException) as caught:
            t.multiprocessing.start_processes(fail, nprocs=2, start_method="fork")
        return caught.value.error_index, caught.value.exit_code, caught.value.signal_name

    agree(program)


@pytest.mark.parametrize("options", [{}, {"repeat": 2, "skip_first": 3}, {"skip_first": 1, "skip_first_wait": 1}])
def test_schedules(options):
    def program(t):
        plan, ready = t.profiler.schedule(wait=2, warmup=1, active=2, **options), []

        def note(profiler):
            ready.append((profiler.step_num, {row.key: row.count for row in profiler.key_averages()}["ProfilerStep*"]))

        with t.profiler.profile(activities=[t.profiler.ProfilerActivity.CPU], schedule=plan, on_trace_ready=note) as p:
            for _ in range(18):
                p.step()
        return [plan(step).name for step in range(20)], ready

    agree(program)


def test_events():
    def program(t):
        x = t.ones(50, 20, requires_grad=True)
        with t.autograd.profiler.profile(record_shapes=True, profile_memory=True) as profiler:
            with t.autograd.profiler.record_function("label"):
                y = x.exp()
            y.sum().backward()
        named = {event.name: event for event in profiler.function_events}
        exp = named["aten::exp"]
        return exp.input_shapes, exp.cpu_memory_usage, exp.cpu_parent.name, named["ExpBackward0"].input_shapes

    agree(program)


def test_pipes():
    def program(t):
        data = t.utils.data

        @data.functional_datapipe("chunked_with")
        class Chunks(data.MapDataPipe):
            def __init__(self, source, other):
                self.source, self.other = source, other

            def __getitem__(self, index):
                return data.DataChunk([self.source[index], self.other])

        chunk = Chunks([5, 6], 1).chunked_with(2)[1]
        return list(chunk), chunk.as_str(), issubclass(data.IterDataPipe, data.IterableDataset)

    agree(program)
