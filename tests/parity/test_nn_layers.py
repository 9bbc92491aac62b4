"""Every module of `nn` against PyTorch's: signature, text, initial state, outputs, gradients and buffers.

A case is two expressions, for the module and for a call of it as `m`, in the names of `vocabulary`.
"""

import importlib
import inspect
import itertools
import re

import pytest
import torch
from both import agree, noise

import rtensor


def vocabulary(library, inputs):
    seeds = itertools.count()

    def x(*shape):
        inputs.append(noise(library, *shape, seed=next(seeds)).requires_grad_())
        return inputs[-1] * 1  # not a leaf, so that it may be overwritten

    def hidden(*shape):
        """A bool mask that leaves the first key in view."""
        return (noise(library, *shape, seed=next(seeds)) > 0.3) & (library.arange(shape[-1]) > 0)

    return {
        **vars(library.nn.utils.rnn),
        **vars(library.nn.utils),
        **vars(library.nn),
        "torch": library,
        "DataParallel": library.nn.DataParallel,
        "P": library.nn.utils.parametrizations,
        "prune": importlib.import_module(f"{library.__name__}.nn.utils.prune"),
        "T": library.tensor,
        "x": x,
        "hidden": hidden,
        "data": lambda *shape: noise(library, *shape, seed=next(seeds)),
        "causal": library.nn.Transformer.generate_square_subsequent_mask,
    }


def each(modules, *calls):
    return [(module.strip(), call) for module in modules.split(";") for call in calls]


def each_rank(modules, *calls):
    """`#` stands for the rank, and `...` for that many sizes."""
    return [
        (module.replace("#", str(rank)), call.replace("...", ", ".join("765"[:rank])))
        for rank in (1, 2, 3)
        for module, call in each(modules, *calls)
    ]


def each_reduction(modules, call):
    return [
        (f"{module[:-1]}{'' if module.endswith('()') else ', '}reduction={reduction!r})", call)
        for module, _ in each(modules, call)
        for reduction in ("none", "mean", "sum")
    ]


PACKED = "pack_padded_sequence(x(5, 3, 4), [2, 4, 3], enforce_sorted=False)"
CASES = [
    *each(
        """Tanh(); Sigmoid(); LogSigmoid(); Softsign(); Tanhshrink(); ReLU(); ReLU(True); ReLU6(); ReLU6(True); SELU();
        SELU(True); SiLU(); SiLU(True); Mish(); Mish(True); Hardsigmoid(); Hardsigmoid(True); Hardswish();
        Hardswish(True); ELU(); ELU(0.5, True); CELU(2.0); CELU(inplace=True); LeakyReLU(); LeakyReLU(0.2, True);
        RReLU(0.2, 0.2); Threshold(0.1, 3); Threshold(0.1, -3, True); Hardtanh(); Hardtanh(-2, 0.5, True); PReLU();
        PReLU(4, 0.1); GELU(); GELU('tanh'); Softplus(); Softplus(2, 1); Hardshrink(); Softshrink(0.2); Softmax(1);
        Softmin(0); LogSoftmax(-1); GLU(); GLU(1); Softmax2d(); Identity(3); Linear(6, 2); Linear(6, 2, False);
        Flatten(); Unflatten(1, (2, -1)); PixelShuffle(2); PixelUnshuffle(2); ChannelShuffle(2); Unfold(2, 2, 1, 2);
        Upsample(5); Upsample(scale_factor=2); Upsample(scale_factor=(1.5, 2), mode='bilinear'); LayerNorm(6);
        Upsample((3, 9), mode='bicubic', align_corners=True); UpsamplingNearest2d(scale_factor=2); RMSNorm(6);
        UpsamplingBilinear2d(7); LayerNorm((4, 6), 0.1, bias=False); LayerNorm(6, elementwise_affine=False);
        RMSNorm([4, 6], 0.1, False); GroupNorm(2, 4); GroupNorm(4, 4, 0.1, False); GroupNorm(1, 4, bias=False);
        LocalResponseNorm(3, 0.5); AvgPool2d((2, 3), divisor_override=5); AdaptiveAvgPool2d((None, 4));
        AdaptiveMaxPool2d((3, None)); Conv2d(4, 2, (1, 3), (2, 1), (0, 2), padding_mode='circular'); Dropout(0.0);
        Dropout(1.0, True); AlphaDropout(0.0); FeatureAlphaDropout(0.0); ReflectionPad2d((1, 2, 0, 3));
        weight_norm(Linear(6, 3)); weight_norm(Conv2d(4, 2, 2), dim=1); weight_norm(Linear(6, 3), dim=None);
        weight_norm(Linear(6, 3), dim=-1); remove_weight_norm(weight_norm(Linear(6, 3))); spectral_norm(Linear(6, 3));
        spectral_norm(ConvTranspose2d(4, 2, 2), n_power_iterations=2); 2 * Sequential(Linear(6, 6), Tanh());
        remove_spectral_norm(spectral_norm(Linear(6, 3)))""",
        "m(x(2, 4, 4, 6) * 3)",
    ),
    *each("Fold((4, 5), 2, padding=1)", "m(x(2, 8, 30))"),
    *each(
        "Bilinear(3, 3, 2); Bilinear(3, 3, 2, False); CosineSimilarity(0); PairwiseDistance(1, 0.1, True)",
        "m(x(4, 3), x(4, 3))",
    ),
    *each_rank(
        """Conv#d(4, 6, 3); Conv#d(4, 6, 2, 2, 1, 2, 2, False); Conv#d(4, 2, 2, padding='same', dilation=3);
        Conv#d(4, 2, 2, padding='valid'); Conv#d(4, 2, 4, padding='same', padding_mode='reflect');
        Conv#d(4, 2, 3, 2, 2, padding_mode='replicate'); Conv#d(4, 2, 3, padding='valid', padding_mode='circular');
        ConvTranspose#d(4, 6, 2); ConvTranspose#d(4, 6, 3, 2, 1, 1, 2, False, 2); MaxPool#d(2);
        MaxPool#d(3, 2, 1, 2, True, True); AvgPool#d(2); AvgPool#d(3, 2, 1, True, False); LPPool#d(2, 2);
        LPPool#d(4, 2, 1, True); AdaptiveAvgPool#d(3); AdaptiveMaxPool#d(3); AdaptiveMaxPool#d(2, True); ZeroPad#d(1);
        ConstantPad#d(2, 1.5); ReflectionPad#d(2); ReplicationPad#d(2); CircularPad#d(2); Dropout#d(0.0);
        InstanceNorm#d(4); InstanceNorm#d(4, 0.1, 0.3, True, True)""",
        "m(x(2, 4, ...)), m(x(4, ...))",
    ),
    *each_rank("ConvTranspose#d(2, 2, 3, 2, 1)", "m(x(1, 2, ...), [2 * size for size in [...]])"),
    *each_rank(
        "ModuleList([MaxPool#d(2, return_indices=True), MaxUnpool#d(2)])",
        "m[1](*m[0](x(2, 2, *[size // 2 * 2 for size in [...]])))",
        "m[1](*m[0](x(2, 2, ...)), [...])",
    ),
    *each_rank(
        """BatchNorm#d(4); BatchNorm#d(4, momentum=None); BatchNorm#d(4, 0.1, 0.5, False);
        BatchNorm#d(4, track_running_stats=False); BatchNorm#d(4, bias=False)""",
        "m(x(2, 4, ...)), m(x(3, 4, ...) + 2)",
    ),
    *each("BatchNorm1d(4); SyncBatchNorm(4)", "m(x(5, 4))"),
    *each(
        """Embedding(5, 3); Embedding(5, 3, -1, scale_grad_by_freq=True); Embedding(5, 3, max_norm=1.0, norm_type=1);
        Embedding(5, 3, sparse=True); Embedding.from_pretrained(data(5, 3)); EmbeddingBag(5, 3);
        Embedding.from_pretrained(data(5, 3), False, 1); EmbeddingBag(5, 3, mode='max', padding_idx=1);
        EmbeddingBag(5, 3, 1.0, mode='sum'); EmbeddingBag.from_pretrained(data(5, 3))""",
        "m(T([[1, 4, 1], [0, 2, 4]]))",
    ),
    *each("EmbeddingBag(5, 3, mode='sum', include_last_offset=True)", "m(T([1, 4, 1, 0]), T([0, 1, 1, 4]), x(4))"),
    *each_reduction(
        """L1Loss(); MSELoss(); SmoothL1Loss(beta=0.5); HuberLoss(delta=0.5); PoissonNLLLoss(); BCELoss();
        PoissonNLLLoss(False, True, eps=0.1); BCELoss(data(4).abs()); KLDivLoss(); KLDivLoss(log_target=True);
        BCEWithLogitsLoss(data(4).abs(), pos_weight=data(4).abs()); MultiLabelSoftMarginLoss(data(4))""",
        "m(x(3, 4).sigmoid(), data(3, 4).sigmoid())",
    ),
    *each("KLDivLoss(reduction='batchmean')", "m(x(3, 4), data(3, 4).softmax(1))"),
    *each_reduction(
        """NLLLoss(data(4).abs(), ignore_index=1); CrossEntropyLoss(); MultiMarginLoss(2, 0.5, data(4));
        CrossEntropyLoss(data(4).abs(), ignore_index=3, label_smoothing=0.1)""",
        "m(x(3, 4), T([1, 3, 0]))",
    ),
    *each_reduction("SoftMarginLoss(); HingeEmbeddingLoss(0.5)", "m(x(3, 4), data(3, 4).sign())"),
    *each_reduction("MultiLabelMarginLoss()", "m(x(2, 3), T([[2, 0, -1], [1, -1, 0]]))"),
    *each_reduction("MarginRankingLoss(0.5)", "m(x(5), x(5), data(5).sign())"),
    *each_reduction("CosineEmbeddingLoss(0.1)", "m(x(5, 3), x(5, 3), data(5).sign())"),
    *each_reduction("GaussianNLLLoss(full=True, eps=0.5)", "m(x(5, 3), x(5, 3), x(5, 3).exp())"),
    *each_reduction(
        "CTCLoss(1, zero_infinity=True)", "m(x(6, 2, 4).log_softmax(2), T([[2, 2], [3, 0]]), (6, 4), (2, 1))"
    ),
    *each_reduction(
        """TripletMarginLoss(2.0, 1, 0.1, True); TripletMarginWithDistanceLoss();
        TripletMarginWithDistanceLoss(distance_function=CosineSimilarity(), margin=0.5, swap=True)""",
        "m(x(5, 3), x(5, 3), x(5, 3))",
    ),
    *each(
        """RNN(4, 3); RNN(4, 3, 2, 'relu', False, True); GRU(4, 3, 2, bidirectional=True); GRU(4, 3, 2, dropout=1.0);
        LSTM(4, 3); LSTM(4, 3, 2, True, True, 0, True, 2); LSTM(4, 3, bias=False, proj_size=2)""",
        "m(x(5, 2, 4)), m(x(5, 4)), m.all_weights",
        f"m({PACKED})",
    ),
    *each("GRU(4, 2, 2)", "m(x(5, 3, 4), x(2, 3, 2)), m(x(5, 4), x(2, 2))", f"m({PACKED}, x(2, 3, 2))"),
    *each("LSTM(4, 2, bidirectional=True)", "m(x(5, 4), (x(2, 2), x(2, 2)))", f"m({PACKED}, (x(2, 3, 2), x(2, 3, 2)))"),
    *each(
        "RNNCell(4, 3); RNNCell(4, 3, False, 'relu'); GRUCell(4, 3); LSTMCell(4, 3); LSTMCell(4, 3, False)",
        "m(x(2, 4), m(x(2, 4))), m(x(4), m(x(4)))",
    ),
    *each(
        "Identity()",
        f"pad_packed_sequence({PACKED}, True, -1.0, 6), unpack_sequence({PACKED}.double())",
        "pad_packed_sequence(pack_padded_sequence(x(3, 5), T([5, 2, 2]), True))",
        "pack_sequence([x(2, 3), x(4, 3), x(2, 3)], False), unpad_sequence(x(4, 2, 3), T([1, 3]))",
    ),
    *each(
        """MultiheadAttention(6, 2); MultiheadAttention(6, 2, 1.0, False);
        MultiheadAttention(6, 2, add_bias_kv=True, add_zero_attn=True); MultiheadAttention(6, 2, add_zero_attn=True)""",
        "m(*[x(4, 3, 6)] * 3), m(*[x(4, 3, 6)] * 3, need_weights=False)",
        "m(x(4, 3, 6), x(5, 3, 6), x(5, 3, 6), hidden(3, 5), True, hidden(6, 4, 5), False)",
        "m(x(4, 3, 6), *[x(5, 3, 6)] * 2, data(3, 5), False, data(4, 5))",
        "m(x(4, 6), x(5, 6), x(5, 6), hidden(5), attn_mask=hidden(2, 4, 5))",
        "m(*[x(4, 3, 6)] * 3, attn_mask=causal(4), is_causal=True)",
    ),
    *each("MultiheadAttention(6, 3, kdim=2, vdim=4, batch_first=True)", "m(x(3, 4, 6), x(3, 5, 2), x(3, 5, 4))"),
    *each(
        """TransformerEncoderLayer(6, 2, 8, 0.0); TransformerEncoderLayer(6, 2, 8, 0.0, GELU(), 0.1, True, True, False);
        TransformerEncoder(TransformerEncoderLayer(6, 2, 8, 0.0, 'gelu'), 2, LayerNorm(6), False)""",
        "m(x(4, 6)), m(x(4, 4, 6), hidden(4, 4), hidden(4, 4)), m(x(4, 4, 6), causal(4), is_causal=True)",
    ),
    *each(
        "TransformerDecoderLayer(6, 2, 8, 0.0); TransformerDecoder(TransformerDecoderLayer(6, 2, 8, 0.0), 2)",
        "m(x(4, 3, 6), x(5, 3, 6), hidden(4, 4), hidden(4, 5), hidden(3, 4), hidden(3, 5))",
    ),
    *each(
        "Transformer(6, 2, 1, 2, 8, 0.0); Transformer(6, 2, 2, 1, 8, 0.0, norm_first=True, bias=False)",
        "m(x(5, 3, 6), x(4, 3, 6), hidden(5, 5), hidden(4, 4), hidden(4, 5), hidden(3, 5), hidden(3, 4), hidden(3, 5))",
        "m(x(5, 6), x(4, 6), tgt_mask=causal(4))",
    ),
    *each_rank(
        """LazyConv#d(6, 3, 2, 1, groups=2); LazyConv#d(2, 2, bias=False); LazyConvTranspose#d(6, 2, 2, groups=2);
        LazyBatchNorm#d(); LazyBatchNorm#d(0.1, None, False); LazyBatchNorm#d(bias=False); LazyInstanceNorm#d();
        LazyInstanceNorm#d(track_running_stats=False); LazyLinear(#)""",
        "m(x(2, 4, ...)), repr(m)",
    ),
    *each(
        """FractionalMaxPool2d(2, 3, _random_samples=data(2, 4, 2).sigmoid());
        FractionalMaxPool2d((2, 3), None, 0.5, True, data(2, 4, 2).sigmoid())""",
        "m(x(2, 4, 7, 8))",
    ),
    *each("FractionalMaxPool3d(2, (2, 3, 3), _random_samples=data(1, 2, 3).sigmoid())", "m(x(1, 2, 5, 6, 7))"),
    # PyTorch's gradient is wrong, and so are its values past the first few channels.
    *each("CrossMapLRN2d(7, 0.5, 0.6, 2)", "m(data(2, 4, 3, 3))"),
    *each("NLLLoss2d(data(3).abs())", "m(x(1, 3, 1, 2), T([[[2, 0]]]))"),
    *each("MSELoss(False); L1Loss(None, False); BCEWithLogitsLoss(None, True, True)", "m(x(3), data(3).sigmoid())"),
    *each("CrossEntropyLoss(None, False, 1); NLLLoss(None, None, 1, False)", "m(x(3, 4), T([1, 3, 0]))"),
    *each_reduction(
        """LinearCrossEntropyLoss(4, 5); LinearCrossEntropyLoss(4, 5, options=LinearCrossEntropyOptions(True, 2, None));
        LinearCrossEntropyLoss(4, 5, bias=True, weight=data(5).abs(), ignore_index=3, label_smoothing=0.1)""",
        "m(x(3, 4), T([1, 3, 0])), m(x(4), T(2))",
    ),
    *each("LinearCrossEntropyLoss(4, 3, out_features=(2,))", "m(x(1, 4), T([[1, 2]])), m(x(1, 4), x(1, 3, 2).exp())"),
    *each("AdaptiveLogSoftmaxWithLoss(8, 9, [2, 5], 2.0, True)", "m(x(4, 8), T([0, 8, 3, 4])), m(x(8), T(6))"),
    *each("AdaptiveLogSoftmaxWithLoss(8, 9, [1, 3], 2.0)", "m.log_prob(x(4, 8))"),
    *each("Container(a=Linear(2, 2)); ModuleDict({'a': DataParallel(Linear(2, 2))})", "m.a(x(3, 2))"),
    *each("RNNCellBase(2, 3, True, 2)", "m.weight_ih @ x(2)"),
    *each(
        """P.weight_norm(Linear(6, 3)); P.weight_norm(Conv2d(4, 2, 2), dim=None); P.spectral_norm(Linear(6, 3));
        P.spectral_norm(ConvTranspose2d(4, 2, 2), n_power_iterations=2); P.spectral_norm(Linear(6, 3), 'bias');
        P.orthogonal(Linear(6, 6)); P.orthogonal(Linear(6, 3), orthogonal_map='cayley'); P.orthogonal(Conv2d(4, 2, 2));
        P.orthogonal(Linear(6, 8), orthogonal_map='matrix_exp', use_trivialization=False);
        P.spectral_norm(P.weight_norm(Linear(6, 3))); prune.identity(Linear(6, 3), 'bias');
        prune.l1_unstructured(prune.l1_unstructured(Linear(6, 3), 'weight', 0.3), 'weight', 4, data(3, 6));
        prune.ln_structured(prune.random_structured(Conv2d(4, 6, 2), 'weight', 2, 0), 'weight', 0.5, 1, 0);
        prune.ln_structured(Linear(6, 3), 'weight', 2, 'fro', -1);
        prune.custom_from_mask(prune.random_unstructured(Linear(6, 3), 'weight', 0.5), 'weight', data(3, 6) > 0);
        prune.remove(prune.l1_unstructured(Linear(6, 3), 'weight', 5), 'weight');
        fuse_conv_bn_eval(Conv2d(4, 2, 2).eval(), BatchNorm2d(2, 0.5).eval());
        fuse_linear_bn_eval(Linear(6, 2).eval(), BatchNorm1d(2, 0.5).eval());
        convert_conv2d_weight_memory_format(Conv2d(4, 2, 2), torch.channels_last)""",
        "m(x(2, 4, 4, 6))",
    ),
    *each("P.weight_norm(GRU(4, 3), 'weight_hh_l0')", "m(x(5, 2, 4))"),
    *each("ModuleDict({'b': Linear(2, 2), 'a': Tanh()}); ModuleDict([('b', Linear(2, 2))])", "list(m), m['b'](x(2))"),
    *each("ParameterDict({'b': data(2), 'a': data(2, 3), 'c': 1})", "list(m), m['b'] * x(2), m.get('d'), m['c']"),
    *each("ParameterList([data(2), 'text', data(2, 3)])", "len(m), m[-1] * x(3), list(m[:2])"),
]


def tensors_in(value):
    if isinstance(value, list | tuple):
        return [tensor for part in value for tensor in tensors_in(part)]
    return [value] if hasattr(value, "requires_grad") else []


def copied(state):
    return {key: repr(x) if "Uninitialized" in type(x).__name__ else x.clone() for key, x in state.items()}


def text(module):
    return re.sub(r"\b(rtensor|torch)\.", "", repr(module))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("make", "call"), CASES)
def test_module(make, call):
    def program(library):
        inputs = []
        names = vocabulary(library, inputs)
        library.manual_seed(0)
        module = names["m"] = eval(make, names)
        results = {"text": text(module), "initial": copied(module.state_dict())}
        # Away from the initial ones and zeros, which would hide mistakes.
        with library.no_grad():
            for seed, parameter in enumerate(module.parameters(), 100):
                if not library.nn.parameter.is_lazy(parameter):
                    parameter += 0.2 * noise(library, *parameter.shape, seed=seed)
        for mode in ("train", "eval"):
            inputs.clear()
            getattr(module, mode)().zero_grad()
            output = eval(call, names)
            parts = [tensor for tensor in tensors_in(output) if tensor.requires_grad]
            if parts:
                sum((part * noise(library, *part.shape, seed=7)).sum() for part in parts).backward()
            grads = [None if leaf.grad is None else leaf.grad.to_dense() for leaf in (*inputs, *module.parameters())]
            results[mode] = {"output": output, "grads": grads, "state": copied(module.state_dict())}
        return results

    agree(program, 5e-5)


# These choose rows or entries by their values.
NEEDS_VALUES = re.compile(r"\(prune\.[lr]\w*structured.*(0\.5, 1, 0|data\(3, 6\))\)$|WithLoss.*True")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("make", "call"), [case for case in CASES if not NEEDS_VALUES.search(case[0])])
def test_module_on_meta(make, call):
    # An unsorted batch's order is on meta, and would size what is unpacked.
    call = call.partition(", unpack_sequence")[0]

    def shapes(device):
        inputs, found = [], []
        names = vocabulary(rtensor, inputs)
        # Lengths decide sizes, so they stay on the host.
        names["T"] = lambda *args, **kwargs: rtensor.tensor(*args, **kwargs, device="cpu" if "pack" in call else None)
        with rtensor.device(device):
            module = names["m"] = eval(make, names)
            for mode in (module.train, module.eval):
                mode().zero_grad()
                outputs = list(tensors_in(eval(call, names)))
                if parts := [tensor.sum() for tensor in outputs if tensor.requires_grad]:
                    sum(parts).backward()
                grads = [leaf.grad for leaf in (*inputs, *module.parameters()) if leaf.grad is not None]
                assert all(x.device.type == device for x in outputs + grads if x.is_floating_point())
                found += [(x.shape, x.dtype, x.layout) for x in outputs + grads]
        return found

    assert shapes("meta") == shapes("cpu")


@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("lengths", [[3, 2, 2], [2, 3, 2]])
def test_unpacked_sequences_have_the_same_strides(lengths, batch_first):
    def strides(library):
        rnn = library.nn.utils.rnn
        packed = rnn.pack_padded_sequence(noise(library, 3, 3, 2), lengths, batch_first, lengths[0] == 3)
        padded, sizes = rnn.pad_packed_sequence(packed, batch_first)
        parts = *rnn.unpack_sequence(packed), *rnn.unpad_sequence(padded.detach(), sizes, batch_first)
        return [tensor.stride() for tensor in (packed.data, padded, *parts)]

    assert strides(rtensor) == strides(torch)


def test_a_module_has_the_same_attributes_and_versions():
    ours, theirs = (library.nn.Sequential(library.nn.BatchNorm1d(2), library.nn.Tanh()) for library in (rtensor, torch))
    assert {name: type(x) for name, x in vars(ours).items()} == {name: type(x) for name, x in vars(theirs).items()}
    assert ours.state_dict()._metadata == theirs.state_dict()._metadata


MODULES = [
    name
    for name, kind in inspect.getmembers(rtensor.nn)
    if isinstance(kind, type) and issubclass(kind, rtensor.nn.Module)
]


def test_every_module_has_a_case():
    made = set(re.findall(r"\w+", " ".join(make for make, _ in CASES)))
    assert set(MODULES) - made == {"Module", "RNNBase"}


@pytest.mark.parametrize("name", MODULES)
def test_signature(name):
    def parameters(function):
        return [
            (name, getattr(parameter.default, "__name__", parameter.default))
            for name, parameter in inspect.signature(function).parameters.items()
            if name not in ("min_value", "max_value")
        ]

    for method in ("__init__", "forward"):
        ours, theirs = (getattr(getattr(library.nn, name), method) for library in (rtensor, torch))
        if not inspect.getfullargspec(theirs).varargs:
            assert parameters(ours) == parameters(theirs)


@pytest.mark.parametrize("make", sorted({make for make, _ in CASES if re.fullmatch(r"\w+\([^(]*\)", make)}))
def test_dtype_reaches_every_tensor(make):
    if "dtype" in inspect.signature(getattr(rtensor.nn, make.partition("(")[0])).parameters:
        module = eval(f"{make[:-1]}{'' if make.endswith('()') else ', '}dtype=torch.float64)", vocabulary(rtensor, []))
        assert {tensor.dtype for tensor in module.state_dict().values()} <= {rtensor.float64, rtensor.int64}


@pytest.mark.parametrize(
    "fill",
    [
        "eye_(torch.empty(3, 5))",
        "dirac_(torch.empty(6, 2, 3, 4), 2)",
        "dirac_(torch.empty(2, 5, 3))",
        "orthogonal_(torch.empty(3, 2, 4), 2)",
        "orthogonal_(Parameter(torch.empty(7, 3)))",
        "sparse_(torch.empty(10, 3), 0.25)",
        "trunc_normal_(torch.empty(4, 5), std=0.02)",
    ],
)
def test_initialiser(fill):
    def program(library):
        library.manual_seed(0)
        return eval(f"init.{fill}", vocabulary(library, []))

    agree(program)


@pytest.mark.parametrize(
    "action",
    [
        "clip_grad_norm_(m.parameters(), 0.5)",
        "clip_grad_norm_(m.parameters(), 100, 1)",
        "clip_grad_norm_(m.weight, 0.5, 'inf')",
        "clip_grad_norm_([], 1)",
        "clip_grad_value_(m.parameters(), 0.5)",
        "vector_to_parameters(parameters_to_vector(m.parameters()).flip(0), m.parameters())",
    ],
)
def test_utility(action):
    def program(library):
        library.manual_seed(0)
        layer = library.nn.Linear(3, 2)
        layer(noise(library, 4, 3)).square().sum().backward()
        return eval(action, vocabulary(library, []) | {"m": layer}), [(p, p.grad) for p in layer.parameters()]

    agree(program)


@pytest.mark.parametrize(
    "mistake",
    """Conv2d(3, 4, 1, groups=2); Conv1d(1, 1, 3, 2, 'same'); Conv1d(1, 1, 1, padding='full'); GroupNorm(3, 4);
    Conv1d(1, 1, 1, padding_mode='wrap'); ConvTranspose1d(1, 1, 1, padding_mode='reflect'); Dropout2d(1.5);
    ConvTranspose1d(1, 1, 3, 2)(x(1, 1, 4), [11]); BatchNorm2d(2)(x(2, 2, 2)); BatchNorm1d(2)(x(1, 2));
    InstanceNorm1d(2, affine=True)(x(1, 3, 4)); Embedding(3, 2, 3); Embedding.from_pretrained(data(3)); LSTM(2, 0);
    LSTM(2, 3, proj_size=3); RNN(2, 3, nonlinearity='elu'); GRU(2, 3)(x(4, 1, 3)); GRU(2, 3)(x(2)); Hardtanh(1, 0);
    GRU(2, 3)(x(4, 2, 2), x(1, 1, 3)); GRU(2, 3)(x(4, 2), x(1, 1, 3)); GRUCell(2, 3)(x(2, 2), x(1, 3));
    MultiheadAttention(5, 2); MultiheadAttention(4, 2)(*[x(3, 2, 4)] * 3, attn_mask=hidden(1, 3)); Unflatten(0, 2);
    MultiheadAttention(4, 2)(*[x(3, 2, 4)] * 3, hidden(3, 2)); MultiheadAttention(4, 2)(x(3, 2, 4), *[x(3, 1, 4)] * 2);
    MultiheadAttention(4, 2)(*[x(3, 4)] * 3, is_causal=True); TransformerEncoderLayer(4, 2, activation='tanh');
    pack_padded_sequence(x(3, 2), [1, 2]); pack_padded_sequence(x(3, 2), [2, 0]); ModuleDict({'keys': Tanh()});
    pad_packed_sequence(pack_sequence([x(3)]), total_length=2); ParameterList()[0]; ModuleDict()['a'];
    init.eye_(data(3)); init.dirac_(data(3, 2, 2), 2); weight_norm(weight_norm(Linear(2, 2)));
    remove_weight_norm(Linear(2, 2)); Linear(2, 2).get_submodule('weight'); Linear(2, 2).get_buffer('weight')
    """.replace("\n", "").split(";"),
)
def test_refusal(mistake):
    def program(library):
        with pytest.raises(
            (AssertionError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)
        ) as caught:
            eval(mistake.strip(), vocabulary(library, []))
        return caught.type

    agree(program)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("input_needs_grad", [False, True])
def test_backward_hooks(input_needs_grad):
    def program(library):
        library.manual_seed(0)
        nn, seen = library.nn, []
        model = nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.Linear(3, 2))
        for module in model.modules():
            module.register_full_backward_hook(lambda module, *grads: seen.append((type(module).__name__, grads)))
        model[1].register_full_backward_hook(lambda module, grads, _: (grads[0].clamp(min=0),), prepend=True)
        model[2].register_full_backward_pre_hook(lambda module, grads: (grads[0] * 3,))
        model(noise(library, 4, 3).requires_grad_(input_needs_grad)).square().sum().backward()
        return seen, [parameter.grad for parameter in model.parameters()]

    agree(program)
