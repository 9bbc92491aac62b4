"""The package in an interpreter that has been stripped of what Windows lacks."""

from processes import python

WITHOUT_UNIX = """
import asyncio, mmap, multiprocessing.connection, numpy, os, select, shutil, signal, socket, subprocess, sys, tempfile
lacking = {
    os: "fork register_at_fork pread pwrite uname getuid chown memfd_create sched_getaffinity sched_yield O_TMPFILE",
    socket: "send_fds recv_fds", select: "poll", mmap: "PROT_READ MAP_PRIVATE",
}
for module, names in lacking.items():
    for name in names.split():
        vars(module).pop(name, None)
sys.modules["fcntl"] = sys.modules["resource"] = None
"""
PROGRAM = """
import importlib, pickle, pkgutil, pytest, rtensor as torch
from multiprocessing.reduction import ForkingPickler

if __name__ == "__main__":
    for module in pkgutil.walk_packages(torch.__path__, "rtensor."):
        importlib.import_module(module.name)
    x, path = torch.arange(100_000.0), __file__ + ".pt"
    for _ in range(2):
        torch.save(x, path)
    assert torch.load(path, mmap=True).equal(x)
    assert pickle.loads(ForkingPickler.dumps(x)).equal(x) and not x.is_shared()
    with pytest.raises(RuntimeError, match="expected Linux or macOS"):
        x.share_memory_()
    loader = torch.utils.data.DataLoader(x.view(2, -1), num_workers=1, multiprocessing_context="spawn")
    assert torch.cat(list(loader)).flatten().equal(x)
    torch.distributed.init_process_group(), torch.distributed.barrier()
"""


def test_what_windows_lacks_is_not_needed(tmp_path):
    (script := tmp_path / "program.py").write_text(WITHOUT_UNIX + PROGRAM)
    job = python(f"import os, sys; os.execv(sys.executable, [sys.executable, {str(script)!r}])")
    assert job.returncode == 0, job.stderr
