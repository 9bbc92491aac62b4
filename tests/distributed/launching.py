"""Running code on several ranks of this host."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

from processes import SUBPROCESS_SECONDS

MPIEXEC = Path(sysconfig.get_path("scripts"), "mpiexec")
IS_MPICH = MPIEXEC.with_name("hydra_pmi_proxy").exists()
ON_THIS_HOST = ["-launcher", "fork", "-iface", "lo"] if IS_MPICH else ["--bind-to", "none", "--oversubscribe"]


def launch(ranks, *arguments):
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    command = [MPIEXEC, *ON_THIS_HOST, "-n", str(ranks), sys.executable, *arguments]
    return subprocess.run(
        command, cwd=Path(__file__).parent, env=environment, capture_output=True, text=True, timeout=SUBPROCESS_SECONDS
    )


def run_checks(scope):
    """Runs a module's `check_*` functions on this rank, and counts them aloud on the first."""
    from rtensor import distributed

    distributed.init_process_group()
    checks = [check for name, check in scope.items() if name.startswith("check_")]
    for check in checks:
        check(distributed.get_rank(), distributed.get_world_size())
    distributed.barrier()
    if distributed.get_rank() == 0:
        print(len(checks), "passed")
