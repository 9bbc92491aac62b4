"""Paths from which many programs import parts of `nn`."""

from rtensor.nn.modules import batchnorm, module, utils
from rtensor.nn.modules.module import Module

__all__ = ["Module", "batchnorm", "module", "utils"]
