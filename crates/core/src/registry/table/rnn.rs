//! The recurrent networks behind `nn`'s modules.

use std::slice;

use super::prelude::*;
use crate::ops::{Cell, Directions, Recurrent, Sequences};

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
    input.check_rank("the input", 2)?;
    let weights: Vec<_> = weights.into_iter().chain(biases.into_iter().flatten()).cloned().collect();
    let state = state.iter().map(|part| part.unsqueeze(0)).collect::<Result<Vec<_>>>()?;
    let stack =
        Stack { has_biases: weights.len() > 2, num_layers: 1, dropout: 0.0, train: false, bidirectional: false };
    let results = stack.run(cell, Sequences::TimeFirst, &input.unsqueeze(0)?, &state, &weights)?;
    results[1..].iter().map(|part| part.squeeze(Some(&[0]))).collect()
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
}
