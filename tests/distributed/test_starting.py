"""Scripts written for `torchrun` and `spawn`."""

import os
import socket
import subprocess
import sys

import pytest
from launching import IS_MPICH

from processes import SUBPROCESS_SECONDS

TORCHRUN = [sys.executable, "-m", "rtensor.distributed.run"]
RANK = """
import os, sys, time
rank, local = int(os.environ["RANK"]), int(os.environ["LOCAL_RANK"])
if rank == 1: exec(sys.argv[1])
import rtensor as torch, rtensor.distributed as dist
dist.init_process_group("gloo")
dist.all_reduce(x := torch.tensor(rank + 1))
os.write(1, f"{rank} {local} {x.item()} {sys.argv[2:]} {dist.is_torchelastic_launched()}\\n".encode())
"""
SPAWN = """
import os, sys, time, rtensor as torch, rtensor.distributed as dist, rtensor.multiprocessing as mp

def work(rank, results):
    os.environ.update(MASTER_ADDR="localhost", MASTER_PORT=str(os.getppid()))
    if rank == 1: exec(sys.argv[2])
    dist.init_process_group("gloo", rank=rank, world_size=2)
    if rank == 1: exec(sys.argv[3])
    dist.all_reduce(x := torch.tensor(rank + 1))
    dist.destroy_process_group()
    time.sleep(2 - 2 * rank)
    results[rank] = x

if __name__ == "__main__":
    mp.start_processes(work, [results := torch.zeros(2).share_memory_()], 2, start_method=sys.argv[1])
    print(results.tolist())
"""


@pytest.fixture(autouse=True)
def scripts(tmp_path, monkeypatch):
    (tmp_path / "rank.py").write_text(RANK), (tmp_path / "spawn.py").write_text(SPAWN)
    monkeypatch.chdir(tmp_path)


def run(*command):
    return subprocess.run(command, capture_output=True, text=True, timeout=SUBPROCESS_SECONDS)


def test_torchrun():
    job = run(*TORCHRUN, "--standalone", "--nproc_per_node=2", "rank.py", "", "-n", ": $x")
    assert sorted(job.stdout.splitlines()) == [f"{rank} {rank} 3 ['-n', ': $x'] True" for rank in (0, 1)], job.stderr
    assert job.returncode == 0


def test_ranks_keep_every_core_and_may_outnumber_them():
    cores = sorted(os.sched_getaffinity(0))
    code = "import os; os.write(1, f'{sorted(os.sched_getaffinity(0))}\\n'.encode())"
    for ranks in 1, len(cores) + 1:
        job = run(*TORCHRUN, f"--nproc-per-node={ranks}", "--no-python", sys.executable, "-c", code)
        assert job.stdout.splitlines() == [str(cores)] * ranks, job.stderr


def test_the_variables_of_roles_and_hosts():
    echo = "echo $ROLE_NAME $ROLE_RANK $ROLE_WORLD_SIZE $GROUP_RANK $GROUP_WORLD_SIZE"
    job = run(*TORCHRUN, "--nproc-per-node=2", "--no-python", "sh", "-c", echo)
    assert sorted(job.stdout.splitlines()) == ["default 0 2 0 1", "default 1 2 0 1"], job.stderr


@pytest.mark.parametrize("death", ["os._exit(3)", "sys.exit()", "os.abort()"])
def test_a_rank_that_dies_before_it_joins_ends_the_job(death):
    job = run(*TORCHRUN, "--nproc-per-node", "2", "rank.py", death)
    assert job.returncode == 1 and ("rank 1 ended" in job.stderr or "one has exited" in job.stderr)


def test_a_failed_job_starts_again():
    fail_once = "assert os.environ['TORCHELASTIC_RESTART_COUNT'] == '1'"
    assert run(*TORCHRUN, "--nproc-per-node=2", "--max-restarts=1", "rank.py", fail_once).returncode == 0


def test_a_job_that_is_stopped_does_not_start_again():
    script = "echo $TORCHELASTIC_RESTART_COUNT; [ $TORCHELASTIC_RESTART_COUNT = 1 ] || exec sleep 100"
    command = [*TORCHRUN, "--max-restarts=1", "--no-python", "sh", "-c", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as job:
        assert job.stdout.readline() == "0\n"
        job.terminate()
        output, errors = job.communicate(timeout=SUBPROCESS_SECONDS)
    assert job.returncode == 1 and "1" not in output.splitlines() and "stopped by SIGTERM" in errors


def test_a_program_that_is_missing():
    job = run(*TORCHRUN, "--no-python", "./missing")
    assert job.returncode == 1 and "rank 0 expected a program to run" in job.stderr


@pytest.mark.skipif(not IS_MPICH, reason="it needs MPICH")
@pytest.mark.parametrize(("fault", "status"), [("", 0), ("os._exit(3)", 1)])
def test_a_torchrun_for_each_host(fault, status):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        options = ["--nnodes=2", f"--master-port={probe.getsockname()[1]}"]
    commands = [
        [*TORCHRUN, *options, f"--node-rank={node}", f"--nproc-per-node={node + 1}", "rank.py", fault, str(node)]
        for node in (0, 1)
    ]
    with subprocess.Popen(commands[1]) as second:
        first = run(*commands[0])
    assert (first.returncode, second.returncode) == (status, status), first.stderr
    assert status or sorted(first.stdout.splitlines()) == ["0 0 6 ['0'] True", "1 0 6 ['1'] True", "2 1 6 ['1'] True"]


@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_spawned_processes_become_ranks(method):
    job = run(sys.executable, "spawn.py", method, "", "")
    assert (job.returncode, job.stdout) == (0, "[3.0, 3.0]\n"), job.stderr


def test_a_launcher_that_fails_is_named():
    code = """import rtensor.distributed as dist
dist._starting.find_program = lambda *_: 'false'
dist.init_process_group(init_method='tcp://localhost:1', rank=0, world_size=2)"""
    assert "expected false to start MPI, got exit status 1" in run(sys.executable, "-c", code).stderr


@pytest.mark.parametrize("faults", [("{}['the cause']", ""), ("", "{}['the cause']")], ids=["before", "after"])
def test_a_spawned_rank_that_raises_ends_the_job(faults):
    job = run(sys.executable, "spawn.py", "spawn", *faults)
    assert job.returncode == 1 and "KeyError: 'the cause'" in job.stderr
