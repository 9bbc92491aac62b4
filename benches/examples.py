"""Loads an example script on either library."""

import types
from pathlib import Path


def source(name: str, library: str) -> str:
    text = (Path(__file__).parents[1] / "examples" / f"{name}.py").read_text(encoding="utf-8")
    if library == "torch":
        text = text.replace("rtensor.safetensors", "safetensors.torch").replace("rtensor", "torch")
    return text


def example(name: str, library: str) -> types.ModuleType:
    module = types.ModuleType(name)
    exec(source(name, library), vars(module))
    return module
