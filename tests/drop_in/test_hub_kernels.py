"""transformers runs its plain code in place of the hub's compiled kernels, with no variable set."""

import platform

import pytest

from processes import output_of

SYSTEM = f"{platform.machine()}-linux"
BUILDS = [
    f"torch213-cxx11-cpu-{SYSTEM}",
    f"torch213-cxx11-cu130-{SYSTEM}",
    f"torch213-cu130-{SYSTEM}",
    f"torch-stable-abi210-cu130-{SYSTEM}",
    "torch-cuda",
]


@pytest.mark.parametrize("has_gpu", [False, True])
def test_no_build_for_libtorch_or_triton_is_chosen(has_gpu, tmp_path):
    """transformers falls back on FileNotFoundError alone."""
    for build in BUILDS:
        (tmp_path / "build" / build).mkdir(parents=True)
    code = f"""if True:
        import pathlib, kernels, torch
        torch.cuda.is_available = lambda: {has_gpu}
        try:
            kernels.get_local_kernel(pathlib.Path({str(tmp_path)!r}))
        except FileNotFoundError as error:
            print(error)"""
    refusals = output_of(code).splitlines()[2:]
    assert len(refusals) == len(BUILDS) and all("does not match" in line for line in refusals)


def test_no_layer_has_a_kernel_for_the_cpu():
    from transformers.integrations.hub_kernels import get_kernel_mapping_transformers

    layers = get_kernel_mapping_transformers().values()
    devices = {getattr(device, "type", device) for layer in layers for device in layer}
    assert "cuda" in devices and "cpu" not in devices
