"""A softmax over many classes that spends less on the rare ones."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import rtensor
from rtensor import Tensor, _host
from rtensor.nn.modules._arguments import Device, DType, check_rank, check_shape
from rtensor.nn.modules.container import ModuleList, Sequential
from rtensor.nn.modules.linear import Linear
from rtensor.nn.modules.module import Module

__all__ = ["AdaptiveLogSoftmaxWithLoss"]


class _ASMoutput(NamedTuple):
    output: Tensor
    loss: Tensor


class AdaptiveLogSoftmaxWithLoss(Module):
    """A two-level softmax over classes sorted from frequent to rare, which `cutoffs` divides into clusters.

    The head scores the first cluster's classes and each other cluster as a whole. Each of those is then scored through
    `div_value` times fewer features than the one before.
    """

    def __init__(
        self,
        in_features: int,
        n_classes: int,
        cutoffs: Sequence[int],
        div_value: float = 4.0,
        head_bias: bool = False,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__()
        bounds = [0, *cutoffs, n_classes]
        if len(bounds) < 3 or any(low >= high or low != int(low) for low, high in pairwise(bounds)):
            raise ValueError(
                f"AdaptiveLogSoftmaxWithLoss: expected cutoffs to be rising integers from 1 to {n_classes - 1}, "
                f"got {bounds[1:-1]}"
            )
        self.in_features, self.n_classes, self.cutoffs = in_features, n_classes, [int(bound) for bound in bounds[1:]]
        self.div_value, self.head_bias = div_value, head_bias
        self.shortlist_size, self.n_clusters = self.cutoffs[0], len(self.cutoffs) - 1
        self.head_size = self.shortlist_size + self.n_clusters
        self.head = Linear(in_features, self.head_size, head_bias, device, dtype)
        self.tail = ModuleList()
        for level, (low, high) in enumerate(pairwise(self.cutoffs), 1):
            sizes = in_features, int(in_features // div_value**level), high - low
            self.tail.append(Sequential(*(Linear(a, b, False, device, dtype) for a, b in pairwise(sizes))))

    def reset_parameters(self) -> None:
        """Draw every projection anew."""
        for module in self.modules():
            if isinstance(module, Linear):
                module.reset_parameters()

    def forward(self, input_: Tensor, target_: Tensor) -> _ASMoutput:
        """`output` has the log-probability of each target, and `loss` is their negated mean."""
        check_rank(self, "target", target_, 0, 1, error=RuntimeError)
        check_shape(self, "input", input_, (*target_.shape, self.in_features))
        input, target = input_.reshape(-1, self.in_features), target_.reshape(-1)
        if _host.is_violated((target >= 0) & (target < self.n_classes)):
            raise RuntimeError(
                f"AdaptiveLogSoftmaxWithLoss: expected targets from 0 to {self.n_classes - 1}, "
                f"got some from {int(target.min())} to {int(target.max())}"
            )
        head = self.head(input).log_softmax(1)
        within, in_head = head.new_zeros(len(target)), target
        for cluster, (low, high) in enumerate(pairwise(self.cutoffs)):
            is_member = (target >= low) & (target < high)
            if len(rows := is_member.nonzero().squeeze(1)):
                scores = self.tail[cluster](input[rows]).log_softmax(1)
                within = within.index_copy(0, rows, scores.gather(1, target[rows, None] - low).squeeze(1))
                in_head = in_head.masked_fill(is_member, self.shortlist_size + cluster)
        output = (within + head.gather(1, in_head[:, None]).squeeze(1)).view(target_.shape)
        return _ASMoutput(output, -output.mean())

    def _log_prob(self, input: Tensor, head_scores: Tensor) -> Tensor:
        shortlist, clusters = head_scores.log_softmax(-1).split([self.shortlist_size, self.n_clusters], -1)
        tails = [tail(input).log_softmax(-1) + clusters[..., at, None] for at, tail in enumerate(self.tail)]
        return rtensor.cat([shortlist, *tails], -1)

    def log_prob(self, input: Tensor) -> Tensor:
        """The log-probabilities of all the classes."""
        return self._log_prob(input, self.head(input))

    def predict(self, input: Tensor) -> Tensor:
        """The likeliest class of each row. Only the rows whose best is outside the head score the clusters."""
        scores: Tensor = self.head(input)
        best = scores.argmax(-1)
        if (is_rare := best >= self.shortlist_size).any():
            best[is_rare] = self._log_prob(input[is_rare], scores[is_rare]).argmax(-1)
        return best
