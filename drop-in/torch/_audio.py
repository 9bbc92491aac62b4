"""What torchaudio's two compiled libraries would define. It cannot be imported without them.

The loops behind its filters are composed of other operators. Forced alignment and the transducer loss raise.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import rtensor
from rtensor import Tensor, library
from rtensor.nn.functional import pad
from torch._stand_ins import refuse
from torch._table import NO_EXTENSIONS

_BLOCK = 256


def _define(name: str, schema: str, kernel: Callable[..., Any] | None = None) -> None:
    library.define(name, schema)
    library.register_kernel(name, None, kernel or (lambda *args: refuse(name, NO_EXTENSIONS)))


def _feed_back(signals: Tensor, weights: Tensor, history: Tensor) -> Tensor:
    """Takes from each sample the weighted outputs before it, which start as `history`, the oldest first.

    `signals` is (batch, channels, time), and `weights` has a row for each channel. A block of time is a triangular
    system, whose solution by substitution is the same recurrence.
    """
    order, size = weights.shape[-1], min(_BLOCK, max(signals.shape[-1], 1))
    row = pad(pad(weights.double(), (0, 1), value=1), (size - 1, size - 1))
    bands = row.unfold(-1, order + size, 1).flip(1)
    recent, blocks = history.double().permute(1, 2, 0), []
    for block in signals.double().permute(1, 2, 0).split(size, 1):
        count = block.shape[1]
        earlier, own = bands[:, :count, : order + count].split([order, count], -1)
        blocks.append(rtensor.linalg.solve_triangular(own, block - earlier @ recent, upper=False))
        recent = rtensor.cat([recent, blocks[-1]], 1)[:, count:]
    return rtensor.cat(blocks, 1).permute(2, 0, 1)


def _lfilter(signals: Tensor, flipped: Tensor, padded: Tensor) -> Tensor:
    order = flipped.shape[-1] - 1
    padded[..., order:] = _feed_back(signals, flipped[:, :order], padded[..., :order])
    return padded


def _overdrive(waveform: Tensor, shaped: Tensor, last_in: Tensor, last_out: Tensor, output: Tensor) -> Tensor:
    """Mixes the distorted signal, less its constant part, with the clean one."""
    steps = shaped.diff(prepend=last_in[:, None])
    pole = rtensor.tensor([[-0.995]], dtype=rtensor.float64, device=steps.device)
    centred = _feed_back(steps[:, None], pole, last_out[:, None, None])[:, 0]
    return output.copy_(0.5 * waveform + 0.75 * centred)


_define("_torchaudio::cuda_version", "() -> int?", lambda: None)
# This only chooses the error: after a no, torchaudio tells its user to build it again, which would not help.
_define("_torchaudio::is_align_available", "() -> bool", lambda: True)
_define("torchaudio::_lfilter_core_loop", "(Tensor signals, Tensor flipped, Tensor(a!) padded) -> Tensor(a!)", _lfilter)
_define(
    "torchaudio::_overdrive_core_loop",
    "(Tensor waveform, Tensor shaped, Tensor last_in, Tensor last_out, Tensor(a!) output) -> Tensor(a!)",
    _overdrive,
)
_define(
    "torchaudio::forced_align",
    "(Tensor log_probs, Tensor targets, Tensor input_lengths, Tensor target_lengths, int blank) -> (Tensor, Tensor)",
)
_define(
    "torchaudio::rnnt_loss_forward",
    "(Tensor logits, Tensor targets, Tensor logit_lengths, Tensor target_lengths, int blank, float clamp, "
    "bool fused_log_softmax) -> (Tensor, Tensor)",
)
