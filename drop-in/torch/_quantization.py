"""The modules that mark where a model could be quantized. A floating-point model runs through them unchanged."""

from __future__ import annotations

import rtensor
from rtensor import Tensor, nn


class _Stub(nn.Module):
    def __init__(self, qconfig: object = None) -> None:
        super().__init__()
        self.qconfig = qconfig

    def forward(self, x: Tensor) -> Tensor:
        return x


class QuantStub(_Stub):
    """Marks where values would become integers."""

    __module__ = "torch.ao.quantization.stubs"


class DeQuantStub(_Stub):
    """Marks where they would become floats again."""

    __module__ = QuantStub.__module__


class FloatFunctional(nn.Module):
    """Arithmetic as the methods of a module, which a quantizer could replace."""

    __module__ = "torch.ao.nn.quantized"
    add = add_scalar = staticmethod(rtensor.add)
    mul = mul_scalar = staticmethod(rtensor.mul)
    cat, matmul = staticmethod(rtensor.cat), staticmethod(rtensor.matmul)

    def add_relu(self, x: Tensor, y: Tensor) -> Tensor:
        return (x + y).relu()
