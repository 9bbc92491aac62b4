"""`torchrun`: starts a script on several ranks, through MPI's launcher. Run it on each host."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import shlex
import signal
import socket
import subprocess
import sys
from collections.abc import Sequence

import rtensor
from rtensor.distributed import _hosts, _launcher, _programs, _starting

__all__ = ["get_args_parser", "main", "run"]

_DEFAULT_PORT = 29500


def _count(text: str) -> int:
    if len(set(bounds := text.split(":"))) > 1 or not bounds[0].isdigit() or not int(bounds[0]):
        raise argparse.ArgumentTypeError(f"expected one positive number, since a job cannot grow or shrink, got {text}")
    return int(bounds[0])


def _ranks(text: str) -> int:
    if text in ("gpu", "auto") and (gpus := rtensor.cuda.device_count()):
        return gpus
    return rtensor._C._available_cores() if text in ("cpu", "auto") else _count(text)


def get_args_parser() -> argparse.ArgumentParser:
    """The parser of the command's arguments."""
    parser = argparse.ArgumentParser("torchrun", description=__doc__)

    def option(name: str, help: str, **settings: object) -> None:
        parser.add_argument(*{f"--{name}": 0, f"--{name.replace('-', '_')}": 0}, help=help, **settings)  # type: ignore[arg-type]

    option("nproc-per-node", "the ranks of this host: a number, gpu, cpu or auto", type=_ranks, default=1)
    option("nnodes", "the number of hosts", type=_count, default=1)
    option("node-rank", "this host's place; by default the order of arrival", type=int)
    option("master-addr", "the address of the first host", default="127.0.0.1")
    option("master-port", "the port on which that waits for the others", type=int)
    option("rdzv-endpoint", "both, as address:port")
    option("rdzv-id", "the name of the job, which its hosts must agree on", default="none")
    option("rdzv-backend", "either means the same", choices=["static", "c10d"])
    option("standalone", "use this host alone", action="store_true")
    option("max-restarts", "how often to start a failed job again", type=int, default=0)
    option("no-python", "the script is a program", action="store_true")
    parser.add_argument("-m", "--module", help="the script is a module", action="store_true")
    parser.add_argument("training_script")
    parser.add_argument("training_script_args", nargs=argparse.REMAINDER)
    return parser


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def _wait_for(launcher: subprocess.Popen[bytes]) -> int:
    """Passes on a request to stop, which is no failure to start the job again for."""
    is_stopped = False

    def stop(*_: object) -> None:
        nonlocal is_stopped
        is_stopped = True
        launcher.terminate()

    before = signal.signal(signal.SIGTERM, stop)
    try:
        status = launcher.wait()
    finally:
        signal.signal(signal.SIGTERM, before)
        launcher.terminate()
    if is_stopped:
        sys.exit("torchrun: the job was stopped by SIGTERM")
    return status


def run(args: argparse.Namespace) -> None:
    """Run the job that the parsed arguments describe. If it fails, raise SystemExit."""
    hosts, address, port = 1 if args.standalone else args.nnodes, args.master_addr, args.master_port
    if args.rdzv_endpoint:
        address, _, given = args.rdzv_endpoint.partition(":")
        port = int(given or 0)
    port = port or (_DEFAULT_PORT if hosts > 1 else _free_port())
    if not 0 <= (args.node_rank or 0) < hosts or (args.module and args.no_python):
        sys.exit(f"torchrun: expected a --node-rank below {hosts}, and at most one of --module and --no-python")
    python = [] if args.no_python else [sys.executable, "-u", *["-m"] * args.module]
    command = [os.getcwd(), [*python, args.training_script, *args.training_script_args]]
    environment = {name: value for name, value in os.environ.items() if name not in _launcher.VARIABLES}
    environment |= {"MASTER_ADDR": address, "MASTER_PORT": str(port), "RTENSOR_RANK_COMMAND": json.dumps(command)}
    environment |= {"TORCHELASTIC_RUN_ID": args.rdzv_id, "TORCHELASTIC_MAX_RESTARTS": str(args.max_restarts)}
    environment |= {"GROUP_WORLD_SIZE": str(hosts), "ROLE_NAME": "default"}
    environment["RTENSOR_RANK_PROGRAM"] = shlex.join(_programs.command("rank"))
    for restarts in range(max(args.max_restarts, 0) + 1):
        environment["TORCHELASTIC_RESTART_COUNT"] = str(restarts)
        with contextlib.ExitStack() as stack:
            if hosts == 1:
                place, launch = (
                    0,
                    [*_starting.on_this_host("torchrun", args.nproc_per_node), *_programs.command("rank")],
                )
            else:
                job = _hosts.Job(address, port, args.rdzv_id, hosts, args.node_rank, args.nproc_per_node)
                place, launch = stack.enter_context(job.part())
            status = _wait_for(subprocess.Popen(launch, env=environment | {"GROUP_RANK": str(place)}))
            if hosts > 1:
                status = job.outcome()
        if not status:
            return
    sys.exit("torchrun: the job has failed")


def main(args: Sequence[str] | None = None) -> None:
    """The command itself."""
    try:
        run(get_args_parser().parse_args(args))
    except (RuntimeError, OSError) as error:
        sys.exit(str(error) if isinstance(error, RuntimeError) else f"torchrun: {error}")


if __name__ == "__main__":
    main()
