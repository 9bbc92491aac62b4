"""Recurrent networks, and the cells that take one step of them."""

from __future__ import annotations

import itertools
import math
import operator
import warnings
from collections.abc import Sequence
from typing import Any

import rtensor
from rtensor import Tensor
from rtensor.nn import init
from rtensor.nn.modules._arguments import (
    Device,
    DType,
    OptionalParameter,
    changed_settings,
    check_rank,
    check_shape,
    hand_down_init,
    new_parameter,
    one_of,
    probability,
)
from rtensor.nn.modules._members import member
from rtensor.nn.modules.module import Module
from rtensor.nn.parameter import Parameter
from rtensor.nn.utils.rnn import PackedSequence

__all__ = ["GRU", "LSTM", "RNN", "GRUCell", "LSTMCell", "RNNBase", "RNNCell", "RNNCellBase"]

_GATES = {"RNN_TANH": 1, "RNN_RELU": 1, "GRU": 3, "LSTM": 4}


class _Recurrent(Module):
    _repr_format = "{input_size}, {hidden_size}"
    input_size: int
    hidden_size: int
    bias: bool

    def reset_parameters(self) -> None:
        """Draw every parameter uniformly from within `1 / sqrt(hidden_size)` of zero."""
        bound = 1 / math.sqrt(self.hidden_size) if self.hidden_size else 0.0
        for parameter in self.parameters():
            init.uniform_(parameter, -bound, bound)

    def _first_states(self, input: Tensor, hx: Any, shapes: list[tuple[int, ...]]) -> list[Tensor]:
        """`hx` as a checked list: an LSTM has two states, and the others have one."""
        name = type(self).__name__
        if input.shape[-1] != self.input_size:
            raise RuntimeError(f"{name}: expected an input with {self.input_size} features, got {input.shape[-1]}")
        if hx is None:
            return [input.new_zeros(shape) for shape in shapes]
        states = list(hx) if len(shapes) > 1 else [hx]
        if len(states) != len(shapes) or not all(isinstance(state, Tensor) for state in states):
            expected = "a pair of tensors" if len(shapes) > 1 else "a Tensor"
            raise TypeError(f"{name}: expected hx to be {expected}, got {type(hx).__name__}")
        for state, shape in zip(states, shapes, strict=True):
            check_shape(self, "a hidden state", state, shape)
        return states


def _as_hx(states: Sequence[Tensor]) -> Any:
    return states[0] if len(states) == 1 else tuple(states)


class RNNBase(_Recurrent):
    """A stack of recurrent layers of the kind `mode`, with dropout between them."""

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__()
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias
        name = type(self).__name__
        self.mode = one_of(self, "mode", mode, _GATES)
        for label, size in {"input_size": input_size, "hidden_size": hidden_size, "num_layers": num_layers}.items():
            if operator.index(size) <= 0:
                raise ValueError(f"{name}: expected a positive {label}, got {size}")
        if not 0 <= proj_size < hidden_size:
            raise ValueError(f"{name}: expected proj_size from 0 to {hidden_size - 1}, got {proj_size}")
        self.dropout = float(probability(self, dropout))
        if dropout and num_layers == 1:
            warnings.warn(f"{name}: dropout acts between layers, so it does nothing with num_layers=1", stacklevel=3)
        self.num_layers, self.proj_size = num_layers, proj_size
        self.batch_first, self.bidirectional = batch_first, bidirectional

        gates, outputs = _GATES[mode] * hidden_size, proj_size or hidden_size
        suffixes = ["", "_reverse"] if bidirectional else [""]
        self._all_weights: list[list[str]] = []
        for layer, suffix in itertools.product(range(num_layers), suffixes):
            inputs = outputs * len(suffixes) if layer else input_size
            shapes = {"weight_ih": [gates, inputs], "weight_hh": [gates, outputs]}
            if bias:
                shapes |= {"bias_ih": [gates], "bias_hh": [gates]}
            if proj_size:
                shapes["weight_hr"] = [proj_size, hidden_size]
            self._all_weights.append([f"{kind}_l{layer}{suffix}" for kind in shapes])
            for key, shape in zip(self._all_weights[-1], shapes.values(), strict=True):
                self.register_parameter(key, new_parameter(shape, device, dtype))
        self.reset_parameters()

    @property
    def all_weights(self) -> list[list[Tensor]]:
        """The weights of each layer and direction."""
        return [[getattr(self, name) for name in names] for names in self._all_weights]

    def _derived_state(self) -> dict[str, Any]:
        names = [name for layer in self._all_weights for name in layer]
        return {"_flat_weights_names": names, "_flat_weights": [self._parameters.get(name) for name in names]}

    def __setstate__(self, state: Any) -> None:
        super().__setstate__(state)
        vars(self).pop("_flat_weights", None)  # a checkpoint has it for PyTorch; here it would keep old weights alive

    def flatten_parameters(self) -> None:
        """Does nothing, since the kernels take the weights wherever they lie."""

    def check_input(self, input: Tensor, batch_sizes: Tensor | None) -> None:
        """Raise unless `input` is a batch of sequences, or packed data, with `input_size` features."""
        check_rank(self, "input", input, 3 if batch_sizes is None else 2, error=RuntimeError)
        self._first_states(input, None, [])

    def get_expected_hidden_size(self, input: Tensor, batch_sizes: Tensor | None) -> tuple[int, int, int]:
        """The shape of the state `h` that goes with `input`."""
        batch = input.shape[0 if self.batch_first else 1] if batch_sizes is None else int(batch_sizes[0])
        return len(self._all_weights), batch, self.proj_size or self.hidden_size

    def check_hidden_size(
        self, hx: Tensor, expected_hidden_size: Sequence[int], msg: str = "expected a state of shape {}, got {}"
    ) -> None:
        """Raise unless a state has that shape."""
        if hx.shape != tuple(expected_hidden_size):
            raise RuntimeError(msg.format(expected_hidden_size, list(hx.shape)))

    def check_forward_args(self, input: Tensor, hidden: Any, batch_sizes: Tensor | None) -> None:
        """Raise unless `input` and its state fit these layers."""
        self.check_input(input, batch_sizes)
        self._states_for(input, hidden, [self.get_expected_hidden_size(input, batch_sizes)[1]])

    def permute_hidden(self, hx: Any, permutation: Tensor | None) -> Any:
        """A state, or an LSTM's pair, with its batch in another order."""
        if permutation is None:
            return hx
        return _as_hx([state.index_select(1, permutation) for state in ([hx] if isinstance(hx, Tensor) else hx)])

    def _states_for(self, input: Tensor, hx: Any, batch: Sequence[int]) -> list[Tensor]:
        sizes = [self.proj_size or self.hidden_size, self.hidden_size] if self.mode == "LSTM" else [self.hidden_size]
        return self._first_states(input, hx, [(len(self._all_weights), *batch, size) for size in sizes])

    def forward(self, input: Tensor | PackedSequence, hx: Any = None) -> tuple[Any, Any]:
        """The last layer's output at every step, and each layer's state after the last step."""
        run = getattr(rtensor, self.mode.lower())
        weights = [weight for layer in self.all_weights for weight in layer]
        settings = weights, bool(self.bias), self.num_layers, self.dropout, self.training, bool(self.bidirectional)
        if isinstance(input, PackedSequence):
            check_rank(self, "packed data", input.data, 2, error=RuntimeError)
            states = self._states_for(input.data, hx, [int(input.batch_sizes[0])])
            first = self.permute_hidden(_as_hx(states), None if hx is None else input.sorted_indices)
            data, *states = run(input.data, input.batch_sizes, first, *settings)
            return input._replace(data=data), self.permute_hidden(_as_hx(states), input.unsorted_indices)
        check_rank(self, "input", input, 2, 3)
        if input.dim() == 2:
            states = [state.unsqueeze(1) for state in self._states_for(input, hx, [])]
            output, *states = (
                result.squeeze(1) for result in run(input.unsqueeze(1), _as_hx(states), *settings, False)
            )
        else:
            states = self._states_for(input, hx, [input.shape[0 if self.batch_first else 1]])
            output, *states = run(input, _as_hx(states), *settings, bool(self.batch_first))
        return output, _as_hx(states)

    def extra_repr(self) -> str:
        return super().extra_repr() + changed_settings(
            self, proj_size=0, num_layers=1, bias=True, batch_first=False, dropout=0, bidirectional=False
        )


class RNN(RNNBase):
    """Elman layers: the state is the `nonlinearity` of a linear function of the input and the previous state."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        mode = "RNN_" + one_of(self, "nonlinearity", nonlinearity, ("tanh", "relu")).upper()
        super().__init__(
            mode, input_size, hidden_size, num_layers, bias, batch_first, dropout, bidirectional, 0, device, dtype
        )
        self.nonlinearity = nonlinearity


class GRU(RNNBase):
    """Gated recurrent units. The weights hold the reset, update and new gates, in that order."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__(
            "GRU", input_size, hidden_size, num_layers, bias, batch_first, dropout, bidirectional, 0, device, dtype
        )


class LSTM(RNNBase):
    """Long short-term memory, with the state `(h, c)`. The weights hold the input, forget, cell and output gates.

    With `proj_size`, `h` is projected to that size after each step.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        sizes = input_size, hidden_size, num_layers
        super().__init__("LSTM", *sizes, bias, batch_first, dropout, bidirectional, proj_size, device, dtype)


class RNNCellBase(_Recurrent):
    """The weights and biases of a cell with `num_chunks` gates. A subclass defines `forward`."""

    weight_ih: Parameter = member()
    weight_hh: Parameter = member()
    bias_ih: OptionalParameter = member()
    bias_hh: OptionalParameter = member()

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool, num_chunks: int, device: Device = None, dtype: DType = None
    ) -> None:
        super().__init__()
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias
        gates = num_chunks * hidden_size
        self.weight_ih = new_parameter((gates, input_size), device, dtype)
        self.weight_hh = new_parameter((gates, hidden_size), device, dtype)
        for name in ("bias_ih", "bias_hh"):
            self.register_parameter(name, new_parameter((gates,), device, dtype) if bias else None)
        self.reset_parameters()

    def extra_repr(self) -> str:
        return super().extra_repr() + changed_settings(self, bias=True)


class _Cell(RNNCellBase):
    _mode: str

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, device: Device = None, dtype: DType = None
    ) -> None:
        super().__init__(input_size, hidden_size, bias, _GATES[self._mode], device, dtype)

    def forward(self, input: Tensor, hx: Any = None) -> Any:
        """The next state."""
        check_rank(self, "input", input, 1, 2)
        run = getattr(rtensor, f"{self._mode.lower()}_cell")
        weights = self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh
        shape = (*input.shape[:-1], self.hidden_size)
        states = self._first_states(input, hx, [shape, shape] if self._mode == "LSTM" else [shape])
        if input.dim() == 2:
            return run(input, _as_hx(states), *weights)
        result = run(input.unsqueeze(0), _as_hx([state.unsqueeze(0) for state in states]), *weights)
        return result.squeeze(0) if isinstance(result, Tensor) else tuple(state.squeeze(0) for state in result)


class RNNCell(_Cell):
    """One step of an `RNN`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        self.nonlinearity = one_of(self, "nonlinearity", nonlinearity, ("tanh", "relu"))
        super(_Cell, self).__init__(input_size, hidden_size, bias, 1, device, dtype)

    @property
    def _mode(self) -> str:  # type: ignore[override]
        return f"RNN_{self.nonlinearity.upper()}"

    def extra_repr(self) -> str:
        return super().extra_repr() + changed_settings(self, nonlinearity="tanh")


class GRUCell(_Cell):
    """One step of a `GRU`."""

    _mode = "GRU"


class LSTMCell(_Cell):
    """One step of an `LSTM`."""

    _mode = "LSTM"


hand_down_init(_Cell)
