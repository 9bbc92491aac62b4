"""The kernels of the losses, past their thresholds: against NumPy, and against the composites that a recorded
backward pass differentiates."""

from functools import partial

import numpy as np
import pytest
from scipy import special

import rtensor as torch
from rtensor.nn import functional as F
from rtensor.testing import assert_close

LAYOUTS = {
    "contiguous": lambda x: x,
    "classes last": lambda x: x.movedim(1, -1).contiguous().movedim(-1, 1),
    "reversed": lambda x: x.permute(*range(x.ndim)[::-1]).contiguous().permute(*range(x.ndim)[::-1]),
    "gapped": lambda x: torch.stack([x, x], -1)[..., 0],
}


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def assert_gradients_agree(loss, *inputs):
    inputs = [x.detach().requires_grad_() for x in inputs]
    result = loss(*inputs)
    grad = torch.rand_like(result)
    fused, composed = (torch.autograd.grad(result, inputs, grad, True, recorded) for recorded in (False, True))
    assert_close(fused, composed, rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(700, 3), (40, 2500), (3, 5, 301), (2, 130, 7, 9), (1, 100)])
@pytest.mark.parametrize(("smoothing", "is_weighted"), [(0.0, False), (0.0, True), (0.2, False), (0.2, True)])
def test_cross_entropy(shape, layout, smoothing, is_weighted):
    x = LAYOUTS[layout](torch.randn(shape, dtype=torch.float64) * 3)
    target, weight = torch.randint(shape[1], (shape[0], *shape[2:])), torch.rand(shape[1], dtype=torch.float64)
    target.view(-1)[1::3] = -100
    weight = weight if is_weighted else torch.ones_like(weight)
    logs, kept = np.moveaxis(special.log_softmax(x.numpy(), 1), 1, -1) * weight.numpy(), target.numpy() >= 0
    labels = np.where(kept, target.numpy(), 0)
    picked = np.take_along_axis(logs, labels[..., None], -1)[..., 0]
    expected = torch.from_numpy(-((1 - smoothing) * picked + smoothing * logs.mean(-1)) * kept)

    def loss(x, reduction):
        given = weight.to(x.dtype) if is_weighted else None
        return F.cross_entropy(x, target, given, reduction=reduction, label_smoothing=smoothing)

    assert_close(loss(x, "none"), expected)
    assert_close(
        loss(x.float(), "mean").item(), expected.sum().item() / (weight.numpy()[labels] * kept).sum(), rtol=1e-5, atol=0
    )
    assert_close(loss(x.bfloat16(), "none").double(), expected, rtol=0.03, atol=0.1)
    for reduction in ("none", "mean"):
        assert_gradients_agree(lambda x, reduction=reduction: loss(x, reduction), x)
    assert_gradients_agree(lambda x: F.nll_loss(x, target, weight), x)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(40, 2500), (2, 37, 7, 9)])
@pytest.mark.parametrize(("smoothing", "is_weighted"), [(0.0, False), (0.2, True)])
def test_cross_entropy_of_probabilities(shape, layout, smoothing, is_weighted):
    x, target = LAYOUTS[layout](torch.randn(shape, dtype=torch.float64)), torch.rand(shape, dtype=torch.float64)
    weight = torch.rand(shape[1], dtype=torch.float64) if is_weighted else None
    terms = (x.log_softmax(1) * (target * (1 - smoothing) + smoothing / shape[1])).movedim(1, -1)
    expected = -(terms * weight if is_weighted else terms).sum(-1)
    for reduction, wanted in [("none", expected), ("mean", expected.mean())]:
        loss = partial(F.cross_entropy, weight=weight, reduction=reduction, label_smoothing=smoothing)
        assert_close(loss(x, target), wanted)
        assert_gradients_agree(loss, x, target)
        assert_gradients_agree(partial(loss, target=target), x)
        assert_gradients_agree(partial(loss, x), target)


@pytest.mark.parametrize("classes", [3, 200])
def test_an_ignored_sample_has_no_influence_and_a_certain_one_keeps_its_digits(classes):
    x, target = torch.full((20, classes), 1e4), torch.zeros(20, dtype=torch.int64)
    x[:, 0], x[3], target[3] = 1e4 + 50, torch.nan, -100
    loss = F.cross_entropy(x.requires_grad_(), target)
    assert loss.item() == pytest.approx((classes - 1) * np.exp(-50), rel=1e-5, abs=0)
    loss.backward()
    assert x.grad.isfinite().all() and not x.grad[3].any()


@pytest.mark.parametrize("label", [-1, 5, 2**62])
def test_a_target_that_is_no_class_is_refused(label):
    x, target = torch.ones(2, 5), torch.tensor([0, label])
    for loss, error in [(F.nll_loss, IndexError), (F.cross_entropy, IndexError), (F.multi_margin_loss, RuntimeError)]:
        with pytest.raises(error, match="expected targets from 0 to 4"):
            loss(x, target)
    with pytest.raises(RuntimeError, match="expected labels"):
        F.multilabel_margin_loss(x, torch.full((2, 5), label if label > 0 else -2))


@pytest.mark.parametrize("layout", ["contiguous", "reversed", "gapped"])
@pytest.mark.parametrize("shape", [(3000, 3), (70, 301)])
def test_margins(shape, layout):
    x, y = (LAYOUTS[layout](torch.randn(shape, dtype=torch.float64)) for _ in range(2))
    target, weight = torch.randint(shape[1], shape[:1]), torch.rand(shape[1], dtype=torch.float64)
    labels, signs = torch.randint(-1, min(shape[1], 8), shape), torch.randint(-1, 2, shape[:1])
    for p in (1, 2):
        expected = ((x - x.gather(1, target[:, None]) + 0.5).relu() ** p).sum(1) - 0.5**p
        found = F.multi_margin_loss(x, target, p, 0.5, weight, reduction="none")
        assert_close(found, expected * weight[target] / shape[1])
        assert_gradients_agree(lambda x, p=p: F.multi_margin_loss(x, target, p, 0.5, weight), x)
    found = F.multilabel_margin_loss(x, labels, reduction="none")
    for row, listed, loss in zip(x.numpy()[-50:], labels.numpy()[-50:], found[-50:], strict=True):
        own = listed[np.cumsum(listed < 0) == 0]
        assert loss.item() == pytest.approx(np.maximum(1 - row[own, None] + np.delete(row, own), 0).sum() / len(row))
    assert_gradients_agree(lambda x: F.multilabel_margin_loss(x, labels, reduction="none"), x)
    cosines = F.cosine_similarity(x, y)
    expected = (signs == 1) * (1 - cosines) + (signs == -1) * (cosines - 0.01).relu()
    assert_close(F.cosine_embedding_loss(x, y, signs, 0.01, reduction="none"), expected)
    assert_gradients_agree(lambda x, y: F.cosine_embedding_loss(x, y, signs, 0.01), x, y)


ELEMENTWISE = [
    F.mse_loss,
    F.l1_loss,
    F.kl_div,
    F.soft_margin_loss,
    F.poisson_nll_loss,
    F.binary_cross_entropy,
    lambda x, y, **options: F.huber_loss(x, y, delta=0.3, **options),
    lambda x, y, **options: F.smooth_l1_loss(x, y, beta=0.3, **options),
    lambda x, y, **options: F.gaussian_nll_loss(x, y, y, eps=0.1, **options),
    lambda x, y, **options: F.binary_cross_entropy_with_logits(x, y, y[:, :1], pos_weight=y[0], **options),
]


@pytest.mark.parametrize("layout", ["contiguous", "reversed", "gapped"])
@pytest.mark.parametrize("loss", ELEMENTWISE)
def test_a_total_is_that_of_the_elements_at_any_thread_count(loss, layout):
    x, y = LAYOUTS[layout](torch.rand(301, 233, dtype=torch.float64)), torch.rand(301, 233, dtype=torch.float64)
    assert_close(loss(x, y, reduction="mean"), loss(x, y, reduction="none").mean())
    assert_gradients_agree(loss, x, y)
    x, y, threads = x.float(), y.float(), torch.get_num_threads()
    found = loss(x, y, reduction="sum")
    assert_close(found, loss(x, y, reduction="none").sum())
    try:
        torch.set_num_threads(1 if threads > 1 else 3)
        assert torch.equal(loss(x, y, reduction="sum"), found)
    finally:
        torch.set_num_threads(threads)


@pytest.mark.parametrize("bad", [-1e-30, 1.001, torch.nan])
@pytest.mark.parametrize("reduction", ["none", "mean"])
def test_probabilities_out_of_range_are_refused(bad, reduction):
    good, other = torch.tensor([0.0, 1.0, 0.5]), torch.tensor([0.0, bad, 0.5])
    for role, operands in [("input", (other, good)), ("target", (good, other))]:
        with pytest.raises(RuntimeError, match=f"expected the {role} to lie"):
            F.binary_cross_entropy(*operands, torch.zeros(3), reduction=reduction)


@pytest.mark.parametrize(
    "loss",
    [
        F.l1_loss,
        F.kl_div,
        F.cross_entropy,
        F.poisson_nll_loss,
        F.hinge_embedding_loss,
        lambda x, y: F.cross_entropy(x, y.argmax(1)),
        lambda x, y: F.gaussian_nll_loss(x, y, y),
    ],
)
def test_an_input_that_pytorch_does_not_save_may_be_overwritten(loss):
    x, y = torch.randn(5, 40, requires_grad=True), torch.rand(5, 40)
    expected, result = torch.autograd.grad(loss(x, y), x), loss(x, y)
    x.detach().zero_()
    assert_close(torch.autograd.grad(result, x), expected)


def ctc_by_recursion(logs, labels):
    states = [0, *(state for label in labels for state in (label, 0))]
    may_skip = torch.tensor([at >= 2 and state != states[at - 2] for at, state in enumerate(states)])
    paths = torch.tensor([0] + [-1e30] * (len(states) - 1), dtype=logs.dtype)
    for row in logs:
        near, far = (F.pad(paths, (by, 0), value=-1e30)[: len(states)] for by in (1, 2))
        paths = torch.stack([paths, near, far.where(may_skip, -1e30)]).logsumexp(0) + row[states]
    return -paths[-2:].logsumexp(0)


@pytest.mark.parametrize("layout", ["contiguous", "reversed"])
def test_ctc_loss(layout):
    x, targets = torch.randn(60, 6, 5, dtype=torch.float64, requires_grad=True), torch.randint(1, 5, (6, 21))
    steps, counts = [60, 45, 9, 60, 3, 1], [21, 20, 0, 4, 7, 1]
    logs = LAYOUTS[layout](x.log_softmax(2))
    expected = [ctc_by_recursion(logs[: steps[at], at], targets[at, : counts[at]].tolist()) for at in range(6)]
    expected = torch.stack(expected) * torch.tensor([1, 1, 1, 1, 0, 1])
    joined = torch.cat([row[:count] for row, count in zip(targets, counts, strict=True)])
    assert F.ctc_loss(logs.detach(), joined, steps, counts, reduction="none")[4] == torch.inf
    for given in (targets, joined.int()):
        found = F.ctc_loss(logs, given, steps, counts, reduction="none", zero_infinity=True)
        assert_close(*([y, torch.autograd.grad(y.sum(), x, retain_graph=True)] for y in (found, expected)))
    for arguments in [
        (targets + 1, steps, counts),
        (targets, [61] * 6, counts),
        (targets, steps, [-1] * 6),
        (joined[1:], steps, counts),
    ]:
        with pytest.raises(RuntimeError, match="expected"):
            F.ctc_loss(logs, *arguments)
