//! One direction of one recurrent layer, composed of differentiable operators.

use crate::backend::Cell;
use crate::error::Result;
use crate::formula::{kernels, vmath};
use crate::ops::cat;
use crate::parallel;
use crate::record::{Out, is_recorded};
use crate::tensor::Tensor;

// An LSTM's steps where no gradient is wanted.
pointwise! {
    LSTM_CELL_STATE(x, y, z, w): Common, 12
        [isa: Float => vmath::sigmoid(isa, y) * x + vmath::sigmoid(isa, z) * vmath::tanh(isa, w)]
        "sigmoid(y) * x + sigmoid(z) * tanh(w)" [];
    LSTM_HIDDEN_STATE(x, y): Common, 8 [isa: Float => vmath::sigmoid(isa, y) * vmath::tanh(isa, x)] "sigmoid(y) * tanh(x)" [];
}

pub struct Layer<'a> {
    cell: Cell,
    input_weight: &'a Tensor,
    input_bias: Option<Tensor>,
    hidden_weight: Tensor,
    /// Only a GRU, which gates it, keeps this apart from the input's.
    hidden_bias: Option<&'a Tensor>,
    /// Takes an LSTM's output to a smaller hidden state.
    projection: Option<&'a Tensor>,
}

impl<'a> Layer<'a> {
    /// `weights` are those of the input and the hidden state, then perhaps their biases, then perhaps a projection.
    pub fn new(cell: Cell, weights: &'a [Tensor]) -> Result<Layer<'a>> {
        let (input_bias, hidden_bias) = match &weights[2..] {
            [of_input, of_hidden, ..] if cell == Cell::Gru => (Some(of_input.clone()), Some(of_hidden)),
            [of_input, of_hidden, ..] => (Some(of_input.add(of_hidden)?), None),
            _ => (None, None),
        };
        let (hidden_weight, projection) = (weights[1].clone(), weights.last().filter(|_| weights.len() % 2 == 1));
        Ok(Layer { cell, input_weight: &weights[0], input_bias, hidden_weight, hidden_bias, projection })
    }

    /// Lays the hidden weight out so that no step's product has to transpose it.
    pub fn for_many_steps(self) -> Result<Layer<'a>> {
        Ok(Layer { hidden_weight: self.hidden_weight.t()?.contiguous()?.t()?, ..self })
    }

    /// The input's part of the gates, for all steps in one product.
    pub fn project(&self, rows: &Tensor) -> Result<Tensor> {
        rows.linear(self.input_weight, self.input_bias.as_ref())
    }

    fn step(&self, projected: &Tensor, state: &[Tensor]) -> Result<Vec<Tensor>> {
        let hidden = &state[0];
        let summed = || projected.add_matmul(hidden, &self.hidden_weight.t()?, [2, 2], 1.into(), 1.into());
        let apart = |gates: &Tensor| gates.chunk(self.cell.gates() as i64, 1);
        Ok(match self.cell {
            Cell::Relu => vec![summed()?.relu()?],
            Cell::Tanh => vec![summed()?.tanh()?],
            Cell::Lstm => {
                let gates = apart(&summed()?)?;
                let [input, forget, candidate, output] = [0, 1, 2, 3].map(|gate| &gates[gate]);
                let is_fused = input.dtype().is_float() && !is_recorded(&[input.into(), (&state[1]).into()]);
                let memory = if is_fused {
                    LSTM_CELL_STATE.apply(&[&state[1], forget, input, candidate].map(Into::into), Out::New)?
                } else {
                    forget.sigmoid()?.mul(&state[1])?.add_product(&input.sigmoid()?, &candidate.tanh()?)?
                };
                let shown = if is_fused {
                    LSTM_HIDDEN_STATE.apply(&[&memory, output].map(Into::into), Out::New)?
                } else {
                    output.sigmoid()?.mul(&memory.tanh()?)?
                };
                vec![self.projection.map_or(Ok(shown.clone()), |weight| shown.linear(weight, None))?, memory]
            }
            Cell::Gru => {
                let (given, recalled) =
                    (apart(projected)?, apart(&hidden.linear(&self.hidden_weight, self.hidden_bias)?)?);
                let [reset, update] = [0, 1].map(|gate| given[gate].add(&recalled[gate])?.sigmoid());
                let candidate = given[2].add_product(&reset?, &recalled[2])?.tanh()?;
                vec![candidate.lerp(hidden, &update?)?]
            }
        })
    }

    /// The outputs of the projected `steps`, as rows in the steps' own order, and the last state.
    ///
    /// A step with fewer rows than the state advances only the leading sequences.
    pub fn scan(&self, steps: &[Tensor], mut state: Vec<Tensor>, reverse: bool) -> Result<(Tensor, Vec<Tensor>)> {
        let (batch, mut outputs) = (state[0].size(0)? as i64, steps.to_vec());
        for turn in 0..steps.len() {
            parallel::check_interrupt()?;
            let at = if reverse { steps.len() - 1 - turn } else { turn };
            let active = steps[at].size(0)? as i64;
            if active == batch {
                state = self.step(&steps[at], &state)?;
                outputs[at] = state[0].clone();
                continue;
            }
            let leading = state.iter().map(|part| part.narrow(0, 0, active)).collect::<Result<Vec<_>>>()?;
            let advanced = self.step(&steps[at], &leading)?;
            outputs[at] = advanced[0].clone();
            for (part, advanced) in state.iter_mut().zip(advanced) {
                *part = cat(&[advanced, part.narrow(0, active, batch - active)?], 0)?;
            }
        }
        Ok((cat(&outputs, 0)?, state))
    }
}
