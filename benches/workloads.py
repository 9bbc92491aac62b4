"""Benchmark workloads: (group, name, inputs, PyTorch-style statement, NumPy statement or None).

`inputs` binds names with f(*shape) for floats in [0.1, 1.1), i(high, *shape) for integers and
b(*shape) for masks. `s(n)` scales a size, so that the same table runs at other sizes.
"""

TINY = "x = f(8); y = f(8); m = f(4, 4)"
VEC = "x = f(s(1 << 20)); y = f(s(1 << 20))"
MAT = "x = f(s(1024), s(1024)); y = f(s(1024), s(1024))"
SPD = "a = spd(s(512)); y = f(s(512), 16, dtype='float64')"
ROW = "x = f(1, s(768)); w = f(s(3072), s(768))"
IMAGES = "x = f(8, 64, s(56), s(56))"

CNN = """
nn = torch.nn
stage = lambda a, b: [nn.Conv2d(a, b, 3, padding=1), nn.BatchNorm2d(b), nn.ReLU(), nn.MaxPool2d(2)]
head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, 10)]
step = stepper(nn.Sequential(*stage(3, 32), *stage(32, 64), *stage(64, 128), *head))
x = f(s(32), 3, 32, 32); k = i(10, len(x))
"""
TRANSFORMER = """
nn = torch.nn
layers = [nn.TransformerEncoderLayer(128, 4, 512, dropout=0, activation="gelu", batch_first=True) for _ in range(2)]
step = stepper(nn.Sequential(nn.Embedding(1000, 128), *layers, nn.Linear(128, 1000), nn.Flatten(0, 1)))
x = i(1000, s(16), 64); k = i(1000, x.numel())
"""

PER_SAMPLE = """
nn, fn = torch.nn, torch.func
net = fixed(nn.Sequential({}))
loss = lambda weights, x, k: F.cross_entropy(fn.functional_call(net, weights, x[None]), k[None])
weights, gradients = dict(net.named_parameters()), fn.vmap(fn.grad(loss), (None, 0, 0))
x = f(s(64), {}); k = i(10, len(x))
"""
SMALL_MLP = "nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 10)"
SMALL_CNN = """nn.Conv2d(1, 16, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(16, 32, 3), nn.ReLU(), nn.MaxPool2d(2),
    nn.Flatten(), nn.Linear(800, 10)"""
ENCODER = "nn.TransformerEncoderLayer(64, 4, 128, dropout=0, batch_first=True), nn.Flatten(), nn.Linear(2048, 10)"
FIRST_GRADIENT = "next(iter(gradients(weights, x, k).values()))"
ENSEMBLE = f"""
nn, fn = torch.nn, torch.func
nets = [fixed(nn.Sequential({SMALL_MLP})) for _ in range(16)]
weights, x = fn.stack_module_state(nets)[0], f(s(64), 256)
ensemble = fn.vmap(lambda weights, x: fn.functional_call(nets[0], weights, x), (0, None))
"""
SQUARE = "x = f(s(200)); a = f(len(x), len(x)) / len(x); g = lambda x: (a @ (a @ x).tanh()).sin() * x"
ROSENBROCK = "x = f(s(1000), 4); g = lambda x: (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()"

WORKLOADS = [
    ("call", "add", TINY, "x + y", "x + y"),
    ("call", "mul by a scalar", TINY, "x * 2.0", "x * 2.0"),
    ("call", "add in place", TINY, "x.add_(y)", "np.add(x, y, out=x)"),
    ("call", "sin", TINY, "torch.sin(x)", "np.sin(x)"),
    ("call", "overloaded function", TINY, "torch.mul(x, y)", "np.multiply(x, y)"),
    ("call", "sum", TINY, "x.sum()", "x.sum()"),
    ("call", "sum over a dim", TINY, "m.sum(dim=0)", "m.sum(axis=0)"),
    ("call", "max over a dim", TINY, "torch.max(m, 1)[0]", None),
    ("call", "select", TINY, "m[1]", "m[1]"),
    ("call", "slice", TINY, "m[1:3, ::2]", "m[1:3, ::2]"),
    ("call", "view", TINY, "m.view(2, 8)", "m.reshape(2, 8)"),
    ("call", "matmul 4x4", TINY, "m @ m", "m @ m"),
    ("call", "zeros", TINY, "torch.zeros(8)", "np.zeros(8, np.float32)"),
    ("call", "from a list", TINY, "torch.tensor([1.0, 2.0, 3.0])", "np.array([1.0, 2.0, 3.0], np.float32)"),
    (
        "call",
        "forward and backward",
        TINY + "; x.requires_grad_()",
        "torch.autograd.grad((x * y + x).tanh().sum(), x)[0]",
        None,
    ),
    ("elementwise", "add 16k", "x = f(s(1 << 14)); y = f(s(1 << 14))", "x + y", "x + y"),
    ("elementwise", "add 1M", VEC, "x + y", "x + y"),
    ("elementwise", "add 16M", "x = f(s(1 << 24)); y = f(s(1 << 24))", "x + y", "x + y"),
    ("elementwise", "broadcast a row", MAT, "x * y[0]", "x * y[0]"),
    ("elementwise", "broadcast over 3 columns", "x = f(s(300000), 3); y = f(3)", "x - y", "x - y"),
    ("elementwise", "add a transpose", MAT, "x + y.T", "x + y.T"),
    ("elementwise", "float32 + int64", VEC + "; k = i(9, len(x))", "x + k", None),
    ("elementwise", "bfloat16 mul", VEC + "; x = x.bfloat16(); y = y.bfloat16()", "x * y", None),
    ("elementwise", "to float16", VEC, "x.half()", "x.astype(np.float16)"),
    ("elementwise", "exp", VEC, "x.exp()", "np.exp(x)"),
    ("elementwise", "sin", VEC, "x.sin()", "np.sin(x)"),
    ("elementwise", "sin float64", "x = f(s(1 << 20), dtype='float64')", "x.sin()", "np.sin(x)"),
    ("elementwise", "tanh", VEC, "x.tanh()", "np.tanh(x)"),
    ("elementwise", "sigmoid", VEC, "x.sigmoid()", "1 / (1 + np.exp(-x))"),
    ("elementwise", "xlogy", VEC, "torch.xlogy(x, y)", "x * np.log(y)"),
    ("elementwise", "where", VEC + "; m = b(len(x))", "torch.where(m, x, y)", "np.where(m, x, y)"),
    ("reduction", "sum", MAT, "x.sum()", "x.sum()"),
    ("reduction", "sum of rows", MAT, "x.sum(0)", "x.sum(0)"),
    ("reduction", "sum of 3 columns", "x = f(s(300000), 3)", "x.sum(1)", "x.sum(1)"),
    ("reduction", "var", MAT, "x.var(1)", "x.var(1, ddof=1)"),
    ("reduction", "norm", MAT, "torch.linalg.vector_norm(x, dim=1)", "np.linalg.norm(x, axis=1)"),
    ("reduction", "amax", MAT, "x.amax(1)", "x.max(1)"),
    ("reduction", "argmax", MAT, "x.argmax(1)", "x.argmax(1)"),
    ("reduction", "median", "x = f(s(256), s(1023) | 1)", "x.median(1)[0]", "np.median(x, 1)"),
    ("reduction", "softmax", MAT, "x.softmax(1)", None),
    ("reduction", "logsumexp", MAT, "x.logsumexp(1)", None),
    ("reduction", "cumsum", MAT, "x.cumsum(1)", "x.cumsum(1)"),
    ("reduction", "logcumsumexp", "x = f(s(256), s(1024))", "x.logcumsumexp(1)", "np.logaddexp.accumulate(x, 1)"),
    (
        "reduction",
        "sort with indices",
        "x = f(s(256), s(1024))",
        "x.sort(1)[0]",
        "np.take_along_axis(x, x.argsort(1), 1)",
    ),
    ("reduction", "topk", "x = f(s(32), s(50000))", "x.topk(10)[0]", None),
    ("movement", "copy a transpose", MAT, "x.T.contiguous()", "np.ascontiguousarray(x.T)"),
    (
        "movement",
        "NCHW to NHWC",
        IMAGES,
        "x.permute(0, 2, 3, 1).contiguous()",
        "np.ascontiguousarray(x.transpose(0, 2, 3, 1))",
    ),
    ("movement", "cat", MAT, "torch.cat([x, y], 1)", "np.concatenate([x, y], 1)"),
    ("movement", "take rows", "x = f(s(30000), 256); k = i(len(x), s(4096))", "x[k]", "x[k]"),
    ("movement", "mask", VEC + "; m = b(len(x))", "x[m]", "x[m]"),
    ("movement", "nonzero", "m = b(s(1024), s(1024))", "m.nonzero()", "np.argwhere(m)"),
    ("movement", "scatter_add", MAT + "; k = i(len(x), *x.shape)", "x.scatter_add(1, k, y)", None),
    (
        "movement",
        "index_add",
        "x = f(s(5000), 64); k = i(len(x), s(50000)); y = f(len(k), 64)",
        "x.index_add(0, k, y)",
        None,
    ),
    ("movement", "roll", MAT, "x.roll((3, 5), (0, 1))", "np.roll(x, (3, 5), (0, 1))"),
    ("movement", "pixel_shuffle", IMAGES, "torch.pixel_shuffle(x, 2)", None),
    ("matmul", "64", "x = f(s(64), s(64))", "x @ x", "x @ x"),
    ("matmul", "256", "x = f(s(256), s(256))", "x @ x", "x @ x"),
    ("matmul", "1024", MAT, "x @ y", "x @ y"),
    ("matmul", "1024 float64", "x = f(s(1024), s(1024), dtype='float64')", "x @ x", "x @ x"),
    ("matmul", "512 complex64", "x = f(s(512), s(512), dtype='complex64')", "x @ x", "x @ x"),
    ("matmul", "one row by weights", "x = f(1, s(768)); w = f(s(3072), s(768))", "x @ w.T", "x @ w.T"),
    ("matmul", "16 rows by weights", "x = f(16, s(768)); w = f(s(3072), s(768))", "x @ w.T", "x @ w.T"),
    ("matmul", "batched", "x = f(96, s(128), 64)", "x @ x.mT", "x @ x.swapaxes(1, 2)"),
    ("matmul", "cdist", "x = f(s(1000), 64); y = f(s(1000), 64)", "torch.cdist(x, y)", None),
    ("nn", "conv 3x3", IMAGES + "; w = f(64, 64, 3, 3)", "F.conv2d(x, w, padding=1)", None),
    ("nn", "conv 7x7 stride 2", "x = f(8, 3, s(224), s(224)); w = f(64, 3, 7, 7)", "F.conv2d(x, w, None, 2, 3)", None),
    ("nn", "conv depthwise", IMAGES + "; w = f(64, 1, 3, 3)", "F.conv2d(x, w, padding=1, groups=64)", None),
    (
        "nn",
        "conv with backward",
        "x = f(16, 32, s(28), s(28)).requires_grad_(); w = f(64, 32, 3, 3).requires_grad_()",
        "torch.autograd.grad(F.conv2d(x, w, padding=1).sum(), (x, w))[1]",
        None,
    ),
    ("nn", "max_pool2d", IMAGES, "F.max_pool2d(x, 3, 2, 1)", None),
    ("nn", "batch_norm", IMAGES, "F.batch_norm(x, None, None, training=True)", None),
    ("nn", "layer_norm", "x = f(s(1024), 768); w = f(768)", "F.layer_norm(x, (768,), w, w)", None),
    ("nn", "gelu", VEC, "F.gelu(x)", None),
    (
        "nn",
        "causal attention",
        "x = f(4, 12, s(256), 64)",
        "F.scaled_dot_product_attention(x, x, x, is_causal=True)",
        None,
    ),
    ("nn", "LSTM", "x = f(s(50), 16, 128); net = fixed(torch.nn.LSTM(128, 128))", "net(x)[0]", None),
    (
        "nn",
        "MLP training step",
        "x = f(s(64), 64); k = i(10, len(x)); step = trainer(64, 128, 128, 10)",
        "step(x, k)",
        None,
    ),
    ("linalg", "solve", SPD, "torch.linalg.solve(a, y)", "np.linalg.solve(a, y)"),
    ("linalg", "inv", SPD, "torch.linalg.inv(a)", "np.linalg.inv(a)"),
    ("linalg", "qr", SPD, "torch.linalg.qr(a)[1]", "np.linalg.qr(a)[1]"),
    ("linalg", "svd", "a = spd(s(256))", "torch.linalg.svd(a)[1]", "np.linalg.svd(a)[1]"),
    ("linalg", "eigh", "a = spd(s(256))", "torch.linalg.eigh(a)[0]", "np.linalg.eigh(a)[0]"),
    (
        "linalg",
        "eig",
        "a = f(s(128), s(128), dtype='float64')",
        "torch.linalg.eig(a)[0].abs().sort()[0]",
        "np.sort(abs(np.linalg.eig(a)[0]))",
    ),
    (
        "linalg",
        "lstsq",
        "a = f(s(2000), s(100), dtype='float64'); y = f(len(a), 4, dtype='float64')",
        "torch.linalg.lstsq(a, y)[0]",
        "np.linalg.lstsq(a, y, rcond=None)[0]",
    ),
    ("linalg", "matrix_exp", "a = spd(s(128))", "torch.linalg.matrix_exp(a)", None),
    ("linalg", "many 4x4 inverses", "a = spd(4, s(10000))", "torch.linalg.inv(a)", "np.linalg.inv(a)"),
    ("linalg", "many 3x3 eigh", "a = spd(3, s(10000))", "torch.linalg.eigh(a)[0]", "np.linalg.eigh(a)[0]"),
    ("other", "stft", "x = f(s(480000)); w = f(400)", "torch.stft(x, 400, 160, window=w, return_complex=True)", None),
    (
        "other",
        "sparse by dense",
        "a = (f(s(2000), s(2000)) > 1.09).float().to_sparse(); y = f(s(2000), 64)",
        "torch.sparse.mm(a, y)",
        None,
    ),
    (
        "other",
        "coalesce",
        "k = i(2000, 2, s(200000)); v = f(s(200000))",
        "torch.sparse_coo_tensor(k, v, (2000, 2000)).coalesce().values()",
        None,
    ),
    ("other", "randn", "n = s(1 << 20)", "torch.randn(n)", "rng.standard_normal(n, np.float32)"),
    ("models", "CNN training step", CNN, "step(x, k)", None),
    ("models", "transformer training step", TRANSFORMER, "step(x, k)", None),
    ("func", "per-sample gradients, MLP", PER_SAMPLE.format(SMALL_MLP, "256"), FIRST_GRADIENT, None),
    ("func", "per-sample gradients, CNN", PER_SAMPLE.format(SMALL_CNN, "1, 28, 28"), FIRST_GRADIENT, None),
    ("func", "per-sample gradients, transformer", PER_SAMPLE.format(ENCODER, "32, 64"), FIRST_GRADIENT, None),
    ("func", "ensemble of 16 MLPs", ENSEMBLE, "ensemble(weights, x)", None),
    ("func", "jacrev, 200 by 200", SQUARE, "torch.func.jacrev(g)(x)", None),
    ("func", "jacfwd, 200 by 200", SQUARE, "torch.func.jacfwd(g)(x)", None),
    ("func", "1,000 Hessians", ROSENBROCK, "torch.vmap(torch.func.hessian(g))(x)", None),
    ("half", "1024 bfloat16", MAT + "; x = x.bfloat16(); y = y.bfloat16()", "x @ y", None),
    ("half", "1024 float16", MAT + "; x = x.half(); y = y.half()", "x @ y", None),
    ("half", "one row bfloat16", ROW + "; x = x.bfloat16(); w = w.bfloat16()", "x @ w.T", None),
    ("half", "one row float16", ROW + "; x = x.half(); w = w.half()", "x @ w.T", None),
]
