//! Recurrent networks. Half precision rounds only the results.

mod cell;
mod fused;

pub use crate::backend::Cell;
use crate::backend::{Generator, Recurrence};
use crate::error::Result;
use crate::ops::{cat, stack};
use crate::tensor::Tensor;

/// How a batch of sequences is laid out.
#[derive(Clone, Copy)]
pub enum Sequences<'a> {
    /// (time, batch, features).
    TimeFirst,
    /// (batch, time, features).
    BatchFirst,
    /// (rows, features), step after step. Each step has the given number of rows, the longest sequences first.
    Packed(&'a [i64]),
}

impl Sequences<'_> {
    /// The input as rows, step after step, and the number of sequences.
    fn rows(self, input: &Tensor) -> Result<(Tensor, usize)> {
        if let Sequences::Packed(counts) = self {
            input.check_rank("a packed input", 2)?;
            let rows = input.size(0)?;
            let total = counts.iter().try_fold(0i64, |total, &count| total.checked_add(count));
            ensure!(
                counts.is_sorted_by(|a, b| a >= b) && counts.last() > Some(&0) && total == Some(rows as i64),
                Runtime,
                "expected positive batch sizes that never grow and add up to {rows} rows, got {counts:?}"
            );
            return Ok((input.clone(), counts[0] as usize));
        }
        input.check_rank("the input", 3)?;
        let steps = self.time_first(input)?;
        ensure!(steps.size(0)? > 0, Runtime, "expected at least one step, got shape {:?}", input.sizes());
        Ok((steps.flatten(0, 1)?, steps.size(1)?))
    }

    /// Its own inverse.
    fn time_first(self, dense: &Tensor) -> Result<Tensor> {
        if matches!(self, Sequences::BatchFirst) { dense.transpose(0, 1) } else { Ok(dense.clone()) }
    }

    /// One direction of one layer over `len` rows, which have been checked.
    fn recurrence(self, cell: Cell, reverse: bool, len: usize, batch: usize) -> Recurrence {
        let Sequences::Packed(counts) = self else {
            return Recurrence { cell, reverse, steps: len.checked_div(batch).unwrap_or(1), batch, starts: None };
        };
        let mut starts = vec![0];
        counts.iter().for_each(|&count| starts.push(starts[starts.len() - 1] + count as usize));
        Recurrence { cell, reverse, steps: counts.len(), batch, starts: Some(starts) }
    }

    /// Lays `rows` out as `input` is.
    fn restore(self, rows: Tensor, input: &Tensor) -> Result<Tensor> {
        if let Sequences::Packed(_) = self {
            return Ok(rows);
        }
        let mut sizes = self.time_first(input)?.sizes();
        sizes[2] = rows.size(1)?;
        self.time_first(&rows.reshaped(&sizes)?)
    }
}

/// The ways in which each layer walks through time.
#[derive(Clone, Copy)]
pub enum Directions {
    Forward,
    Reverse,
    /// The outputs are joined along the features, the forward one first.
    Both,
}

impl Directions {
    fn reversals(self) -> &'static [bool] {
        match self {
            Directions::Forward => &[false],
            Directions::Reverse => &[true],
            Directions::Both => &[false, true],
        }
    }
}

/// The structure of a stack of recurrent layers.
#[derive(Clone, Copy)]
pub struct Recurrent<'a> {
    pub cell: Cell,
    pub hidden_size: usize,
    pub layers: usize,
    pub directions: Directions,
    pub has_biases: bool,
    pub sequences: Sequences<'a>,
    /// The probability of zeroing each output of every layer but the last, and the source of the masks.
    pub dropout: Option<(f64, &'a Generator)>,
}

impl Recurrent<'_> {
    /// The size of an LSTM's hidden state, if a projection makes that smaller than its memory.
    fn projected_size(&self, state: &[Tensor]) -> Option<usize> {
        let size = *state.first()?.sizes().last()?;
        (self.cell == Cell::Lstm && size < self.hidden_size).then_some(size)
    }

    fn weights_per_direction(&self, state: &[Tensor]) -> usize {
        (if self.has_biases { 4 } else { 2 }) + usize::from(self.projected_size(state).is_some())
    }

    /// `leading` are the sizes of a state, but for its last.
    fn check(&self, rows: &Tensor, leading: &[usize], state: &[Tensor], weights: &[Tensor]) -> Result<()> {
        let (hidden, layers, directions) = (self.hidden_size, self.layers, self.directions.reversals().len());
        let (dtype, each) = (rows.dtype(), self.weights_per_direction(state));
        dtype.check_inexact()?;
        ensure!(hidden > 0 && layers > 0, Runtime, "expected a positive hidden_size and num_layers, got 0");
        let (states, count) = (self.cell.states(), layers.saturating_mul(directions * each));
        ensure!(
            state.len() == states,
            Runtime,
            "expected a cell state with an LSTM and no other cell, got the opposite"
        );
        ensure!(weights.len() == count, Runtime, "expected {count} weights, got {}", weights.len());
        let check = |role: &str, tensor: &Tensor, shape: &[usize]| {
            ensure!(*tensor.sizes() == *shape, Runtime, "expected {role} of shape {shape:?}, got {:?}", tensor.sizes());
            rows.device().check_same(tensor.device())?;
            rows.check_same_dtype(tensor)
        };
        let shown = self.projected_size(state).unwrap_or(hidden);
        for (part, size) in state.iter().zip([shown, hidden]) {
            check("a state", part, &leading.iter().copied().chain([size]).collect::<crate::Dims>())?;
        }
        let gates = hidden.saturating_mul(self.cell.gates());
        for (index, weights) in weights.chunks(each).enumerate() {
            let features = if index < directions { rows.size(1)? } else { shown.saturating_mul(directions) };
            check("an input weight", &weights[0], &[gates, features])?;
            check("a hidden weight", &weights[1], &[gates, shown])?;
            let (biases, projection) = weights[2..].split_at(2 * usize::from(self.has_biases));
            biases.iter().try_for_each(|bias| check("a bias", bias, &[gates]))?;
            projection.iter().try_for_each(|weight| check("a projection", weight, &[shown, hidden]))?;
        }
        Ok(())
    }

    /// The state after one step of a single layer. The input and the state have a row for each sequence.
    pub(crate) fn step(&self, input: &Tensor, state: &[Tensor], weights: &[Tensor]) -> Result<Vec<Tensor>> {
        input.check_rank("the input", 2)?;
        let batch = input.size(0)?;
        self.check(input, &[batch], state, weights)?;
        let [state, weights] = [state, weights].map(|all| all.iter().map(Tensor::upcast).collect::<Result<Vec<_>>>());
        let layer = Recurrence { cell: self.cell, reverse: false, steps: 1, batch, starts: None };
        layer.apply(&input.upcast()?, &state?, &weights?)?[1..]
            .iter()
            .map(|part| part.to_dtype(input.dtype()))
            .collect()
    }

    /// The last layer's output at every step, followed by the final state.
    ///
    /// `state` is the hidden state, then an LSTM's memory, each (layers * directions, batch, hidden). `weights` holds
    /// for each layer and direction the weights of the input and of the hidden state, then any biases and projection.
    pub fn run(&self, input: &Tensor, state: &[Tensor], weights: &[Tensor]) -> Result<Vec<Tensor>> {
        let (rows, batch) = self.sequences.rows(input)?;
        let (dtype, reversals) = (input.dtype(), self.directions.reversals());
        self.check(&rows, &[self.layers.saturating_mul(reversals.len()), batch], state, weights)?;
        let widen = |tensor: &Tensor| tensor.to_dtype(dtype.computed());
        let weights = weights.iter().map(widen).collect::<Result<Vec<_>>>()?;
        // Each layer replaces its own slices of the initial state with the final ones.
        let mut slices = state.iter().map(|part| widen(part)?.unbind(0)).collect::<Result<Vec<_>>>()?;
        let mut rows = widen(&rows)?;
        let mut outputs = Vec::new();
        for (index, weights) in weights.chunks(self.weights_per_direction(state)).enumerate() {
            let layer = self.sequences.recurrence(self.cell, reversals[outputs.len()], rows.size(0)?, batch);
            let first: Vec<_> = slices.iter().map(|part| part[index].clone()).collect();
            let mut results = layer.apply(&rows, &first, weights)?.into_iter();
            outputs.extend(results.next());
            slices.iter_mut().zip(results).for_each(|(part, last)| part[index] = last);
            if outputs.len() == reversals.len() {
                rows = if let [only] = &outputs[..] { only.clone() } else { cat(&outputs, 1)? };
                outputs.clear();
                if let Some((p, generator)) = self.dropout.filter(|_| index + 1 < slices[0].len()) {
                    rows = rows.dropout(p, generator)?;
                }
            }
        }
        let output = self.sequences.restore(rows.to_dtype(dtype)?, input);
        [output].into_iter().chain(slices.iter().map(|part| stack(part, 0)?.to_dtype(dtype))).collect()
    }
}
