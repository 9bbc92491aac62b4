"""The names of PyTorch that libraries import, and that stand for parts which rtensor does not have.

A stand-in turns a library's fallback into a failure, so a name belongs here only if libraries reach it without first
asking whether it exists. Whatever can compute belongs in rtensor. `Part` describes the kinds of entry.
"""

from types import SimpleNamespace

import rtensor
from torch._stand_ins import Constant, Part
from torch.torch_version import __version__

NO_COMPILER = "captures no graph"
NO_SCRIPT_FILES = (
    "cannot read or write TorchScript files, since they need libtorch: save and load the model's state_dict() instead"
)
NO_EXPORT = "cannot export a model: save its state_dict(), and export that with PyTorch"
NO_EXTENSIONS = "cannot run an extension that links to libtorch: write the operator with torch.library.custom_op"
NO_TRANSFORMS = "does not show how its transforms work inside: use the functions of torch.func"
NO_DISPATCHER = "has no dispatcher to extend: use __torch_function__"
NO_SHARDING = "does not shard models: use DistributedDataParallel"
NO_COMPRESSION = "sends gradients as they are, and has no hooks for that"
NO_RPC = "has no remote procedure calls: use the collectives of torch.distributed"
NO_STORES = "has no key-value stores: start the ranks with mpiexec, and call init_process_group"
NO_QUANTIZER = "has quantized tensors, but not PyTorch's tools that quantize a model"
NO_FLEX = "has no flex attention: give scaled_dot_product_attention a mask"
NO_NESTED = "has no nested tensors: pad the data, and use a mask"
NO_PIPES = "has IterDataPipe, but none of the ready-made pipes: use an IterableDataset"
OTHER_DEVICE = "runs on 'cpu' and 'cuda' only"

_EAGER = "torch._eager"
# Dtypes and a layout that no tensor has, for the tables and comparisons of libraries.
_ABSENT_KINDS = "bits1x8 bits2x4 bits4x2 bits8 bits16 float4_e2m1fn_x2 quint2x4 quint4x2 jagged"
_STORES = "FileStore HashStore PrefixStore Store TCPStore"
_OTHER_DEVICE = Part(
    OTHER_DEVICE,
    no="is_available is_initialized is_bf16_supported is_current_stream_capturing _is_compiled _is_in_bad_fork",
    answers={"device_count": 0},
    ignored="empty_cache manual_seed manual_seed_all seed",
    refused="""current_device set_device synchronize get_device_name get_device_properties memory_allocated
        memory_reserved max_memory_allocated reset_peak_memory_stats get_rng_state set_rng_state""",
)
_QUANTIZER = Part(
    NO_QUANTIZER,
    refused="""convert fuse_modules fuse_modules_qat get_default_qconfig get_default_qat_qconfig prepare prepare_qat
        quantize quantize_dynamic""",
    classes="FakeQuantizeBase ObserverBase QConfig",
    real={"torch._quantization": "QuantStub DeQuantStub"},
)
_QUANTIZED_LAYERS = Part(real={"torch._quantization": "FloatFunctional"})
_DTENSOR = Part(
    NO_SHARDING,
    classes="DTensor DeviceMesh Placement",
    descriptions="Partial Replicate Shard _StridedShard",
    refused="distribute_tensor",
)
_FSDP_OPTIONS = {
    "BackwardPrefetch": "BACKWARD_PRE BACKWARD_POST",
    "ShardingStrategy": "FULL_SHARD SHARD_GRAD_OP NO_SHARD HYBRID_SHARD _HYBRID_SHARD_ZERO2",
    "StateDictType": "FULL_STATE_DICT LOCAL_STATE_DICT SHARDED_STATE_DICT",
}
_FSDP = Part(
    NO_SHARDING,
    classes="""CPUOffload CPUOffloadPolicy FSDPModule FullOptimStateDictConfig FullStateDictConfig
        FullyShardedDataParallel LocalOptimStateDictConfig LocalStateDictConfig MixedPrecision MixedPrecisionPolicy
        OffloadPolicy OptimStateDictConfig ShardedOptimStateDictConfig ShardedStateDictConfig StateDictConfig
        StateDictSettings""",
    enums=_FSDP_OPTIONS,
    refused="fully_shard register_fsdp_forward_method",
)

# By path under `torch`. Where rtensor has the module, these names are added to it.
TABLE = {
    "": Part(
        NO_COMPILER,
        classes="DeviceObjType ScriptObject SymBool SymFloat SymInt TensorType",
        ignored="set_vital",
        values={name: Constant(f"torch.{name}") for name in _ABSENT_KINDS.split()} | {"_VF": rtensor},
        real={"rtensor": "StorageBase=UntypedStorage"},
    ),
    # Libraries read `cuda` to choose an extension that was compiled for it, and fall back to plain code if it is None.
    "version": Part(values={"__version__": __version__, "cuda": None}),
    # Compilers and tracers
    "compiler": Part(
        no="is_dynamo_compiling is_exporting",
        hints="allow_in_graph assume_constant_result nested_compile_region",
        ignored="cudagraph_mark_step_begin reset",
        settings="set_stance",
        answers={"list_backends": []},
    ),
    "_dynamo": Part(
        NO_COMPILER,
        no="is_compiling",
        hints="allow_in_graph assume_constant_result disallow_in_graph",
        ignored="graph_break mark_dynamic mark_static mark_static_address maybe_mark_dynamic reset",
        refused="explain export optimize",
        answers={"list_backends": []},
        real={"rtensor.compiler": "OptimizedModule disable"},
    ),
    "_dynamo.config": Part(
        settings="patch",
        values={"cache_size_limit": 8, "recompile_limit": 8, "accumulated_cache_size_limit": 256}
        | dict.fromkeys(["capture_scalar_outputs", "suppress_errors", "verbose"], False),
    ),
    "_dynamo.eval_frame": Part(no="is_dynamo_supported", real={"rtensor.compiler": "OptimizedModule"}),
    "_dynamo.utils": Part(no="is_compile_supported"),
    "_dynamo._trace_wrapped_higher_order_op": Part(settings="TransformGetItemToIndex"),
    "_logging": Part(ignored="set_logs"),
    "_inductor.config": Part(settings="patch", values={"cpp": SimpleNamespace(), "triton": SimpleNamespace()}),
    "_functorch.config": Part(settings="patch"),
    "utils.checkpoint": Part(
        NO_DISPATCHER,
        settings="set_checkpoint_debug_enabled set_checkpoint_early_stop",
        refused="create_selective_checkpoint_contexts",
        enums={"CheckpointPolicy": "MUST_SAVE PREFER_SAVE MUST_RECOMPUTE PREFER_RECOMPUTE"},
    ),
    "_subclasses": Part(NO_COMPILER, classes="FakeTensor FakeTensorMode"),
    "_subclasses.fake_tensor": Part(
        NO_COMPILER, no="is_fake", settings="unset_fake_temporarily", classes="FakeTensor FakeTensorMode"
    ),
    "_guards": Part(ignored="active_fake_mode detect_fake_mode"),
    "_ops": Part(NO_COMPILER, classes="HigherOrderOperator"),
    "library": Part(hints="wrap_triton", real={"rtensor.library": "triton_op=custom_op"}),
    "_custom_ops": Part(NO_COMPILER, refused="get_ctx"),
    "fx": Part(
        NO_COMPILER,
        hints="wrap",
        classes="Graph Interpreter Node Proxy Tracer Transformer",
        refused="symbolic_trace map_arg",
        real={_EAGER: "GraphModule"},
    ),
    "fx._symbolic_trace": Part(no="is_fx_tracing is_fx_symbolic_tracing", registrations="compatibility"),
    "fx.experimental.symbolic_shapes": Part(  # no size is a symbol, so every condition is known
        errors="GuardOnDataDependentSymNode",
        real={"builtins": "guard_or_false=bool guard_or_true=bool statically_known_true=bool"},
    ),
    "fx.graph_module": Part(
        NO_COMPILER,
        classes="_CodeOnlyModule",
        real={_EAGER: "GraphModule"},
        refused="_copy_attr",
        values={"_USER_PRESERVED_ATTRIBUTES_KEY": "_user_preserved_attributes"},
    ),
    "fx.node": Part(NO_COMPILER, classes="Node Argument Target", refused="map_arg"),
    "fx.passes.infra.pass_base": Part(NO_COMPILER, classes="PassResult"),
    "fx.proxy": Part(NO_COMPILER, classes="GraphAppendingTracer Proxy", errors="TraceError"),
    "jit": Part(
        NO_SCRIPT_FILES,
        no="is_scripting is_tracing",
        hints="""export ignore interface script_if_tracing script_method unused _overload _overload_method
            _script_if_tracing""",
        ignored="enable_onednn_fusion set_fusion_strategy",
        settings="fuser optimized_execution",
        refused="load save _get_trace_graph",
        classes="RecursiveScriptModule ScriptFunction TracedModule",
        errors="Error",
        real={
            _EAGER: """Attribute ScriptModule TracerWarning annotate isinstance=is_of_type script trace freeze
                optimize_for_inference=freeze trace_module Future fork _fork=fork wait _wait=wait""",
            "typing": "Final",
        },
    ),
    "_jit_internal": Part(
        no="is_scripting",
        hints="export ignore unused _copy_to_script_wrapper _overload _overload_method",
        real={"typing": "Any Dict Final List Optional Tuple Union"},
    ),
    "jit.annotations": Part(
        classes="BroadcastingList1 BroadcastingList2 BroadcastingList3", real={"typing": "Any Dict List Optional Tuple"}
    ),
    "nn.attention.flex_attention": Part(
        NO_FLEX,
        classes="AuxRequest BlockMask",
        refused="and_masks create_block_mask create_mask flex_attention or_masks",
        values={"_DEFAULT_SPARSE_BLOCK_SIZE": 128},
    ),
    # Files for other runtimes
    "export": Part(
        NO_EXPORT,
        classes="Dim ExportedProgram",
        refused="export load save",
        values={f"Dim.{hint}": hint for hint in ("AUTO", "DYNAMIC", "STATIC")},
    ),
    "export.decomp_utils": Part(NO_EXPORT, classes="CustomDecompTable"),
    "utils._sympy.numbers": Part(NO_EXPORT, classes="IntInfinity"),
    "utils._sympy.value_ranges": Part(NO_EXPORT, classes="ValueRanges"),
    "onnx": Part(
        NO_EXPORT,
        no="is_in_onnx_export",
        ignored="register_custom_op_symbolic",
        classes="ONNXProgram",
        refused="export",
        enums={"TrainingMode": "EVAL PRESERVE TRAINING", "OperatorExportTypes": "ONNX ONNX_ATEN ONNX_ATEN_FALLBACK"},
    ),
    "onnx.symbolic_helper": Part(registrations="parse_args"),
    "onnx.symbolic_opset11": Part(NO_EXPORT, refused="select squeeze unsqueeze"),
    "utils.cpp_extension": Part(
        NO_EXTENSIONS,
        classes="BuildExtension",
        refused="CppExtension CUDAExtension include_paths library_paths load load_inline",
        values={"CUDA_HOME": None, "ROCM_HOME": None},
    ),
    # The dispatcher, and function transforms
    "_C": Part(
        NO_DISPATCHER,
        no="_are_functorch_transforms_active _is_tracing",
        ignored="""_jit_set_profiling_executor _jit_set_profiling_mode _jit_set_texpr_fuser_enabled _log_api_usage_once
            _get_tracing_state""",
        answers={"_len_torch_dispatch_stack": 0, "_get_privateuse1_backend_name": "privateuseone"},
        settings="_DisableFuncTorch",
        classes="Graph ScriptMethod Value",
        enums={"DispatchKey": "AutocastCPU AutocastCUDA AutocastXPU"},
        values={"DispatchKeySet": lambda key: frozenset([key]), "_VariableFunctionsClass": rtensor},
        real={
            "torch._extensions": "_ExcludeDispatchKeyGuard",
            "builtins": "_TensorMeta=type",
            "rtensor._any_device": "_get_accelerator",
            "rtensor": "TensorBase=Tensor _TensorBase=Tensor",
        },
    ),
    "_C._nn": Part(
        real={
            "rtensor.nn.modules._conversion": "_parse_to",
            # PyTorch's plain pickles name these here.
            "rtensor.nn.functional": """avg_pool2d avg_pool3d elu_ gelu hardtanh_ leaky_relu_ linear
                log_sigmoid=logsigmoid one_hot scaled_dot_product_attention softplus softshrink""",
        }
    ),
    "_C._functorch": Part(
        NO_TRANSFORMS,
        no="is_legacy_batchedtensor",
        real={"rtensor._C": "is_batchedtensor=_is_batched is_functorch_wrapped_tensor=_is_batched"},
        answers={"get_interpreter_stack": None, "maybe_current_level": None},
        refused="_add_batch_dim _remove_batch_dim",
    ),
    "_functorch.vmap": Part(
        NO_TRANSFORMS,
        refused="_add_batch_dim _broadcast_to_and_flatten _get_name _maybe_remove_batch_dim",
        real={"rtensor": "Tensor", "rtensor.utils._pytree": "tree_flatten tree_unflatten"},
    ),
    "masked": Part("has no MaskedTensor: give the functions of torch.masked a mask", classes="MaskedTensor"),
    "__future__": Part(
        "always converts a module's parameters in place",
        no="get_overwrite_module_params_on_conversion get_swap_module_params_on_conversion",
        refused="set_overwrite_module_params_on_conversion set_swap_module_params_on_conversion",
    ),
    "_tensor": Part(NO_DISPATCHER, refused="Tensor._make_wrapper_subclass"),
    "classes": Part(real={"torch._extensions": "load_library"}),
    "ops": Part(real={"torch._extensions": "load_library"}),
    "utils._python_dispatch": Part(
        NO_DISPATCHER,
        no="is_traceable_wrapper_subclass",
        answers={"_get_current_dispatch_mode": None, "_get_current_dispatch_mode_stack": ()},
        classes="TorchDispatchMode",
    ),
    "nn.utils._per_sample_grad": Part(NO_TRANSFORMS, refused="call_for_per_sample_grads"),
    # Quantizers
    "ao.quantization": _QUANTIZER,
    "ao.quantization.stubs": _QUANTIZER,
    "quantization": _QUANTIZER,
    "ao.nn.quantized": _QUANTIZED_LAYERS,
    "nn.quantized": _QUANTIZED_LAYERS,
    # Other devices
    "mps": _OTHER_DEVICE,
    "mtia": _OTHER_DEVICE,
    "xpu": _OTHER_DEVICE,
    "cuda": Part(ignored="ipc_collect"),
    "cuda.amp.autocast_mode": Part(real={"rtensor.cuda.amp": "autocast custom_bwd custom_fwd"}),
    "cuda.amp.grad_scaler": Part(real={"rtensor.cuda.amp": "GradScaler"}),
    "cuda.nvtx": Part(ignored="mark range_pop range_push", settings="range"),
    "autograd.profiler": Part("has no markers for other profilers: use torch.profiler", classes="emit_itt emit_nvtx"),
    "nested": Part(NO_NESTED, refused="as_nested_tensor nested_tensor"),
    "utils.data.datapipes.iter.combinatorics": Part(NO_PIPES, classes="ShufflerIterDataPipe"),
    "utils.data.datapipes.datapipe": Part(
        NO_PIPES,
        classes="_IterDataPipeSerializationWrapper _MapDataPipeSerializationWrapper",
        real={"rtensor.utils.data._datapipes": "DataChunk IterDataPipe MapDataPipe"},
    ),
    "utils.data.graph_settings": Part(
        NO_PIPES, refused="apply_random_seed apply_sharding apply_shuffle_settings get_all_graph_pipes"
    ),
    "utils.data.dataloader": Part(NO_PIPES, refused="_sharding_worker_init_fn"),
    # Aids for reporting a worker's death, which a loader also learns by asking the process
    "utils.data._utils.signal_handling": Part(
        ignored="_remove_worker_pids _set_SIGCHLD_handler _set_worker_pids _set_worker_signal_handlers"
    ),
    "multiprocessing": Part(ignored="_set_thread_name"),
    # Sharding and remote calls
    "distributed": Part(
        NO_SHARDING,
        no="is_gloo_available is_xccl_available",
        classes="DeviceMesh",
        refused="init_device_mesh",
        real={"torch._C._distributed_c10d": _STORES},
    ),
    "distributed.distributed_c10d": Part(no="is_xccl_available"),
    "_C._distributed_c10d": Part(NO_STORES, classes=f"{_STORES} Reducer"),
    "nn.parallel": Part(
        "has no copies of a module to call in threads: use DataParallel", refused="parallel_apply replicate"
    ),
    "distributed.device_mesh": Part(NO_SHARDING, classes="DeviceMesh", refused="init_device_mesh"),
    "distributed.tensor": _DTENSOR,
    "distributed._tensor": _DTENSOR,
    "distributed.tensor.placement_types": _DTENSOR,
    "distributed.tensor.experimental": Part(NO_SHARDING, refused="context_parallel implicit_replication"),
    "distributed._tensor.experimental": Part(NO_SHARDING, refused="implicit_replication"),
    "distributed.fsdp": _FSDP,
    "distributed.fsdp.api": _FSDP,
    "distributed.fsdp.fully_sharded_data_parallel": _FSDP,
    "distributed._composable.fsdp": _FSDP,
    "distributed.tensor._utils": Part(NO_SHARDING, refused="compute_local_shape_and_global_offset"),
    "distributed._functional_collectives": Part(
        NO_SHARDING,
        classes="AsyncCollectiveTensor",
        refused="all_gather_tensor all_to_all_single all_to_all_single_autograd permute_tensor wait_tensor",
    ),
    "distributed.algorithms.ddp_comm_hooks.default_hooks": Part(
        NO_COMPRESSION,
        refused="allreduce_hook bf16_compress_hook bf16_compress_wrapper fp16_compress_hook fp16_compress_wrapper",
    ),
    "distributed.algorithms.ddp_comm_hooks.powerSGD_hook": Part(
        NO_COMPRESSION, classes="PowerSGDState", refused="batched_powerSGD_hook powerSGD_hook"
    ),
    "distributed.algorithms.ddp_comm_hooks.post_localSGD_hook": Part(
        NO_COMPRESSION, classes="PostLocalSGDState", refused="post_localSGD_hook"
    ),
    "distributed.elastic.multiprocessing.errors": Part(hints="record"),  # it writes an error down for torchrun
    "distributed.rpc": Part(NO_RPC, no="is_available", refused="init_rpc rpc_async shutdown"),
    "distributed.rpc.api": Part(hints="_require_initialized"),
    "_C._distributed_rpc": Part(NO_RPC, no="_is_current_rpc_agent_set", classes="PyRRef"),
}

# PyTorch's second package. Only a program that has imported `torch` finds it.
FUNCTORCH = Part(
    NO_TRANSFORMS,
    classes="FunctionalModule FunctionalModuleWithBuffers",
    refused="make_functional make_functional_with_buffers",
    real={"rtensor.func": "grad grad_and_value hessian jacfwd jacrev jvp vjp vmap"},
)

# The package offers these too, each from a module above.
SHORTCUTS = {
    "ScriptFunction": "jit",
    "ScriptModule": "jit",
    "Stream": "cuda",
}
