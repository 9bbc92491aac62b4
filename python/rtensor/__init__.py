"""Tensors and autograd with PyTorch's semantics, on a Rust engine. Use it as `import rtensor as torch`."""

# ruff: noqa: F401, F403
from math import e as e
from math import inf as inf
from math import nan as nan
from math import pi as pi

from rtensor import _C, _absent, _array_protocols, _names, _overloads, _public, _tensor, _tensor_extras
from rtensor._C import *
from rtensor._C import __version__ as __version__
from rtensor._C import _mkldnn as _mkldnn
from rtensor._creation import *
from rtensor._dtypes import *
from rtensor._grad_mode import *
from rtensor._layouts import *
from rtensor._ops import *
from rtensor._random import *
from rtensor._sharing import *
from rtensor._size import *
from rtensor._storage_types import *

newaxis = None
legacy_contiguous_format = _C.contiguous_format

# Start-up pays for none of these: each is imported when it is first named.
_SUBMODULES = (
    "amp",
    "array_api",
    "autograd",
    "backends",
    "cuda",
    "fft",
    "distributed",
    "distributions",
    "linalg",
    "multiprocessing",
    "native",
    "nn",
    "optim",
    "overrides",
    "profiler",
    "random",
    "return_types",
    "safetensors",
    "serialization",
    "sparse",
    "special",
    "testing",
    "th",
    "thc",
    "utils",
)
_LAZY_NAMES = {
    "GradScaler": "amp",
    "autocast": "amp",
    "get_autocast_dtype": "amp",
    "is_autocast_enabled": "amp",
    "adaptive_max_pool1d": "_aten_names",
    "ctc_loss": "_aten_names",
    "embedding": "_aten_names",
    "embedding_bag": "_aten_names",
    "embedding_renorm_": "_aten_names",
    "range": "_range",
    "to_dlpack": "utils.dlpack",
    "finfo": "_limits",
    "iinfo": "_limits",
    "load": "serialization",
    "save": "serialization",
    "spmm": "_older_names",
    "lu": "_older_names",
    "lobpcg": "_lobpcg",
    "pca_lowrank": "_lowrank",
    "svd_lowrank": "_lowrank",
    "set_printoptions": "_printing",
    "are_deterministic_algorithms_enabled": "_switches",
    "get_float32_matmul_precision": "_switches",
    "set_float32_matmul_precision": "_switches",
    "use_deterministic_algorithms": "_switches",
}

TYPE_CHECKING = False
if TYPE_CHECKING:
    from rtensor import amp as amp
    from rtensor import array_api as array_api
    from rtensor import autograd as autograd
    from rtensor import backends as backends
    from rtensor import cuda as cuda
    from rtensor import distributed as distributed
    from rtensor import distributions as distributions
    from rtensor import fft as fft
    from rtensor import linalg as linalg
    from rtensor import multiprocessing as multiprocessing
    from rtensor import native as native
    from rtensor import nn as nn
    from rtensor import optim as optim
    from rtensor import overrides as overrides
    from rtensor import profiler as profiler
    from rtensor import random as random
    from rtensor import return_types as return_types
    from rtensor import safetensors as safetensors
    from rtensor import serialization as serialization
    from rtensor import sparse as sparse
    from rtensor import special as special
    from rtensor import testing as testing
    from rtensor import th as th
    from rtensor import thc as thc
    from rtensor import utils as utils
    from rtensor._aten_names import adaptive_max_pool1d as adaptive_max_pool1d
    from rtensor._aten_names import ctc_loss as ctc_loss
    from rtensor._aten_names import embedding as embedding
    from rtensor._aten_names import embedding_bag as embedding_bag
    from rtensor._aten_names import embedding_renorm_ as embedding_renorm_
    from rtensor._limits import finfo as finfo
    from rtensor._limits import iinfo as iinfo
    from rtensor._lobpcg import lobpcg as lobpcg
    from rtensor._lowrank import pca_lowrank as pca_lowrank
    from rtensor._lowrank import svd_lowrank as svd_lowrank
    from rtensor._older_names import lu as lu
    from rtensor._older_names import spmm as spmm
    from rtensor._printing import set_printoptions as set_printoptions
    from rtensor._range import range as range
    from rtensor._switches import are_deterministic_algorithms_enabled as are_deterministic_algorithms_enabled
    from rtensor._switches import get_float32_matmul_precision as get_float32_matmul_precision
    from rtensor._switches import set_float32_matmul_precision as set_float32_matmul_precision
    from rtensor._switches import use_deterministic_algorithms as use_deterministic_algorithms
    from rtensor.amp import GradScaler as GradScaler
    from rtensor.amp import autocast as autocast
    from rtensor.amp import get_autocast_dtype as get_autocast_dtype
    from rtensor.amp import is_autocast_enabled as is_autocast_enabled
    from rtensor.serialization import load as load
    from rtensor.serialization import save as save
    from rtensor.utils.dlpack import to_dlpack as to_dlpack
else:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name in _SUBMODULES:
            return import_module(f"rtensor.{name}")
        if name in _LAZY_NAMES:
            globals().setdefault(name, getattr(import_module(f"rtensor.{_LAZY_NAMES[name]}"), name))
            _public.publish(__name__)
            return globals()[name]
        if name.startswith("_foreach_") and name in (functions := import_module("rtensor._foreach").FUNCTIONS):
            return globals().setdefault(name, functions[name])
        raise _absent.no_attribute(__name__, name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *_SUBMODULES, *_LAZY_NAMES})


del TYPE_CHECKING
_public.publish(__name__)
