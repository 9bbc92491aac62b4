import gzip
import json
import sys
import threading

import pytest

import rtensor as torch
from rtensor.profiler import profile, record_function, schedule, tensorboard_trace_handler


class Twice(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2

    @staticmethod
    def backward(ctx, grad):
        return grad * 2


def test_operators_indexing_and_backward_nodes_nest():
    x = torch.ones(4, 3, requires_grad=True)
    with profile(record_shapes=True) as profiler, record_function("step"):
        Twice.apply((x @ x.t())[1:]).sum().backward()
        torch.zeros(2)[0] = x.size(0) + x.shape[0]
    step, *inner = profiler.events()
    named = {event.name: event for event in inner}
    assert step.name == "step" and named["aten::matmul"].input_shapes == [[4, 3], [3, 4]]
    assert {"aten::index", "aten::index_put_", "SumBackward0", "torch::autograd::AccumulateGrad"} <= named.keys()
    assert [child.name for child in named["TwiceBackward"].cpu_children] == ["aten::mul"]
    assert named["aten::sum"].cpu_parent is step and not {"aten::size", "aten::shape"} & named.keys()
    assert profiler.events().self_cpu_time_total == pytest.approx(step.cpu_time_total)
    assert x.grad.sum() == 144


@pytest.mark.parametrize("count", [4, 100_000])
def test_memory_is_counted_where_it_is_allocated_and_freed(count):
    x, older = torch.ones(count), torch.ones(count) + 1
    with profile(profile_memory=True) as profiler:
        del older
        with record_function("outer"):
            for _ in range(3):
                y = x + x
        del y
    rows = {row.key: row for row in profiler.key_averages()}
    assert (rows["aten::add"].count, rows["aten::add"].self_cpu_memory_usage) == (3, 12 * count)
    assert (rows["outer"].cpu_memory_usage, rows["[memory]"].cpu_memory_usage) == (4 * count, -4 * count)


def test_threads_nest_apart():
    with profile() as profiler, record_function("main"):
        thread = threading.Thread(target=record_function("other")(torch.ones), args=[2])
        thread.start()
        thread.join()
    main, other, ones = profiler.events()
    assert not main.cpu_children and ones.cpu_parent is other and other.thread != main.thread


def test_a_table_is_sorted_grouped_and_cut():
    with profile(record_shapes=True) as profiler:
        for size in (2, 3, 3, 3, 3):
            torch.ones(size).exp()
    table = profiler.key_averages(group_by_input_shape=True).table(sort_by="count", row_limit=2)
    assert [line.split()[0] for line in table.splitlines()[3:-2]] == ["aten::ones", "aten::exp"]
    assert "[[3]]" in table and "[[2]]" not in table
    with pytest.raises(ValueError, match="sort_by"):
        profiler.key_averages().table(sort_by="speed")


def test_a_schedule_writes_a_trace_for_each_cycle(tmp_path):
    handler = tensorboard_trace_handler(tmp_path, use_gzip=True)
    with profile(schedule=schedule(wait=1, warmup=1, active=2, repeat=2), on_trace_ready=handler) as profiler:
        for _ in range(12):
            torch.ones(1)
            profiler.step()
    traces = [json.loads(gzip.decompress(path.read_bytes())) for path in sorted(tmp_path.iterdir())]
    assert [[event["name"] for event in trace["traceEvents"]] for trace in traces] == [
        [f"ProfilerStep#{first}", "aten::ones", f"ProfilerStep#{first + 1}", "aten::ones"] for first in (2, 6)
    ]


def test_one_profiler_runs_at_a_time_and_an_error_stops_it():
    with pytest.raises(RuntimeError, match="no other profiler"), torch.autograd.profiler.profile() as outer:
        torch.ones(1)
        profile().start()
    torch.zeros(1)
    assert [event.name for event in outer.function_events] == ["aten::ones"] and not torch._C._profiler_enabled()


def test_stacks_tell_callers_apart(tmp_path):
    def first():
        return torch.ones(1)

    def second():
        first()
        return torch.ones(1)

    with profile(with_stack=True, with_modules=True) as profiler:
        first()
        second()
    assert sys.getprofile() is None
    here = "test_stacks_tell_callers_apart"
    callers = [[call.split(": ")[-1] for call in event.stack[:2]] for event in profiler.events()]
    assert callers == [["first", here], ["first", "second"], ["second", here]]
    counts = [[row.count for row in profiler.key_averages(group_by_stack_n=depth)] for depth in range(3)]
    assert counts == [[3], [2, 1], [1, 1, 1]] and "): second" in profiler.key_averages(group_by_stack_n=2).table()
    profiler.export_chrome_trace(path := tmp_path / "trace.json")
    calls = [each["name"] for each in json.loads(path.read_text())["traceEvents"] if each["cat"] == "python_function"]
    assert sum(call.endswith(": first") for call in calls) == 2


def test_stacks_follow_a_schedule():
    with profile(schedule=schedule(wait=1, warmup=0, active=1), with_stack=True, acc_events=True) as profiler:
        for _ in range(4):
            torch.ones(1)
            profiler.step()
    callers = [event.stack[0].split(": ")[-1] for event in profiler.events() if event.name == "aten::ones"]
    assert callers == ["test_stacks_follow_a_schedule"] * 2 and sys.getprofile() is None
