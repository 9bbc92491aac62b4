"""A replay gives what running the captured work again would."""

import copy
import gc

import pytest
from gpus import ramp

import rtensor as torch
from rtensor import cuda, nn
from rtensor.testing import assert_close


def captured(function, **options):
    with cuda.graph(graph := cuda.CUDAGraph(), **options):
        assert cuda.is_current_stream_capturing()
        result = function()
    assert not cuda.is_current_stream_capturing()
    return graph, result


@pytest.mark.parametrize("wrap", [lambda function: function, torch.compile], ids=["eager", "compiled"])
def test_a_replay_is_one_launch_and_sees_new_inputs(wrap, emulator_if_any):
    x, count = ramp(16).view(4, 4), torch.zeros((), device="cuda")
    function = wrap(lambda: (count.add_(1) * 0 + x @ (x + 1).sin()).softmax(1))
    graph, result = captured(function)
    for turn in 1, 2:
        x.mul_(0.1)
        if emulator_if_any:
            emulator_if_any.counts()
        graph.replay()
        assert not emulator_if_any or emulator_if_any.counts()[:2] == (1, 0)
        assert count == turn and torch.equal(result, (x @ (x + 1).sin()).softmax(1))


def test_a_graph_keeps_all_its_memory_until_it_goes():
    gc.collect(), cuda.empty_cache()
    before, inputs = cuda.memory_reserved(), [ramp(1 << 19)]
    graph, result = captured(lambda: ((inputs.pop() + 1) * 2)[:3] + 0)
    cuda.empty_cache()
    others = [torch.full([1 << 19], -1.0, device="cuda") for _ in range(4)]
    graph.replay()
    assert result.tolist() == [2, 4, 6] and all(other[:3].tolist() == [-1] * 3 for other in others)
    del graph, result, others
    cuda.empty_cache()
    assert cuda.memory_reserved() <= before


def test_graphs_can_share_memory():
    x = ramp(1 << 19)
    first, a = captured(lambda: (x + 1)[:3] * 2)
    reserved = cuda.memory_reserved()
    second, b = captured(lambda: (x + 2)[:3] * 2, pool=first.pool())
    first.replay(), second.replay()
    assert (a.tolist(), b.tolist()) == ([2, 4, 6], [4, 6, 8]) and cuda.memory_reserved() - reserved < x.nbytes


def test_replays_draw_what_eager_calls_would():
    generator = torch.Generator("cuda")

    def draw():
        return torch.cat([torch.rand(5, device="cuda"), torch.randn(5, device="cuda", generator=generator)])

    graph, result = captured(draw)
    runs = []
    for function in draw, lambda: graph.replay() or result:
        torch.manual_seed(1), generator.manual_seed(2)
        runs.append([function().tolist() for _ in range(3)])
    assert runs[0] == runs[1] and runs[0][0] != runs[0][1]


@pytest.mark.parametrize(("name", "options"), [("SGD", {"momentum": 0.9}), ("AdamW", {"capturable": True})])
def test_a_whole_training_step(name, options):
    model, x = nn.Sequential(nn.Linear(8, 8), nn.LayerNorm(8), nn.Linear(8, 3)).cuda(), ramp(32).view(4, 8).sin()
    targets, twin = torch.arange(4, device="cuda") % 3, copy.deepcopy(model)

    def stepper(model, **options):
        optimiser = getattr(torch.optim, name)(model.parameters(), 0.01, **options)

        def step():
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(x), targets).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1)
            optimiser.step()

        return step

    step, eager = (
        stepper(model, **options),
        stepper(twin, **{key: options[key] for key in options.keys() - {"capturable"}}),
    )
    step()
    graph, _ = captured(step)
    [graph.replay() for _ in range(3)], [eager() for _ in range(4)]
    assert_close(list(model.parameters()), list(twin.parameters()))


def test_streams_may_fork_and_join_inside():
    x, side = ramp(), cuda.Stream()

    def work(joins):
        side.wait_stream(cuda.current_stream())
        with side:
            y = x + 1
        if joins:
            cuda.current_stream().wait_stream(side)
        return y * x

    with pytest.raises(RuntimeError, match="wait for every stream"):
        captured(lambda: work(False))
    graph, result = captured(lambda: work(True))
    graph.replay()
    assert result.tolist() == [0, 2, 6, 12, 20, 30]


def test_a_bad_index_is_raised_after_a_replay():
    x, at = ramp(), torch.tensor([1], device="cuda")
    graph, _ = captured(lambda: x.index_fill_(0, at, -1))
    at += 7
    graph.replay()
    with pytest.raises(IndexError, match="index_fill_: index 8"):
        cuda.synchronize()
    at -= 6
    graph.replay()
    assert x.tolist() == [0, 1, -1, 3, 4, 5]


def step_of_adam(x):
    (leaf := x.clone().requires_grad_()).grad = x
    torch.optim.Adam([leaf]).step()


@pytest.mark.parametrize(
    ("work", "message"),
    [
        (lambda x: x.sum().item(), "a wait for the GPU"),
        (lambda x: x.copy_(torch.ones(6)), "a wait for the GPU"),
        (lambda x: cuda.synchronize(), "a wait for the GPU"),
        (lambda x: cuda.set_rng_state(cuda.get_rng_state()), "every replay draws afresh"),
        (lambda x: torch.amp.GradScaler().scale(x), "a graph would keep this scale"),
        (step_of_adam, "capturable=True"),
    ],
)
def test_what_a_graph_cannot_replay_is_refused(work, message):
    x, graph = ramp(), cuda.CUDAGraph()
    with pytest.raises(RuntimeError, match=message), cuda.graph(graph):
        work(x)
    with pytest.raises(RuntimeError, match="got an empty one"):
        graph.replay()
    assert x.sum() == 15 and cuda.current_stream() == cuda.default_stream()


def test_a_capture_leaves_no_memory_behind():
    reserved = []
    for _ in range(3):
        captured(lambda: ramp(1 << 20))
        reserved.append(cuda.memory_reserved())
    assert reserved[2] <= reserved[0]


def test_a_rate_on_the_gpu_is_read_at_each_replay():
    weight, rate = nn.Parameter(ramp(2)), torch.tensor(1.0, device="cuda")
    weight.grad = torch.ones_like(weight)
    graph, _ = captured(torch.optim.SGD([weight], rate).step)
    graph.replay(), rate.fill_(0.5), graph.replay()
    assert weight.tolist() == [-1.5, -0.5]


def test_one_hot_does_not_wait():
    classes = torch.arange(2, device="cuda")
    graph, result = captured(lambda: nn.functional.one_hot(classes, 3))
    graph.replay()
    assert result.tolist() == [[1, 0, 0], [0, 1, 0]]
