"""Compiles logged kernels for sm_80 and sm_90. Fails if one does not compile, a hot one spills registers, or attention
has no tensor-core instruction.

Every hot kernel is compiled, with attention in each half-precision form. Of the others, which the emulator has compiled
for sm_90 already, it takes a few instances of every template and one of every expression.
"""

import argparse
import ctypes
import re
import subprocess
import sys
import sysconfig
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

KERNELS = Path(__file__).parents[1] / "crates/cuda/kernels"
NVIDIA = Path(sysconfig.get_path("purelib"), "nvidia/cu13")
# As in crates/cuda/src/compile.rs.
OPTIONS = ["--std=c++17", "--device-as-default-execution-space", "--fmad=false"]
ON_TENSOR_CORES = re.compile(r"KERNEL\((Attention|QueryGradient|KeyGradient),")
INSTANCES = 4


def logged(path: Path) -> list[str]:
    return sorted(set(re.findall(r".*?^KERNEL\([^\n]*\n", path.read_text(), re.S | re.M)))


def sample(sources: list[str]) -> list[str]:
    kinds = defaultdict(list)
    for source in sources:
        template = re.findall(r"^KERNEL\((\w+)", source, re.M)[0]
        kinds[template, source.partition("\n")[0] if template == "Map" else ""].append(source)
    return [
        source
        for (_, expression), alike in kinds.items()
        for source in (alike[-1:] if expression else alike[:: -(-len(alike) // INSTANCES)])
    ]


def compiled(nvrtc: ctypes.CDLL, source: str, architecture: int) -> tuple[bytes, str]:
    """The machine code, which is empty after an error, and the compiler's report."""
    options = [*OPTIONS, f"-I{KERNELS}", f"--gpu-architecture=sm_{architecture}", "--ptxas-options=-v"]
    program, size, outputs = ctypes.c_void_p(), ctypes.c_size_t(), []
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"kernel.cu", 0, None, None)
    nvrtc.nvrtcCompileProgram(program, len(options), (ctypes.c_char_p * len(options))(*map(str.encode, options)))
    for output in "CUBIN", "ProgramLog":
        getattr(nvrtc, f"nvrtcGet{output}Size")(program, ctypes.byref(size))
        getattr(nvrtc, f"nvrtcGet{output}")(program, room := ctypes.create_string_buffer(size.value))
        outputs.append(room.raw)
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    return outputs[0], outputs[1].decode()


def fault_of(nvrtc: ctypes.CDLL, source: str, architecture: int, is_hot: bool) -> str | None:
    code, report = compiled(nvrtc, source, architecture)
    spills = re.findall(r"(\d+) bytes spill", report)
    if not code or not spills or (is_hot and any(map(int, spills))):
        return report
    if ON_TENSOR_CORES.search(source):
        with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
            Path(file.name).write_bytes(code)
            if "HMMA" not in subprocess.check_output([NVIDIA / "bin/nvdisasm", file.name], text=True):
                return "it has no HMMA instruction"
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path)
    parser.add_argument("--hot", type=Path, required=True, help="the log of the kernels that may not spill")
    options = parser.parse_args()
    others = logged(options.log)
    attention = [source for source in others if ON_TENSOR_CORES.search(source)]
    hot = {*logged(options.hot), *(source for source in attention if "<float" not in source)}
    jobs = [(source, architecture, True) for source in sorted(hot) for architecture in (80, 90)]
    jobs += [(source, 80, False) for source in sorted({*sample(others), *attention} - hot)]
    ctypes.CDLL(str(next(NVIDIA.glob("lib/libnvrtc-builtins.so.*"))))
    nvrtc = ctypes.CDLL(str(NVIDIA / "lib/libnvrtc.so.13"))
    with ThreadPoolExecutor() as pool:
        faults = list(pool.map(lambda job: fault_of(nvrtc, *job), jobs))
    reports = [f"sm_{job[1]}: {job[0]}{fault}" for job, fault in zip(jobs, faults, strict=True) if fault is not None]
    if reports or not attention:
        sys.exit("\n".join(reports) or "no attention kernel was logged")
    print(f"{len(jobs)} compilations; none of {len(hot)} hot kernels spills, and attention runs on tensor cores")


if __name__ == "__main__":
    main()
