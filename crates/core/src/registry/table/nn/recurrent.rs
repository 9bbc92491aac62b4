//! Recurrent layers, under PyTorch's names and those of the vendors' libraries.

use std::slice;

use crate::Element;
use crate::ops::{Cell, Directions, Recurrent, Sequences};
use crate::registry::replay::replayed_gradients;
use crate::registry::table::prelude::*;

struct Stack {
    has_biases: bool,
    num_layers: i64,
    dropout: f64,
    train: bool,
    bidirectional: bool,
}

impl Stack {
    fn run(
        self,
        cell: Cell,
        sequences: Sequences,
        input: &Tensor,
        state: &[Tensor],
        weights: &[Tensor],
    ) -> Result<Vec<Tensor>> {
        let Stack { has_biases, num_layers, dropout, train, bidirectional } = self;
        ensure!((0.0..=1.0).contains(&dropout), Runtime, "expected a dropout probability from 0 to 1, got {dropout}");
        let network = Recurrent {
            cell,
            hidden_size: state.last().map_or(Ok(0), |part| part.size(-1))?,
            layers: checked_sizes(&[num_layers])?[0],
            directions: if bidirectional { Directions::Both } else { Directions::Forward },
            has_biases,
            sequences,
            dropout: (train && dropout > 0.0).then_some((dropout, Generator::global())),
        };
        network.run(input, state, weights)
    }
}

fn dense(batch_first: bool) -> Sequences<'static> {
    if batch_first { Sequences::BatchFirst } else { Sequences::TimeFirst }
}

fn step(
    cell: Cell,
    input: &Tensor,
    state: &[Tensor],
    weights: [&Tensor; 2],
    biases: [Option<&Tensor>; 2],
) -> Result<Vec<Tensor>> {
    let weights: Vec<_> = weights.into_iter().chain(biases.into_iter().flatten()).cloned().collect();
    let network = Recurrent {
        cell,
        hidden_size: state.last().map_or(Ok(0), |part| part.size(-1))?,
        layers: 1,
        directions: Directions::Forward,
        has_biases: weights.len() > 2,
        sequences: Sequences::TimeFirst,
        dropout: None,
    };
    network.step(input, state, &weights)
}

/// Stands for the buffers that a vendor's library would pass from the forward to the backward call.
fn no_buffer(input: &Tensor) -> Result<Tensor> {
    input.new_zeros(&[0])
}

fn cell_of(mode: i64) -> Result<Cell> {
    let cell = usize::try_from(mode).ok().and_then(|mode| [Cell::Relu, Cell::Tanh, Cell::Lstm, Cell::Gru].get(mode));
    cell.copied().ok_or_else(|| error!(Runtime, "expected mode 0 (ReLU), 1 (tanh), 2 (LSTM) or 3 (GRU), got {mode}"))
}

fn miopen_network(
    [weight_stride, mode, hidden_size, layers]: [i64; 4],
    batch_first: bool,
    bidirectional: bool,
    batch_sizes: &[i64],
) -> Result<Recurrent<'_>> {
    ensure!(matches!(weight_stride, 2 | 4), Runtime, "expected a weight_stride0 of 2 or 4, got {weight_stride}");
    let sizes = checked_sizes(&[hidden_size, layers])?;
    let dense = if batch_first { Sequences::BatchFirst } else { Sequences::TimeFirst };
    Ok(Recurrent {
        cell: cell_of(mode)?,
        hidden_size: sizes[0],
        layers: sizes[1],
        directions: if bidirectional { Directions::Both } else { Directions::Forward },
        has_biases: weight_stride == 4,
        sequences: if batch_sizes.is_empty() { dense } else { Sequences::Packed(batch_sizes) },
        dropout: None,
    })
}

fn drops_out(network: &Recurrent, p: f64, train: bool) -> Result<bool> {
    ensure!((0.0..=1.0).contains(&p), Runtime, "expected a dropout probability from 0 to 1, got {p}");
    Ok(train && p > 0.0 && network.layers > 1)
}

/// The reserve holds the seed of the dropout masks, so that the backward call can draw them again.
fn new_reserve(input: &Tensor, drops_out: bool) -> Result<Tensor> {
    let options = input.options().with_dtype(DType::I64);
    match drops_out {
        true => Generator::global().integers(Geometry::contiguous(&[1])?, options, 0, i64::MAX),
        false => Tensor::empty(&[0], options),
    }
}

fn masks_of(reserve: &Tensor, input: &Tensor) -> Result<Generator> {
    let holds_seed = reserve.dtype() == DType::I64 && reserve.numel() == 1;
    ensure!(holds_seed, Runtime, "expected the reserve of a forward call with dropout, got another tensor");
    Ok(Generator::new(reserve.item_for(input)?.map_or(0, u64::from_scalar)))
}

fn state_of(hx: &Tensor, cx: Option<&Tensor>) -> Vec<Tensor> {
    [hx].into_iter().chain(cx).cloned().collect()
}

fn mkldnn_network(
    [mode, hidden_size]: [i64; 2],
    reverse: bool,
    has_biases: bool,
    batch_sizes: &[i64],
) -> Result<Recurrent<'static>> {
    ensure!(cell_of(mode)? == Cell::Lstm, Runtime, "expected mode 2 (LSTM), got {mode}");
    ensure!(batch_sizes.is_empty(), Runtime, "expected a batch that is not packed, got batch_sizes {batch_sizes:?}");
    Ok(Recurrent {
        cell: Cell::Lstm,
        hidden_size: checked_sizes(&[hidden_size])?[0],
        layers: 1,
        directions: if reverse { Directions::Reverse } else { Directions::Forward },
        has_biases,
        sequences: Sequences::TimeFirst,
        dropout: None,
    })
}

/// `tensors` are the input, four weights and two states. The states have no dimension for the layer.
fn mkldnn_layer(network: &Recurrent, tensors: &[Tensor]) -> Result<Vec<Tensor>> {
    let state = [tensors[5].unsqueeze(0)?, tensors[6].unsqueeze(0)?];
    let results = network.run(&tensors[0], &state, &tensors[1..if network.has_biases { 5 } else { 3 }])?;
    Ok(vec![results[0].clone(), results[1].select(0, 0)?, results[2].select(0, 0)?])
}

ops! {
    /// The outputs and the last state of an LSTM.
    lstm(
        input: Tensor, hx: Tensors, params: Tensors, has_biases: bool, num_layers: i64, dropout: f64, train: bool,
        bidirectional: bool, batch_first: bool
    ) -> (_, _, _) [Function, CastWidest] => {
        let stack = Stack { has_biases, num_layers, dropout, train, bidirectional };
        stack.run(Cell::Lstm, dense(batch_first), input, hx, params)
    };
    /// `lstm` of packed sequences.
    lstm(
        data: Tensor, batch_sizes: Tensor, hx: Tensors, params: Tensors, has_biases: bool, num_layers: i64, dropout: f64,
        train: bool, bidirectional: bool
    ) -> (_, _, _) [Function, CastWidest] => {
        let stack = Stack { has_biases, num_layers, dropout, train, bidirectional };
        stack.run(Cell::Lstm, Sequences::Packed(&batch_sizes.to_vec()?), data, hx, params)
    };
    /// One step of an LSTM.
    lstm_cell(
        input: Tensor, hx: Tensors, w_ih: Tensor, w_hh: Tensor, b_ih: Option<Tensor> = None, b_hh: Option<Tensor> = None
    ) -> (_, _) [Function, CastWidest] => step(Cell::Lstm, input, hx, [w_ih, w_hh], [b_ih, b_hh]);
    /// The outputs and the last state of a GRU.
    gru(
        input: Tensor, hx: Tensor, params: Tensors, has_biases: bool, num_layers: i64, dropout: f64, train: bool,
        bidirectional: bool, batch_first: bool
    ) -> (_, _) [Function, CastWidest] => {
        let stack = Stack { has_biases, num_layers, dropout, train, bidirectional };
        stack.run(Cell::Gru, dense(batch_first), input, slice::from_ref(hx), params)
    };
    /// `gru` of packed sequences.
    gru(
        data: Tensor, batch_sizes: Tensor, hx: Tensor, params: Tensors, has_biases: bool, num_layers: i64, dropout: f64,
        train: bool, bidirectional: bool
    ) -> (_, _) [Function, CastWidest] => {
        let stack = Stack { has_biases, num_layers, dropout, train, bidirectional };
        stack.run(Cell::Gru, Sequences::Packed(&batch_sizes.to_vec()?), data, slice::from_ref(hx), params)
    };
    /// One step of a GRU.
    gru_cell(
        input: Tensor, hx: Tensor, w_ih: Tensor, w_hh: Tensor, b_ih: Option<Tensor> = None, b_hh: Option<Tensor> = None
    ) [Function, CastWidest] => Ok(step(Cell::Gru, input, slice::from_ref(hx), [w_ih, w_hh], [b_ih, b_hh])?.remove(0));
    /// The outputs and the last state of a tanh network.
    rnn_tanh(
        input: Tensor, hx: Tensor, params: Tensors, has_biases: bool, num_layers: i64, dropout: f64, train: bool,
        bidirectional: bool, batch_first: bool
    ) -> (_, _) [Function, CastHalf] => {
        let stack = Stack { has_biases, num_layers, dropout, train, bidirectional };
        stack.run(Cell::Tanh, dense(batch_first), input, slice::from_ref(hx), params)
    };
    /// `rnn_tanh` of packed sequences.
    rnn_tanh(
        data: Tensor, batch_sizes: Tensor, hx: Tensor, params: Tensors, has_biases: bool, num_layers: i64, dropout: f64,
        train: bool, bidirectional: bool
    ) -> (_, _) [Function, CastHalf] => {
        let stack = Stack { has_biases, num_layers, dropout, train, bidirectional };
        stack.run(Cell::Tanh, Sequences::Packed(&batch_sizes.to_vec()?), data, slice::from_ref(hx), params)
    };
    /// One step of a tanh network.
    rnn_tanh_cell(
        input: Tensor, hx: Tensor, w_ih: Tensor, w_hh: Tensor, b_ih: Option<Tensor> = None, b_hh: Option<Tensor> = None
    ) [Function, CastHalf] => Ok(step(Cell::Tanh, input, slice::from_ref(hx), [w_ih, w_hh], [b_ih, b_hh])?.remove(0));
    /// The outputs and the last state of a ReLU network.
    rnn_relu(
        input: Tensor, hx: Tensor, params: Tensors, has_biases: bool, num_layers: i64, dropout: f64, train: bool,
        bidirectional: bool, batch_first: bool
    ) -> (_, _) [Function, CastHalf] => {
        let stack = Stack { has_biases, num_layers, dropout, train, bidirectional };
        stack.run(Cell::Relu, dense(batch_first), input, slice::from_ref(hx), params)
    };
    /// `rnn_relu` of packed sequences.
    rnn_relu(
        data: Tensor, batch_sizes: Tensor, hx: Tensor, params: Tensors, has_biases: bool, num_layers: i64, dropout: f64,
        train: bool, bidirectional: bool
    ) -> (_, _) [Function, CastHalf] => {
        let stack = Stack { has_biases, num_layers, dropout, train, bidirectional };
        stack.run(Cell::Relu, Sequences::Packed(&batch_sizes.to_vec()?), data, slice::from_ref(hx), params)
    };
    /// One step of a ReLU network.
    rnn_relu_cell(
        input: Tensor, hx: Tensor, w_ih: Tensor, w_hh: Tensor, b_ih: Option<Tensor> = None, b_hh: Option<Tensor> = None
    ) [Function, CastHalf] => Ok(step(Cell::Relu, input, slice::from_ref(hx), [w_ih, w_hh], [b_ih, b_hh])?.remove(0));
    /// A stack of ReLU, tanh, LSTM or GRU layers (`mode` 0 to 3): the output, `hy`, `cy` and two opaque tensors.
    miopen_rnn(
        input: Tensor, weight: Tensors, weight_stride0: i64, hx: Tensor, cx: Option<Tensor>, mode: i64,
        hidden_size: i64, num_layers: i64, batch_first: bool, dropout: f64, train: bool, bidirectional: bool,
        batch_sizes: Ints, _dropout_state: Option<Tensor>
    ) -> (_, _, _, _, _) [Function] => {
        let structure = [weight_stride0, mode, hidden_size, num_layers];
        let network = miopen_network(structure, batch_first, bidirectional, batch_sizes)?;
        let drops_out = drops_out(&network, dropout, train)?;
        let reserve = new_reserve(input, drops_out)?;
        let masks = drops_out.then(|| masks_of(&reserve, input)).transpose()?;
        let network = Recurrent { dropout: masks.as_ref().map(|masks| (dropout, masks)), ..network };
        let mut results = network.run(input, &state_of(hx, cx), weight)?;
        results.resize(3, no_buffer(input)?);
        results.extend([reserve, no_buffer(input)?]);
        Ok(results)
    };
    /// The gradients of the input, `hx`, `cx` and the list of weights of `miopen_rnn`.
    miopen_rnn_backward(
        input: Tensor, weight: Tensors, weight_stride0: i64, _weight_buf: Tensor, hx: Tensor, cx: Option<Tensor>,
        _output: Tensor, grad_output: Option<Tensor>, grad_hy: Option<Tensor>, grad_cy: Option<Tensor>, mode: i64,
        hidden_size: i64, num_layers: i64, batch_first: bool, dropout: f64, train: bool, bidirectional: bool,
        batch_sizes: Ints, _dropout_state: Option<Tensor>, reserve: Tensor, output_mask: Bools
    ) -> (_, _, _, _) [Function, Hidden] => {
        ensure!(train, Runtime, "expected the gradient of a call in training, got train=False");
        ensure!(output_mask.len() == 4, Runtime, "expected an output_mask of 4 flags, got {}", output_mask.len());
        let structure = [weight_stride0, mode, hidden_size, num_layers];
        let network = miopen_network(structure, batch_first, bidirectional, batch_sizes)?;
        let masks = drops_out(&network, dropout, train)?.then(|| masks_of(reserve, input)).transpose()?;
        let network = Recurrent { dropout: masks.as_ref().map(|masks| (dropout, masks)), ..network };
        let inputs = [std::slice::from_ref(input), &state_of(hx, cx), weight].concat();
        let first_weight = inputs.len() - weight.len();
        let forward = |all: &[Tensor]| network.run(&all[0], &all[1..first_weight], &all[first_weight..]);
        let mut gradients = replayed_gradients(&inputs, &[grad_output, grad_hy, grad_cy], forward)?;
        let of_weights = gradients.split_off(first_weight);
        let asked = |at: usize| Value::from(gradients.get(at).filter(|_| output_mask[at]).cloned());
        Ok([asked(0), asked(1), asked(2), output_mask[3].then_some(of_weights).into()])
    };
    /// One direction of one LSTM layer, with time first: the output, `hy`, `cy` and an opaque tensor.
    mkldnn_rnn_layer(
        input: Tensor, weight0: Tensor, weight1: Tensor, weight2: Tensor, weight3: Tensor, hx_: Tensor, cx_: Tensor,
        reverse: bool, batch_sizes: Ints, mode: i64, hidden_size: i64, _num_layers: i64, has_biases: bool,
        _bidirectional: bool, _batch_first: bool, _train: bool
    ) -> (_, _, _, _) [Function] => {
        let network = mkldnn_network([mode, hidden_size], reverse, has_biases, batch_sizes)?;
        let tensors = [input, weight0, weight1, weight2, weight3, hx_, cx_].map(Tensor::clone);
        Ok([mkldnn_layer(&network, &tensors)?, vec![no_buffer(input)?]].concat())
    };
    /// The gradients of the input, the four weights and the two states of `mkldnn_rnn_layer`.
    mkldnn_rnn_layer_backward(
        input: Tensor, weight1: Tensor, weight2: Tensor, weight3: Tensor, weight4: Tensor, hx_: Tensor, cx_tmp: Tensor,
        _output: Tensor, _hy_: Tensor, _cy_: Tensor, grad_output: Option<Tensor>, grad_hy: Option<Tensor>,
        grad_cy: Option<Tensor>, reverse: bool, mode: i64, hidden_size: i64, _num_layers: i64, has_biases: bool,
        _train: bool, _bidirectional: bool, batch_sizes: Ints, _batch_first: bool, _workspace: Tensor
    ) -> (_, _, _, _, _, _, _) [Function, Hidden] => {
        let network = mkldnn_network([mode, hidden_size], reverse, has_biases, batch_sizes)?;
        let tensors = [input, weight1, weight2, weight3, weight4, hx_, cx_tmp].map(Tensor::clone);
        replayed_gradients(&tensors, &[grad_output, grad_hy, grad_cy], |tensors| mkldnn_layer(&network, tensors))
    };
}
