"""Says plainly that a well-known part of PyTorch is not here, whether it is named as an attribute or imported."""

import sys

_EAGER = "nothing is traced, so use the model as it is or with `compile`, or the drop-in `torch`, which has these names"
_WEIGHTS = "save the model's state_dict() with rtensor.save or rtensor.safetensors"

# What to do without each part.
_ADVICE = {
    **dict.fromkeys(["_dynamo", "_inductor", "jit", "fx"], _EAGER),
    **dict.fromkeys(["onnx", "export", "package"], _WEIGHTS),
    **dict.fromkeys(["distributed.fsdp", "distributed.rpc", "distributed.tensor"], "use DistributedDataParallel"),
    "distributed.launch": "use torchrun, or python -m rtensor.distributed.run",
    "utils.benchmark": "use timeit, cuda.Event or the profiler",
    **dict.fromkeys(["mps", "xpu"], "its devices are 'cpu' and 'cuda'"),
    **dict.fromkeys(["ao", "quantization"], "it has quantized tensors, but no tools that quantize a model"),
    "utils.cpp_extension": "write new operators with library.custom_op",
    "nested": "pad the data, and use a mask",
    "nn.attention.flex_attention": "give scaled_dot_product_attention a mask",
}


def _explanation(path: str) -> str | None:
    part = path.removeprefix("rtensor.")
    if part == path or part not in _ADVICE:
        return None
    return f"rtensor does not have PyTorch's `{part}`: {_ADVICE[part]}"


def no_attribute(module: str, name: str) -> AttributeError:
    """What the `__getattr__` of a module raises."""
    return AttributeError(_explanation(f"{module}.{name}") or f"module {module!r} has no attribute {name!r}")


class _LastFinder:
    """Asked only about modules that no other finder has."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if explanation := _explanation(name):
            # Given the module's name, `from rtensor import jit` would replace this error with a vague one.
            raise ModuleNotFoundError(explanation)


sys.meta_path.append(_LastFinder)
