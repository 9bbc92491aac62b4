"""Properties of the kernels and the thread pool that no single operator shows."""

import sys
import threading

import numpy as np
import pytest
from scipy import special

import rtensor as torch
from arrays import NUMPY, WIDE_FLOAT, assert_close, contiguous, to_numpy
from processes import SUBPROCESS_SECONDS, output_of, python

PRINT_THREAD_COUNT = "import rtensor; print(rtensor.get_num_threads())"
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and affinity masks")


def index_add(x):
    result = x.copy()
    np.add.at(result, x.argmax(1), x)
    return result


# Large enough for threads, and with sizes that leave a tail at every vector width and tile size.
ROWS, COLUMNS = 701, 523
KERNELS = {
    "add": (lambda x: x + x[0], lambda x: x + x[0]),
    "add a transpose": (lambda x: x[:COLUMNS] + x[:COLUMNS].T,) * 2,
    "exp": (torch.exp, np.exp),
    "log": (lambda x: x.abs().log(), lambda x: np.log(abs(x))),
    "sin": (torch.sin, np.sin),
    "cos": (torch.cos, np.cos),
    "tanh": (torch.tanh, np.tanh),
    "erf": (torch.erf, special.erf),
    "half": (lambda x: x.float().half().to(x.dtype), lambda x: x.astype(np.float32).astype(np.float16)),
    "where": (lambda x: torch.where(x > 0, x, -1), lambda x: np.where(x > 0, x, -1)),
    "mean": (torch.mean, np.mean),
    "mean of each row": (lambda x: x.mean(1),) * 2,
    "mean of each column": (lambda x: x.mean(0),) * 2,
    "var": (lambda x: x.var(1), lambda x: x.var(1, ddof=1)),
    "amax": (lambda x: x.amax(1), lambda x: x.max(1)),
    "argmax": (lambda x: x.argmax(1),) * 2,
    "cumsum": (lambda x: x.abs().cumsum(1), lambda x: abs(x).cumsum(1)),
    "softmax": (lambda x: x.softmax(1), lambda x: special.softmax(x, 1)),
    "sort": (lambda x: x.sort(1).values, lambda x: np.sort(x, 1)),
    "mask": (lambda x: x[x > 0],) * 2,
    "topk": (lambda x: x.topk(9).values, lambda x: -np.sort(-x)[:, :9]),
    "take rows": (lambda x: x[x.argmax(1)],) * 2,
    "index_add": (lambda x: x.index_add(0, x.argmax(1), x), index_add),
    "nonzero": (lambda x: (x > 0).nonzero(), lambda x: np.argwhere(x > 0)),
    "roll": (lambda x: x.roll((3, 5), (0, 1)), lambda x: np.roll(x, (3, 5), (0, 1))),
    "matmul": (lambda x: x @ x.T / COLUMNS,) * 2,
    "matrix by vector": (lambda x: x @ x[0] / COLUMNS,) * 2,
    "deep matmul": (lambda x: x.reshape(1, -1) @ x.reshape(-1, 1),) * 2,
}


def large(dtype=torch.float32):
    return contiguous(np.random.default_rng(0).standard_normal((ROWS, COLUMNS)), dtype)


def check_kernels():
    for dtype in WIDE_FLOAT:
        x = large(dtype)
        for kernel, reference in KERNELS.values():
            tolerance = 32 * np.finfo(NUMPY[dtype]).eps
            assert_close(to_numpy(kernel(x)), reference(to_numpy(x).astype(float)), tolerance, scale=1)


@pytest.fixture
def threads():
    """Sets the thread count for one test."""
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.mark.parametrize("level", torch._C._simd_levels())
def test_every_simd_level_of_this_processor_computes_correctly(level):
    code = "import engine.test_engine as tests; tests.check_kernels(); print(tests.torch._C._simd_level())"
    assert output_of(code, RTENSOR_SIMD=level) == level


@pytest.mark.parametrize("level", torch._C._simd_levels())
def test_threads_share_a_product_with_few_columns(level):
    code = """
import rtensor as torch
for threads in (2, 3):
    torch.set_num_threads(threads)
    for dtype in (torch.float32, torch.float64):
        for columns in range(13, 84, 5):
            a, b = torch.ones(300, 700, dtype=dtype), torch.ones(columns, 700, dtype=dtype)
            assert (a @ b.T == 700).all()
"""
    output_of(code, RTENSOR_SIMD=level)


def test_an_unknown_simd_level_fails_the_import():
    process = python("import rtensor", RTENSOR_SIMD="mmx")
    assert process.returncode == 1
    assert "RTENSOR_SIMD: expected one of baseline" in process.stderr


@pytest.mark.parametrize("name", KERNELS)
def test_results_have_the_same_bits_at_any_thread_count(name, threads):
    x, results = large(), set()
    for count in (1, 2, 3, 8):
        threads(count)
        results.add(to_numpy(KERNELS[name][0](x)).tobytes())
    assert len(results) == 1


@pytest.mark.parametrize("name", ["exp", "log", "sin", "cos", "tanh", "erf"])
@pytest.mark.parametrize("dtype", WIDE_FLOAT, ids=str)
def test_an_elements_result_does_not_depend_on_its_place(name, dtype):
    kernel, x = KERNELS[name][0], large(dtype)[0]
    x[7] = 1e30  # its neighbours now share a block with an argument that takes the slow path
    whole = kernel(x).tolist()
    assert [kernel(element).item() for element in x] == whole
    assert kernel(x[1::3]).tolist() == whole[1::3]


@linux_only
def test_a_forked_child_computes_on_threads_of_its_own():
    code = """
import os, rtensor as torch
torch.set_num_threads(3)
x = torch.rand(1 << 20)
expected = x.exp()
if (child := os.fork()) == 0:
    result, threads = x.exp(), len(os.listdir("/proc/self/task"))  # before a freed block starts the sweeper
    print(torch.equal(result, expected), threads, flush=True)
    os._exit(0)
print(os.waitpid(child, 0)[1], torch.equal(x.exp(), expected))
"""
    assert output_of(code).splitlines() == ["True 3", "0 True"]


@linux_only
def test_the_default_thread_count_follows_the_affinity_mask():
    one_core = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
    assert output_of(f"{one_core}; {PRINT_THREAD_COUNT}") == "1"


def test_omp_num_threads_sets_the_default_thread_count():
    assert output_of(PRINT_THREAD_COUNT, OMP_NUM_THREADS="5") == "5"


def lets_another_thread_run(work, attempts):
    """With forced switches put off, a waiting thread gets the GIL only if `work` releases it."""
    go, ran = threading.Event(), []
    other = threading.Thread(target=lambda: ran.append(go.wait()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(SUBPROCESS_SECONDS)
    try:
        other.start()
        go.set()
        return any(work() is not None and ran for _ in range(attempts))
    finally:
        sys.setswitchinterval(interval)
        other.join()


@pytest.mark.parametrize("work", [torch.exp, torch.sum, lambda x: x @ x], ids=["exp", "sum", "matmul"])
def test_large_work_releases_the_gil(work):
    x = torch.ones(1024, 1024)
    assert lets_another_thread_run(lambda: work(x), attempts=10_000)


def test_small_work_keeps_the_gil():
    x = torch.ones(8)
    assert not lets_another_thread_run(lambda: x + x, attempts=10_000)


def test_python_threads_share_the_pool():
    x, results = large(), []
    expected = x.exp().sum(0)
    callers = [threading.Thread(target=lambda: results.extend(x.exp().sum(0) for _ in range(10))) for _ in range(4)]
    for caller in callers:
        caller.start()
    for caller in callers:
        caller.join()
    assert [torch.equal(result, expected) for result in results] == [True] * 40


def test_a_result_larger_than_the_caches_is_whole():
    values = np.random.default_rng(0).random((2, 9_000_003), np.float32)
    x, y = torch.from_numpy(values)
    assert np.array_equal((x + y).numpy(), values[0] + values[1])
    assert np.array_equal(torch.complex(x, y).numpy(), values[0] + 1j * values[1])


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int64, np.float32, np.float64])
@pytest.mark.parametrize("length", [256, 1001, 70_001])
def test_long_sorts_are_stable(length, dtype, descending):
    values = np.random.default_rng(0).normal(0, 90, (2, length)).round(1).astype(np.int64).astype(dtype)
    expected = np.argsort(-values.astype(float) if descending else values, kind="stable")
    assert np.array_equal(torch.from_numpy(values).argsort(descending=descending).numpy(), expected)


@pytest.mark.parametrize("width", [33, 64, 300])
def test_many_scattered_rows_add_up_in_order(width):
    rng = np.random.default_rng(0)
    index, values = rng.integers(0, 101, 3000), rng.random((3000, width), np.float32)
    np.add.at(expected := np.zeros((101, width), np.float32), index, values)
    found = torch.zeros(101, width).index_add(0, torch.from_numpy(index), torch.from_numpy(values))
    assert np.array_equal(found.numpy(), expected)


@pytest.mark.parametrize(
    "call", ["F.scaled_dot_product_attention(x, y, x)", "F.layer_norm(x, y.shape, y)", "F.conv1d(x, y)", "y.sort()"]
)
def test_data_may_be_replaced_while_another_thread_computes(call):
    program = f"""
import threading, time
import rtensor as torch
from rtensor.nn import functional as F

x, y = (torch.ones(64, 64, 256, dtype=torch.bfloat16) for _ in range(2))
whole, tiny, is_done = y.data, y[:1, :1].clone(), False

def swap():
    while not is_done:
        y.data = tiny
        time.sleep(0.0003)
        y.data = whole
        time.sleep(0.0003)

(thread := threading.Thread(target=swap)).start()
for _ in range(20):
    try:
        {call}
    except (RuntimeError, IndexError):
        pass
is_done = True
thread.join()
print('done')
"""
    assert output_of(program) == "done"
