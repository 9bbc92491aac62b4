"""Tensors and autograd with PyTorch's semantics, on a Rust engine. Use it as `import rtensor as torch`."""

# ruff: noqa: F401, F403
from math import e as e
from math import inf as inf
from math import nan as nan
from math import pi as pi

from rtensor import (
    _C,
    _absent,
    _array_protocols,
    _names,
    _overloads,
    _public,
    _storage_methods,
    _tensor,
    _tensor_extras,
)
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
    "_utils",
    "__config__",
    "_tensor_str",
    "accelerator",
    "amp",
    "array_api",
    "autograd",
    "backends",
    "compiler",
    "cpu",
    "cuda",
    "distributed",
    "distributions",
    "fft",
    "functional",
    "func",
    "futures",
    "hub",
    "library",
    "linalg",
    "masked",
    "multiprocessing",
    "native",
    "nn",
    "ops",
    "optim",
    "overrides",
    "profiler",
    "quasirandom",
    "random",
    "return_types",
    "safetensors",
    "serialization",
    "signal",
    "sparse",
    "special",
    "storage",
    "testing",
    "th",
    "thc",
    "types",
    "utils",
    "version",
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
    "_int_mm": "_older_names",
    "_shape_as_tensor": "_older_names",
    "_convert_indices_from_coo_to_csr": "_older_names",
    "_convert_indices_from_csr_to_coo": "_older_names",
    "_segment_reduce": "_older_names",
    "dsmm": "_older_names",
    "native_norm": "_older_names",
    "saddmm": "_older_names",
    "finfo": "_limits",
    "iinfo": "_limits",
    "PyTorchFileReader": "serialization",
    "load": "serialization",
    "save": "serialization",
    "spmm": "_older_names",
    "lu": "_older_names",
    "lobpcg": "_lobpcg",
    "pca_lowrank": "_lowrank",
    "svd_lowrank": "_lowrank",
    "set_printoptions": "_tensor_str",
    "are_deterministic_algorithms_enabled": "_switches",
    "get_float32_matmul_precision": "_switches",
    "set_float32_matmul_precision": "_switches",
    "use_deterministic_algorithms": "_switches",
    "is_deterministic_algorithms_warn_only_enabled": "_switches",
    "set_deterministic_debug_mode": "_switches",
    "get_deterministic_debug_mode": "_switches",
    "set_warn_always": "_switches",
    "is_warn_always_enabled": "_switches",
    "set_anomaly_enabled": "_switches",
    "is_anomaly_check_nan_enabled": "_switches",
    "set_flush_denormal": "_switches",
    "set_num_interop_threads": "_switches",
    "get_num_interop_threads": "_switches",
    "set_default_tensor_type": "_switches",
    "compiled_with_cxx11_abi": "_switches",
    "set_autocast_enabled": "_autocast_switches",
    "set_autocast_dtype": "_autocast_switches",
    "is_autocast_cpu_enabled": "_autocast_switches",
    "set_autocast_cpu_enabled": "_autocast_switches",
    "get_autocast_cpu_dtype": "_autocast_switches",
    "set_autocast_cpu_dtype": "_autocast_switches",
    "get_autocast_gpu_dtype": "_autocast_switches",
    "set_autocast_gpu_dtype": "_autocast_switches",
    "set_autocast_cache_enabled": "_autocast_switches",
    "is_autocast_cache_enabled": "_autocast_switches",
    "clear_autocast_cache": "_autocast_switches",
    "autocast_increment_nesting": "_autocast_switches",
    "autocast_decrement_nesting": "_autocast_switches",
    "cond": "_control_flow",
    "while_loop": "_control_flow",
    "vmap": "func",
    "compile": "compiler",
    "quantize_": "_quantize",
    "get_device_module": "_any_device",
    "Event": "_any_device",
    "FatalError": "_errors",
    "Future": "futures",
    "thread_safe_generator": "random",
    **dict.fromkeys(["_assert", "_assert_async", "_check", "_check_index", "_check_is_size"], "_assertions"),
    **dict.fromkeys(["_check_tensor_all", "_check_tensor_all_with", "_check_type", "_check_value"], "_assertions"),
    **dict.fromkeys(["_check_with", "sym_float", "sym_int", "sym_ite", "sym_max", "sym_min"], "_assertions"),
    **dict.fromkeys(["sym_not", "sym_sum", "sym_constrain_range", "sym_constrain_range_for_size"], "_assertions"),
    **dict.fromkeys(["_assert_scalar", "_assert_tensor_metadata"], "_assertions"),
}

TYPE_CHECKING = False
if TYPE_CHECKING:
    from rtensor import _utils as _utils
    from rtensor import accelerator as accelerator
    from rtensor import amp as amp
    from rtensor import array_api as array_api
    from rtensor import autograd as autograd
    from rtensor import backends as backends
    from rtensor import compiler as compiler
    from rtensor import cpu as cpu
    from rtensor import cuda as cuda
    from rtensor import distributed as distributed
    from rtensor import distributions as distributions
    from rtensor import fft as fft
    from rtensor import func as func
    from rtensor import functional as functional
    from rtensor import futures as futures
    from rtensor import hub as hub
    from rtensor import library as library
    from rtensor import linalg as linalg
    from rtensor import masked as masked
    from rtensor import multiprocessing as multiprocessing
    from rtensor import native as native
    from rtensor import nn as nn
    from rtensor import ops as ops
    from rtensor import optim as optim
    from rtensor import overrides as overrides
    from rtensor import profiler as profiler
    from rtensor import quasirandom as quasirandom
    from rtensor import random as random
    from rtensor import return_types as return_types
    from rtensor import safetensors as safetensors
    from rtensor import serialization as serialization
    from rtensor import signal as signal
    from rtensor import sparse as sparse
    from rtensor import special as special
    from rtensor import storage as storage
    from rtensor import testing as testing
    from rtensor import th as th
    from rtensor import thc as thc
    from rtensor import types as types
    from rtensor import utils as utils
    from rtensor import version as version
    from rtensor._any_device import Event as Event
    from rtensor._any_device import get_device_module as get_device_module
    from rtensor._aten_names import adaptive_max_pool1d as adaptive_max_pool1d
    from rtensor._aten_names import ctc_loss as ctc_loss
    from rtensor._aten_names import embedding as embedding
    from rtensor._aten_names import embedding_bag as embedding_bag
    from rtensor._aten_names import embedding_renorm_ as embedding_renorm_
    from rtensor._autocast_switches import autocast_decrement_nesting as autocast_decrement_nesting
    from rtensor._autocast_switches import autocast_increment_nesting as autocast_increment_nesting
    from rtensor._autocast_switches import clear_autocast_cache as clear_autocast_cache
    from rtensor._autocast_switches import get_autocast_cpu_dtype as get_autocast_cpu_dtype
    from rtensor._autocast_switches import get_autocast_gpu_dtype as get_autocast_gpu_dtype
    from rtensor._autocast_switches import is_autocast_cache_enabled as is_autocast_cache_enabled
    from rtensor._autocast_switches import is_autocast_cpu_enabled as is_autocast_cpu_enabled
    from rtensor._autocast_switches import set_autocast_cache_enabled as set_autocast_cache_enabled
    from rtensor._autocast_switches import set_autocast_cpu_dtype as set_autocast_cpu_dtype
    from rtensor._autocast_switches import set_autocast_cpu_enabled as set_autocast_cpu_enabled
    from rtensor._autocast_switches import set_autocast_dtype as set_autocast_dtype
    from rtensor._autocast_switches import set_autocast_enabled as set_autocast_enabled
    from rtensor._autocast_switches import set_autocast_gpu_dtype as set_autocast_gpu_dtype
    from rtensor._control_flow import cond as cond
    from rtensor._control_flow import while_loop as while_loop
    from rtensor._errors import FatalError as FatalError
    from rtensor._limits import finfo as finfo
    from rtensor._limits import iinfo as iinfo
    from rtensor._lobpcg import lobpcg as lobpcg
    from rtensor._lowrank import pca_lowrank as pca_lowrank
    from rtensor._lowrank import svd_lowrank as svd_lowrank
    from rtensor._older_names import dsmm as dsmm
    from rtensor._older_names import lu as lu
    from rtensor._older_names import native_norm as native_norm
    from rtensor._older_names import saddmm as saddmm
    from rtensor._older_names import spmm as spmm
    from rtensor._quantize import quantize_ as quantize_
    from rtensor._range import range as range
    from rtensor._switches import are_deterministic_algorithms_enabled as are_deterministic_algorithms_enabled
    from rtensor._switches import compiled_with_cxx11_abi as compiled_with_cxx11_abi
    from rtensor._switches import get_deterministic_debug_mode as get_deterministic_debug_mode
    from rtensor._switches import get_float32_matmul_precision as get_float32_matmul_precision
    from rtensor._switches import get_num_interop_threads as get_num_interop_threads
    from rtensor._switches import is_anomaly_check_nan_enabled as is_anomaly_check_nan_enabled
    from rtensor._switches import (
        is_deterministic_algorithms_warn_only_enabled as is_deterministic_algorithms_warn_only_enabled,
    )
    from rtensor._switches import is_warn_always_enabled as is_warn_always_enabled
    from rtensor._switches import set_anomaly_enabled as set_anomaly_enabled
    from rtensor._switches import set_default_tensor_type as set_default_tensor_type
    from rtensor._switches import set_deterministic_debug_mode as set_deterministic_debug_mode
    from rtensor._switches import set_float32_matmul_precision as set_float32_matmul_precision
    from rtensor._switches import set_flush_denormal as set_flush_denormal
    from rtensor._switches import set_num_interop_threads as set_num_interop_threads
    from rtensor._switches import set_warn_always as set_warn_always
    from rtensor._switches import use_deterministic_algorithms as use_deterministic_algorithms
    from rtensor._tensor_str import set_printoptions as set_printoptions
    from rtensor.amp import GradScaler as GradScaler
    from rtensor.amp import autocast as autocast
    from rtensor.amp import get_autocast_dtype as get_autocast_dtype
    from rtensor.amp import is_autocast_enabled as is_autocast_enabled
    from rtensor.compiler import compile as compile
    from rtensor.func import vmap as vmap
    from rtensor.futures import Future as Future
    from rtensor.random import thread_safe_generator as thread_safe_generator
    from rtensor.serialization import PyTorchFileReader as PyTorchFileReader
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
