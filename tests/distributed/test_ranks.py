"""Real ranks, started by mpiexec on this host."""

import os
import re
from pathlib import Path

import pytest
from launching import launch

import rtensor as torch
from processes import output_of, python

TESTS = Path(__file__).parents[1]


@pytest.fixture(autouse=True)
def importable_tests(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(TESTS), str(Path(torch.__file__).parents[1])]))


@pytest.mark.parametrize("ranks", [2, 4])
@pytest.mark.parametrize("script", ["collectives.py", "messages.py", "training.py"])
def test_every_rank_passes(script, ranks):
    job = launch(ranks, script)
    assert job.returncode == 0, job.stderr
    assert re.fullmatch(r"[1-9]\d* passed\n", job.stdout)


START = "import datetime, os, sys, time, rtensor as torch; from rtensor import distributed as dist\n"
JOIN = "dist.init_process_group('cpu:gloo,cuda:nccl')\n"
WRAP = """model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
def step(): model(torch.ones(1)).backward()
"""
FAILURES = {
    "an exception": (JOIN + "if dist.get_rank(): raise KeyError('the cause')", "KeyError: 'the cause'"),
    "one before joining": ("if os.environ['RANK'] == '1': raise KeyError('the cause')\n" + JOIN, "the cause"),
    "one with a clean-up": (
        JOIN + "try:\n assert not dist.get_rank(), 'the cause'; dist.barrier()\nfinally: dist.destroy_process_group()",
        "the cause",
    ),
    "one with a barrier as its clean-up": (
        JOIN + WRAP + "try:\n assert not dist.get_rank(), 'the ' + 'cause'; step()\nfinally: dist.barrier()",
        "the cause",
    ),
    "a batch too many": (JOIN + WRAP + "if dist.get_rank(): step()", "barrier on rank 0; backward through"),
    "an exit with a message": (JOIN + "if dist.get_rank(): sys.exit('the cause')", "the cause"),
    "an early exit": (JOIN + "if dist.get_rank(): sys.exit()", "barrier: .* rank 1 has exited"),
    "an exit before joining": ("if os.environ['RANK'] == '1': exit()\n" + JOIN, "one has exited"),
    "an exit before sending": (JOIN + "sys.exit() if dist.get_rank() else dist.recv(torch.ones(1))", "recv: .* exited"),
    "a stall before joining": (
        "time.sleep(1000 * int(os.environ['RANK'])); dist.init_process_group(timeout=datetime.timedelta(seconds=1))",
        "Timeout",
    ),
    "a stall": (
        "dist.init_process_group(timeout=datetime.timedelta(seconds=3)); time.sleep(1000 * dist.get_rank())",
        "barrier: expected every rank to call it within 3 s",
    ),
}


@pytest.mark.parametrize(("code", "message"), FAILURES.values(), ids=FAILURES)
def test_a_failure_on_one_rank_ends_the_job(code, message):
    job = launch(2, "-c", f"{START}{code}\ndist.barrier()")
    assert job.returncode != 0 and re.search(message, job.stderr), job.stderr


def test_asking_about_mpi_waits_for_no_rank():
    job = launch(2, "-c", f"{START}if os.environ['RANK'] == '1': print(dist.is_available())")
    assert (job.returncode, job.stdout) == (0, "True\n"), job.stderr


def test_with_no_launcher_there_is_one_rank():
    assert (
        output_of(f"{START}{JOIN}{WRAP}step(); print(dist.get_world_size(), model.module.bias.grad.item())") == "1 1.0"
    )
    assert "expected a rank below 2" in python(START + JOIN, WORLD_SIZE="2").stderr


def test_without_mpi4py_the_error_says_what_to_install():
    job = python(f"{START}sys.modules['mpi4py'] = None; print(dist.is_available())\n{JOIN}")
    assert job.stdout == "False\n" and "rtensor[mpi]" in job.stderr


def test_before_joining():
    with pytest.raises(ValueError, match=r"all_reduce: .* call init_process_group first"):
        torch.distributed.all_reduce(torch.ones(1))
    x = torch.randn(4, 3, 2)
    assert torch.equal(torch.nn.SyncBatchNorm(3)(x), torch.nn.BatchNorm1d(3)(x))


def test_the_digits_train_on_two_ranks():
    job = launch(2, str(TESTS.parent / "examples/digits.py"))
    assert job.returncode == 0 and "on 2 ranks" in job.stdout, job.stderr
    assert float(re.findall(r"held-out accuracy: ([\d.]+)", job.stdout)[0]) > 96
