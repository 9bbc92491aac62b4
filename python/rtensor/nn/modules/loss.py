"""Loss functions as modules. `size_average` and `reduce` are the deprecated way to give `reduction`."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable

from rtensor import Tensor
from rtensor.nn import _reduction, functional
from rtensor.nn.modules import _hooks
from rtensor.nn.modules._arguments import Device, DType, Sizes, check_shape, in_functional, one_of
from rtensor.nn.modules._members import member
from rtensor.nn.modules.distance import PairwiseDistance
from rtensor.nn.modules.linear import Linear
from rtensor.nn.modules.linear_cross_entropy_options import LinearCrossEntropyOptions
from rtensor.nn.modules.module import Module

__all__ = [
    "BCELoss",
    "BCEWithLogitsLoss",
    "CTCLoss",
    "CosineEmbeddingLoss",
    "CrossEntropyLoss",
    "GaussianNLLLoss",
    "HingeEmbeddingLoss",
    "HuberLoss",
    "KLDivLoss",
    "L1Loss",
    "LinearCrossEntropyLoss",
    "MSELoss",
    "MarginRankingLoss",
    "MultiLabelMarginLoss",
    "MultiLabelSoftMarginLoss",
    "MultiMarginLoss",
    "NLLLoss",
    "NLLLoss2d",
    "PoissonNLLLoss",
    "SmoothL1Loss",
    "SoftMarginLoss",
    "TripletMarginLoss",
    "TripletMarginWithDistanceLoss",
]


class _Loss(Module):
    _function: Callable[..., Tensor]
    # The attributes that `_function` takes as keywords, besides `reduction`.
    _options: tuple[str, ...] = ()
    _reductions: tuple[str, ...] = ("none", "mean", "sum")

    def __init__(self, size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean") -> None:
        super().__init__()
        if size_average is not None or reduce is not None:
            reduction = _reduction.legacy_get_string(size_average, reduce)
        self.reduction = one_of(self, "reduction", reduction, self._reductions)

    def _loss(self, *args: object) -> Tensor:
        return self._function(*args, reduction=self.reduction, **{name: getattr(self, name) for name in self._options})


class _TargetLoss(_Loss):
    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return self._loss(input, target)


class _WeightedLoss(_TargetLoss):
    _options: tuple[str, ...] = ("weight",)
    weight: Tensor | None = member()

    def __init__(
        self,
        weight: Tensor | None = None,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(size_average, reduce, reduction)
        self.register_buffer("weight", weight)


class _PairLoss(_Loss):
    _options = ("margin",)

    def __init__(
        self, margin: float = 0.0, size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean"
    ) -> None:
        super().__init__(size_average, reduce, reduction)
        self.margin = margin

    def forward(self, input1: Tensor, input2: Tensor, target: Tensor) -> Tensor:
        return self._loss(input1, input2, target)


class L1Loss(_TargetLoss):
    """The absolute difference between input and target."""

    _function = in_functional("l1_loss")


class MSELoss(_TargetLoss):
    """The squared difference between input and target."""

    _function = in_functional("mse_loss")


class SmoothL1Loss(_TargetLoss):
    """The absolute difference, rounded off into a parabola below `beta`."""

    _function = in_functional("smooth_l1_loss")
    _options = ("beta",)

    def __init__(
        self, size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean", beta: float = 1.0
    ) -> None:
        super().__init__(size_average, reduce, reduction)
        self.beta = beta


class HuberLoss(_TargetLoss):
    """Half the squared difference, continued as a straight line above `delta`."""

    _function = in_functional("huber_loss")
    _options = ("delta",)

    def __init__(self, reduction: str = "mean", delta: float = 1.0) -> None:
        super().__init__(reduction=reduction)
        self.delta = delta


class NLLLoss(_WeightedLoss):
    """The negative log-likelihood of the target classes, from log-probabilities. `weight` has one entry per class."""

    _function = in_functional("nll_loss")
    _options = ("weight", "ignore_index")

    def __init__(
        self,
        weight: Tensor | None = None,
        size_average: bool | None = None,
        ignore_index: int = -100,
        reduce: bool | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(weight, size_average, reduce, reduction)
        self.ignore_index = ignore_index


class NLLLoss2d(NLLLoss):
    """A deprecated name for `NLLLoss`, which takes images too."""

    def __init__(
        self,
        weight: Tensor | None = None,
        size_average: bool | None = None,
        ignore_index: int = -100,
        reduce: bool | None = None,
        reduction: str = "mean",
    ) -> None:
        warnings.warn("NLLLoss2d is deprecated; use NLLLoss", FutureWarning, stacklevel=2)
        super().__init__(weight, size_average, ignore_index, reduce, reduction)


class CrossEntropyLoss(_WeightedLoss):
    """The cross entropy between logits and targets. `weight` has one entry per class."""

    _function = in_functional("cross_entropy")
    _options = ("weight", "ignore_index", "label_smoothing")

    def __init__(
        self,
        weight: Tensor | None = None,
        size_average: bool | None = None,
        ignore_index: int = -100,
        reduce: bool | None = None,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(weight, size_average, reduce, reduction)
        self.ignore_index, self.label_smoothing = ignore_index, label_smoothing


class LinearCrossEntropyLoss(_WeightedLoss):
    """A linear layer, `linear`, and the cross entropy of its logits. With `options`, those are never held whole."""

    def __init__(
        self,
        in_features: int,
        num_classes: int,
        *,
        out_features: tuple[int, ...] = (),
        bias: bool = False,
        device: Device = None,
        dtype: DType = None,
        reduction: str = "mean",
        weight: Tensor | None = None,
        ignore_index: int | None = None,
        label_smoothing: float = 0.0,
        options: LinearCrossEntropyOptions | None = None,
    ) -> None:
        if weight is not None:
            check_shape(self, "weight", weight, (num_classes,))
        if not 0 <= label_smoothing <= 1:
            raise RuntimeError(f"LinearCrossEntropyLoss: expected label_smoothing from 0 to 1, got {label_smoothing}")
        super().__init__(weight, reduction=reduction)
        self.num_classes, self.out_features, self.options = num_classes, out_features, options
        self.ignore_index, self.label_smoothing = ignore_index, label_smoothing
        self.linear = Linear(in_features, num_classes * math.prod(out_features), bias, device, dtype)

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        linear, shape = self.linear, (self.num_classes, *self.out_features)
        for hook in _hooks.weight_hooks(linear):  # it is never called, so nothing else would run them
            hook(linear)
        return functional.linear_cross_entropy(
            input,
            linear.weight.unflatten(0, shape),
            target,
            linear_bias=None if linear.bias is None else linear.bias.reshape(shape),
            weight=self.weight,
            reduction=self.reduction,
            ignore_index=self.ignore_index,
            label_smoothing=self.label_smoothing,
            options=self.options,
        )

    def extra_repr(self) -> str:
        return (
            f"in_features={self.linear.in_features}, num_classes={self.num_classes}, out_features={self.out_features}, "
            f"bias={self.linear.bias is not None}, reduction={self.reduction}, ignore_index={self.ignore_index}, "
            f"label_smoothing={self.label_smoothing}, options={self.options}"
        )


class BCELoss(_WeightedLoss):
    """The binary cross entropy between probabilities and targets."""

    _function = in_functional("binary_cross_entropy")


class BCEWithLogitsLoss(_WeightedLoss):
    """The binary cross entropy between logits and targets. `pos_weight` scales the positive term."""

    _function = in_functional("binary_cross_entropy_with_logits")
    _options = ("weight", "pos_weight")

    def __init__(
        self,
        weight: Tensor | None = None,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
        pos_weight: Tensor | None = None,
    ) -> None:
        super().__init__(weight, size_average, reduce, reduction)
        self.register_buffer("pos_weight", pos_weight)


class KLDivLoss(_TargetLoss):
    """The Kullback-Leibler divergence, from log-probabilities. Reduction "batchmean" gives its mean per sample."""

    _function = in_functional("kl_div")
    _options = ("log_target",)
    _reductions = (*_Loss._reductions, "batchmean")

    def __init__(
        self,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
        log_target: bool = False,
    ) -> None:
        super().__init__(size_average, reduce, reduction)
        self.log_target = log_target


class PoissonNLLLoss(_Loss):
    """The negative log-likelihood of counts under Poisson rates, given as logarithms if `log_input`."""

    _function = in_functional("poisson_nll_loss")
    _options = ("log_input", "full", "eps")

    def __init__(
        self,
        log_input: bool = True,
        full: bool = False,
        size_average: bool | None = None,
        eps: float = 1e-8,
        reduce: bool | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(size_average, reduce, reduction)
        self.log_input, self.full, self.eps = log_input, full, eps

    def forward(self, log_input: Tensor, target: Tensor) -> Tensor:
        return self._loss(log_input, target)


class GaussianNLLLoss(_Loss):
    """The negative log-likelihood of targets under normal distributions of mean `input` and variance `var`."""

    _function = in_functional("gaussian_nll_loss")
    _options = ("full", "eps")

    def __init__(self, *, full: bool = False, eps: float = 1e-6, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)
        self.full, self.eps = full, eps

    def forward(self, input: Tensor, target: Tensor, var: Tensor | float) -> Tensor:
        return self._loss(input, target, var)


class CTCLoss(_Loss):
    """The negative log-likelihood of label sequences, summed over all their alignments with the input."""

    _function = in_functional("ctc_loss")
    _options = ("blank", "zero_infinity")

    def __init__(self, blank: int = 0, reduction: str = "mean", zero_infinity: bool = False) -> None:
        super().__init__(reduction=reduction)
        self.blank, self.zero_infinity = blank, zero_infinity

    def forward(
        self, log_probs: Tensor, targets: Tensor, input_lengths: Tensor | Sizes, target_lengths: Tensor | Sizes
    ) -> Tensor:
        return self._loss(log_probs, targets, input_lengths, target_lengths)


class SoftMarginLoss(_TargetLoss):
    """Computes `log1p(exp(-target * input))`, for targets of 1 and -1."""

    _function = in_functional("soft_margin_loss")


class HingeEmbeddingLoss(_TargetLoss):
    """The input where the target is 1, and its shortfall from `margin` where that is -1."""

    _function = in_functional("hinge_embedding_loss")
    _options = ("margin",)

    def __init__(
        self, margin: float = 1.0, size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean"
    ) -> None:
        super().__init__(size_average, reduce, reduction)
        self.margin = margin


class MultiMarginLoss(_WeightedLoss):
    """The hinge loss of the target class against each other class."""

    _function = in_functional("multi_margin_loss")
    _options = ("weight", "p", "margin")

    def __init__(
        self,
        p: int = 1,
        margin: float = 1.0,
        weight: Tensor | None = None,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(weight, size_average, reduce, reduction)
        one_of(self, "p", p, (1, 2))
        self.p, self.margin = p, margin


class MultiLabelMarginLoss(_Loss):
    """The hinge loss of each target class against each other class. A row of targets ends at its first -1."""

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return functional.multilabel_margin_loss(input, target, reduction=self.reduction)


class MultiLabelSoftMarginLoss(_WeightedLoss):
    """The binary cross entropy between logits and targets, averaged over the classes."""

    _function = in_functional("multilabel_soft_margin_loss")


class MarginRankingLoss(_PairLoss):
    """Computes `max(0, margin - target * (input1 - input2))`."""

    _function = in_functional("margin_ranking_loss")


class CosineEmbeddingLoss(_PairLoss):
    """One minus the cosine where the target is 1, and its excess over `margin` where that is -1."""

    _function = in_functional("cosine_embedding_loss")


class TripletMarginLoss(_Loss):
    """How far the negative falls short of lying `margin` further from the anchor than the positive does."""

    _function = in_functional("triplet_margin_loss")
    _options = ("margin", "p", "eps", "swap")

    def __init__(
        self,
        margin: float = 1.0,
        p: float = 2.0,
        eps: float = 1e-6,
        swap: bool = False,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(size_average, reduce, reduction)
        _check_margin(self, margin)
        self.margin, self.p, self.eps, self.swap = margin, p, eps, swap

    def forward(self, anchor: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
        return self._loss(anchor, positive, negative)


class TripletMarginWithDistanceLoss(_Loss):
    """`TripletMarginLoss` with any distance, by default the Euclidean one."""

    _function = in_functional("triplet_margin_with_distance_loss")
    _options = ("distance_function", "margin", "swap")

    def __init__(
        self,
        *,
        distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
        margin: float = 1.0,
        swap: bool = False,
        reduction: str = "mean",
    ) -> None:
        super().__init__(reduction=reduction)
        _check_margin(self, margin)
        self.distance_function = PairwiseDistance() if distance_function is None else distance_function
        self.margin, self.swap = margin, swap

    def forward(self, anchor: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
        return self._loss(anchor, positive, negative)


def _check_margin(loss: _Loss, margin: float) -> None:
    if not margin > 0:
        raise ValueError(f"{type(loss).__name__}: expected a positive margin, got {margin}")
